#!/usr/bin/env bash
# usage: check_random_kernels.sh HEDDLE COUNT SEED
# Holds the code for random kernels against LLVM's assembler and its wait and hazard passes, and against ptxas.
# So too what becomes of their PTX when it is imported.
set -euo pipefail
heddle=$1 count=$2 seed=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The kernels take the AMD targets in turn.
targets=(gfx942 gfx1100 gfx90a gfx1201 gfx950)
ptxas=${CUDA_BIN:-/usr/local/cuda/bin}/ptxas

"$heddle" fuzz --generate "$count" --seed "$seed" --test valid --output "$scratch" >/dev/null 2>&1
kernels=("$scratch"/*/*/kernel.hed)
((${#kernels[@]} == count)) || { echo "only ${#kernels[@]} of $count kernels are valid" && exit 1; }
for i in "${!kernels[@]}"; do
  kernel=${kernels[i]} target=${targets[i % ${#targets[@]}]}
  stem=$scratch/$(basename "$(dirname "$kernel")")
  "$heddle" compile "$kernel" --target "$target" -o "$stem.$target.hsaco"
  "$heddle" compile "$kernel" --target "$target" --emit asm -o "$stem.$target.s"
  "$heddle" compile "$kernel" --target sm_90 -o "$stem.ptx"
  "$heddle" compile "$stem.ptx" --target sm_90 -o "$stem.again.ptx"
done &>"$scratch/compiled"

printf '%s\0' "$scratch"/*.ptx | xargs -0 -P "$(nproc)" -I FILE "$ptxas" -arch=sm_90a --warning-as-error FILE -o FILE.cubin
for target in "${targets[@]:0:count}"; do
  python3 -B "$(dirname "${BASH_SOURCE[0]}")/check_code_object.py" "$target" "$scratch"/*."$target".hsaco
done
echo "$count kernels pass LLVM and ptxas"
