#!/usr/bin/env bash
# usage: gpu.sh HEDDLE [OPTION...]
# Runs the examples on a GPU against the reference, and times them. The options go to `heddle run`: with
# `--on sim --target T` a simulator stands in. LAUNCHES names one file of launches in place of the usual two.
# Without that, it goes on to the stencils and to the races of bench_run_time, which lies beside HEDDLE.
set -uo pipefail
heddle=$1
shift
root=$(dirname "${BASH_SOURCE[0]}")/..
options=("$@")
[[ " $* " == *" --on"[\ =]* ]] || options+=(--on gpu)
launches=("$root/examples/launches.txt" "$root/bench/launches.txt")
[[ -z ${LAUNCHES:-} ]] || launches=("$LAUNCHES")

if ! report=$("$heddle" run "$root/examples/kernels/saxpy.hed" n=1 a=1 "${options[@]}" 2>&1); then
  echo "$report" >&2
  echo "Nothing was run. To try this without a GPU, add: --on sim --target gfx942" >&2
  exit 1
fi
device=${report##*ran on }
device=${device%%:*}
echo "on $device"
repeats=100
[[ $device != the\ * ]] || repeats=1

race() {
  if [[ $device == the\ * ]]; then
    echo "SKIPPED: the races against cuBLAS, Triton and a copy need a GPU"
    return
  fi
  local built flags=()
  built=$(dirname "$heddle")
  [[ " ${options[*]} " != *" --tma "* ]] || flags+=(--tma)
  "$built/bench_run_time" "$root/examples/kernels" "$built/rivals" "${flags[@]}"
}

passed=0 failed=0
for file in "${launches[@]}"; do
  while read -r -a words; do
    [[ ${#words[@]} -gt 0 && ${words[0]} != \#* ]] || continue
    launch=("$root/examples/kernels/${words[0]}.hed" "${words[@]:1}")
    if report=$("$heddle" run "${launch[@]}" --verify --time "$repeats" "${options[@]}" 2>&1 </dev/null); then
      [[ $report =~ ([0-9.]+)\ us\ a\ launch ]]
      printf 'ok   %12s us  %s\n' "${BASH_REMATCH[1]}" "${words[*]}"
      passed=$((passed + 1))
    else
      printf 'FAIL %15s  %s\n%s\n' '' "${words[*]}" "$report"
      failed=$((failed + 1))
    fi
  done <"$file"
done
if [[ -z ${LAUNCHES:-} ]]; then
  bash "$root/bench/stencils.sh" "$heddle" "${options[@]}" || failed=$((failed + 1))
  race || failed=$((failed + 1))
fi
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
