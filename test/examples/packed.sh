#!/usr/bin/env bash
# usage: packed.sh HEDDLE STAND_IN_HIP
# Packs the folder for a GPU machine, moves it, and runs it with a stand-in for the driver, and with no driver.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$(dirname "${BASH_SOURCE[0]}")/../../scripts/pack.sh" "$1" "$scratch/first"
pack="$scratch/another place"
mv "$scratch/first" "$pack"
(($(du -sm "$pack" | cut -f 1) < 50))

# The packed loader finds every library inside the folder.
libraries=$("$pack/system/loader" --library-path "$pack/system:$pack/lib" --list "$pack/bin/heddle")
if grep -F '=>' <<<"$libraries" | grep -vF "=> $pack/"; then exit 1; fi
"$pack/system/loader" --library-path "$pack/system:$pack/lib" "$pack/bin/heddle" --version

export LAUNCHES=$scratch/launches.txt HEDDLE_CUDA_LIBRARY=$scratch/none
printf '%s\n' 'saxpy n=1000 a=2' 'transpose m=40 n=50' >"$LAUNCHES"
report=$(HEDDLE_HIP_LIBRARY=$2 "$pack/run")
[[ $report == *'on Stand-in (gfx942)'*'20.0 us  saxpy'*'2 passed, 0 failed' ]]

echo 'softmax m=1 n=2000' >"$LAUNCHES"
if report=$(HEDDLE_HIP_LIBRARY=$2 "$pack/run"); then exit 1; fi
[[ $report == *'0 passed, 1 failed' ]]

if report=$(HEDDLE_HIP_LIBRARY=$scratch/none "$pack/run" 2>&1); then exit 1; fi
[[ $report == *'there is no GPU'* ]]
