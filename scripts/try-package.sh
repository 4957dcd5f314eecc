#!/usr/bin/env bash
# usage: try-package.sh DEB BUILD_FOLDER
# Builds and runs the example projects as a user would, outside the checkout: against the installed DEB, and then
# through FetchContent from the checkout's last commit. BUILD_FOLDER has the stand-in drivers.
set -euo pipefail
deb=$(realpath -e "$1")
stand_ins=$(realpath -e "$2")/test
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck source=scripts/install.sh
source "$checkout/scripts/install.sh"
examples=(einsum transform hip ahead_of_time)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

! is_installed heddle || fail "a package named heddle is installed, and this would replace it"
scratch=$(mktemp -d)
remove_package() { ! is_installed heddle || apt_get purge -y heddle; }
trap 'remove_package; rm -rf "$scratch"' EXIT
cd "$scratch"

# build SOURCE BUILD [OPTION...]
build() {
  cmake -S "$1" -B "$2" -G Ninja --log-level=WARNING "${@:3}"
  cmake --build "$2" --parallel "$jobs"
}

# run_examples BUILD HEDDLE
run_examples() {
  local tests=$checkout/test
  "$tests/examples/einsum.sh" "$1/einsum/einsum"
  "$tests/examples/hoist.sh" "$1/transform/hoist" "$2"
  "$1/transform/hoist_test"
  "$tests/examples/heat.sh" "$1/hip/heat_hip" "$stand_ins/libstand_in_hip.so"
  if [[ -e $1/hip/heat_cuda ]]; then
    "$tests/examples/heat.sh" "$1/hip/heat_cuda" "$stand_ins/libstand_in_cuda.so"
  else
    echo "SKIPPED: heat_cuda needs the CUDA toolkit"
  fi
  "$tests/drivers/with_stand_in.sh" "$stand_ins/libstand_in_hip.so" "$1/ahead_of_time/ahead_of_time"
}

bytes=$(stat -c %s "$deb")
((bytes < 10 << 20)) || fail "the package has $bytes bytes, which is not under 10 MiB"
apt_get install -y --no-install-recommends "$deb"

echo '#include <heddle/heddle.hpp>' >include.cpp
TIMEFORMAT='%3U %3S'
times=$(LC_ALL=C && { time "${CXX:-c++}" -std=c++20 -O2 -c include.cpp 2>&3; } 3>&2 2>&1)
read -r user system <<<"${times//./}"
milliseconds=$((10#$user + 10#$system))

for example in "${examples[@]}"; do
  cp -r "/usr/share/doc/heddle/examples/$example" .
  build "$example" "installed/$example"
done
run_examples installed /usr/bin/heddle
remove_package

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(fetching LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(heddle GIT_REPOSITORY ${url} GIT_TAG ${commit})
FetchContent_MakeAvailable(heddle)
END
printf 'add_subdirectory(%s)\n' "${examples[@]}" >>CMakeLists.txt
build . fetched -Durl="file://$checkout" -Dcommit="$(git -C "$checkout" rev-parse HEAD)"
run_examples fetched fetched/_deps/heddle-build/heddle

echo "The examples work both ways. The package has $((bytes >> 10)) KiB, and its main header takes $milliseconds ms of CPU time."
((milliseconds < 2000)) || fail "the main header is too slow to compile"
