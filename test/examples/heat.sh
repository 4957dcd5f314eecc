#!/usr/bin/env bash
# usage: heat.sh PROGRAM STAND_IN
# Runs the solver of examples/hip on each of two devices, and where there is none.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=test/examples/expect.sh
source "$here/expect.sh"
heat=("$here/../drivers/with_stand_in.sh" "$2" "$1")

# It writes 18 x 48 floats, and reads the same ones of its right-hand side.
solved='a sweep may simply be run again*needs 3456 bytes saved*sweeps on Stand-in*'
for device in 0 1; do
  STAND_IN_NO_LEAKS=1 expect 0 "$solved" "${heat[@]}" "$device"
done
expect 1 'the * 2*' "${heat[@]}" 2
STAND_IN_DEVICES=0 expect 1 'the *no device is detected*' "${heat[@]}"
