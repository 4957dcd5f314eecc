#!/usr/bin/env bash
# The faults of bench/planted.py must still fit the code that they are planted in.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
for fault in bench/planted/*.patch; do
  echo "$fault"
  patch --dry-run --force --silent --strip=1 --input="$fault"
done
