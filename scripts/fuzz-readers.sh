#!/usr/bin/env bash
# fuzz-readers.sh FOLDER SECONDS READER...: runs each reader's fuzzer until it has had that much CPU time.
set -euo pipefail
cd "$1"
seconds=$2
status=0
TIMEFORMAT='%0U s of user time and %0S s of system time, in %0R s'
export UBSAN_OPTIONS=print_stacktrace=1

for reader in "${@:3}"; do
  mkdir -p "corpus/$reader" findings
  # libFuzzer's own limit is by the clock. This one sends SIGXCPU, which fuzzer.cpp turns into an orderly end.
  # The kernel counts it in ticks, which run a few percent ahead on a busy machine.
  if time (ulimit -S -t $((seconds + seconds / 20)) && "test/readers/fuzz_$reader" -dict="seeds/$reader.dict" \
    -timeout=20 -print_final_stats=1 -artifact_prefix="findings/$reader-" "corpus/$reader" "seeds/$reader" \
    2>"$reader.log"); then
    echo "$reader: no finding in $(awk '/number_of_executed_units/ { print $2 }' "$reader.log") inputs," \
      "which took $(grep -o 'cov: [0-9]*' "$reader.log" | tail -n 1 | cut -c 6-) edges"
  else
    grep -E -A 12 'ERROR|runtime error|terminate called' "$reader.log" || true
    echo "$reader: a finding; see $PWD/$reader.log"
    status=1
  fi
done
exit "$status"
