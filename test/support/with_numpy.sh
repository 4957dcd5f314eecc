#!/usr/bin/env bash
# Runs a script in a Python that has NumPy. Without one the test is skipped aloud, but never in CI.
for python in python3 /usr/bin/python3; do
  if "$python" -c 'import numpy' 2>/dev/null; then exec "$python" -B "$@"; fi
done
echo "SKIPPED: $(basename "$1") needs Python with NumPy"
[[ -z ${CI:-} ]]
