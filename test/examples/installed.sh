#!/usr/bin/env bash
# usage: installed.sh BUILD_FOLDER
# Installs Heddle, and builds and runs the first example against that copy alone.
set -euo pipefail
examples=$(dirname "${BASH_SOURCE[0]}")/../../examples
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/prefix"
"$scratch/prefix/bin/heddle" run "$examples/kernels/saxpy.hed" n=100 a=2 --on sim --verify
cmake -S "$examples" -B "$scratch/build" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build "$scratch/build" --target saxpy
"$scratch/build/saxpy"
