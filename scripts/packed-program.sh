#!/usr/bin/env bash
# Starts the program of a packed folder that has this script's name. A GPU's driver was built for its machine's C and
# C++ libraries, so the packed ones serve only where the machine's are too old.
here=$(dirname "${BASH_SOURCE[0]}")
program=$here/bin/${BASH_SOURCE[0]##*/}
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if "$here/bin/heddle" --version &>/dev/null; then
  exec "$program" "$@"
fi
exec "$here/system/loader" --library-path "$here/system:$LD_LIBRARY_PATH" "$program" "$@"
