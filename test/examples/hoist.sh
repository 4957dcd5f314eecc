#!/usr/bin/env bash
# usage: hoist.sh PROGRAM HEDDLE
# Runs the program of examples/transform with each of its options.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=test/examples/expect.sh
source "$here/expect.sh"
hoist=("$1" "$here/../../examples/transform/scale_rows.hed")

expect 0 '*load of x now runs once*load of bias stays*' "${hoist[@]}"
expect 0 '*simplify*ms?hoist_loads*derive_contract*generate*' "${hoist[@]}" --time-passes
expect 0 'digraph*' "${hoist[@]}" --dot-after hoist_loads
expect 1 'no step is named hoist;*' "${hoist[@]}" --print-after hoist

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${hoist[@]}" --print-after hoist_loads >"$scratch/hoisted.hed"
expect 0 '*x\[group.x, 0\]*for *' cat "$scratch/hoisted.hed"
"$2" run "$scratch/hoisted.hed" m=3 n=100 --on sim --verify
