#!/usr/bin/env bash
# usage: pack.sh HEDDLE FOLDER
# Writes a folder whose `run` checks and times the examples on a machine that has only bash and a GPU driver.
# It takes bench_run_time, and Triton's kernels if they are there, from beside HEDDLE.
set -euo pipefail
heddle=$1 folder=$2
root=$(dirname "${BASH_SOURCE[0]}")/..

mkdir -p "$folder"/{bin,lib,system,bench,examples}
built=$(dirname "$heddle")
for program in "$heddle" "$built/bench_run_time"; do
  strip -o "$folder/bin/${program##*/}" "$program"
  cp "$root/scripts/packed-program.sh" "$folder/${program##*/}"
  chmod +x "$folder/${program##*/}"
done
[[ ! -d $built/rivals ]] || cp -R "$built/rivals" "$folder/"
cp -R "$root/examples/kernels" "$root/examples/stencils" "$root/examples/launches.txt" "$folder/examples/"
cp "$root/bench/gpu.sh" "$root/bench/stencils.sh" "$root/bench/launches.txt" "$folder/bench/"
cat >"$folder/run" <<'END'
#!/usr/bin/env bash
here=$(dirname "${BASH_SOURCE[0]}")
exec bash "$here/bench/gpu.sh" "$here/heddle" "$@"
END
chmod +x "$folder/run"

ldd "$heddle" | sed -n 's|^[^/]*\(/.*\) (0x[0-9a-f]*)$|\1|p' | while read -r library; do
  case ${library##*/} in
    ld-*) cp -L "$library" "$folder/system/loader" ;;
    libc.so* | libm.so* | libstdc++.so* | libgcc_s.so*) cp -L "$library" "$folder/system/" ;;
    *) cp -L "$library" "$folder/lib/" ;;
  esac
  # The drivers use these parts of the C library, which must be of the same version as the rest of it.
  if [[ ${library##*/} == libc.so* ]]; then
    cp -L "${library%/*}"/{libdl.so.2,libpthread.so.0,librt.so.1} "$folder/system/"
  fi
done

echo "wrote $(du -sm "$folder" | cut -f 1) MiB to $folder; on the GPU machine, start its ./run"
