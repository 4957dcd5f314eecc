#!/usr/bin/env bash
# usage: races.sh BENCH_RUN_TIME STAND_IN_HIP STAND_IN_CUDA
# Runs the races of `./dev gpu` on the stand-in drivers, whose clocks give every runner the same time.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
kernels=$(dirname "${BASH_SOURCE[0]}")/../../examples/kernels

report=$(HEDDLE_HIP_LIBRARY=$2 "$1" "$kernels" "$scratch" --small)
[[ $report == *"150.0% of a copy's"*'SKIPPED: Triton'*'its share of the speed of cuBLAS is unknown' ]]

if ! grep -q cublasGemmEx "$3"; then
  echo "SKIPPED: the race against cuBLAS needs its header"
  exit 0
fi
export HEDDLE_HIP_LIBRARY=$scratch/none HEDDLE_CUDA_LIBRARY=$3 HEDDLE_CUBLAS_LIBRARY=$3
report=$("$1" "$kernels" "$scratch" --small)
[[ $report == *"150.0% of a copy's"*'100.0% of the speed of cuBLAS'* ]]

cp -R "$kernels" "$scratch/wrong"
sed -i 's/f16(acc)/f16(acc + 1.0)/' "$scratch/wrong/gemm.hed"
if report=$("$1" "$scratch/wrong" "$scratch" --small); then exit 1; fi
[[ $report == *'FAIL: Heddle and cuBLAS disagree: c['* ]]
