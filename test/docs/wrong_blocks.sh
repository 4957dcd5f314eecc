#!/usr/bin/env bash
# usage: wrong_blocks.sh BUILD
# The check of the manual must find fault with each block and each link of wrong_blocks.md.
here=$(dirname "${BASH_SOURCE[0]}")
report=$("$here/../support/with_numpy.sh" "$here/check_blocks.py" "$1" "$here/wrong_blocks.md")
status=$?
echo "$report"
[[ $status == 0 && $report == SKIPPED* ]] || [[ $status == 1 && ${report##*$'\n'} == "15 failed" ]]
