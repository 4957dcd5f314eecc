#!/usr/bin/env bash
# usage: with_stand_in.sh LIBRARY COMMAND...
# Runs a HIP or CUDA program with no GPU: both its own calls and Heddle's go to libstand_in_hip.so or
# libstand_in_cuda.so.
set -euo pipefail
if (($# < 2)); then
  echo "usage: with_stand_in.sh LIBRARY COMMAND..." >&2
  exit 2
fi
library=$(realpath -e -- "$1")
# The loader splits LD_PRELOAD at spaces, so the folder goes in a variable of its own.
export LD_LIBRARY_PATH=${library%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} LD_PRELOAD=${library##*/}
export HEDDLE_HIP_LIBRARY=$library HEDDLE_CUDA_LIBRARY=$library
export ASAN_OPTIONS=verify_asan_link_order=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
exec "${@:2}"
