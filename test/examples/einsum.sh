#!/usr/bin/env bash
# usage: einsum.sh PROGRAM
# Runs the generator of examples/einsum, which checks its kernels against the host.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=test/examples/expect.sh
source "$here/expect.sh"
export HEDDLE_HIP_LIBRARY=none HEDDLE_CUDA_LIBRARY=none

expect 0 '*gfx942*bij,bjk->bik is right*' "$1"
expect 0 '*sm_90*bij,bjk->bik is right*' "$1" --target sm_90
expect 0 '*sm_80*' "$1" --target sm_80 'ai,aj->ji' 'iaa,ak->ki' 'ajb,jk->kab' 'ic,jd->ij' ',a->a'
expect 1 "'ij->k' has a result whose index k*" "$1" 'ij->k'

line_of() { grep -nF "$1" "$here/../../examples/einsum/$2" | cut -d : -f 1; }
expect 0 "*main.cpp:$(line_of 'sum << 1' main.cpp):*einsum.cpp:$(line_of 'k_.tensor(' einsum.cpp):*" "$1" --mistakes
