#!/usr/bin/env bash
# usage: installed.sh BUILD_FOLDER STAND_IN_HIP
# Installs Heddle and moves that copy. Then uses it alone: from pkg-config, find_package and heddle_add_kernel.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
stand_in=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/before" >/dev/null
prefix=$scratch/prefix
mv "$scratch/before" "$prefix"
examples=$prefix/share/doc/heddle/examples
"$prefix/bin/heddle" run "$examples/kernels/saxpy.hed" n=100 a=2 --on sim --verify

mkdir "$scratch/a project"
cd "$scratch/a project"
cp -r "$examples/ahead_of_time" "$examples/saxpy.cpp" .
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)
find_package(heddle 1000 QUIET)
if(heddle_FOUND)
  message(FATAL_ERROR "Heddle stands in for a later release")
endif()
find_package(heddle 0.0.1 REQUIRED)
find_package(heddle 0.1 REQUIRED)
find_package(fmt REQUIRED)
add_library(objects OBJECT saxpy.cpp)
target_link_libraries(objects PUBLIC heddle::heddle fmt::fmt)
add_executable(saxpy)
target_link_libraries(saxpy PRIVATE objects)
add_subdirectory(ahead_of_time)
END
cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
cmake --build build --parallel 2
build/saxpy
"$here/../drivers/with_stand_in.sh" "$stand_in" build/ahead_of_time/ahead_of_time

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name heddle.pc)"):${PKG_CONFIG_PATH:-}
export PKG_CONFIG_PATH
[[ "heddle $(pkg-config --modversion heddle)" == "$("$prefix/bin/heddle" --version)" ]]
read -ra flags <<<"${CXXFLAGS:-} $(pkg-config --cflags --libs heddle)"
read -ra linker_flags <<<"${LDFLAGS:-}"
"${CXX:-c++}" -std=c++20 -MM saxpy.cpp "${flags[@]}" | grep -F "$prefix" >/dev/null
"${CXX:-c++}" build/CMakeFiles/objects.dir/saxpy.cpp.o "${flags[@]}" "${linker_flags[@]}" -o by_pkg_config
./by_pkg_config

# Whether the build would compile the kernel again, once a file has changed.
is_stale_after() {
  cmake --build build --target row_sums_header
  [[ $(ninja -C build -n row_sums_header) != *"Compiling the kernel"* ]]
  sleep 0.05
  touch "$1"
  [[ $(ninja -C build -n ahead_of_time/ahead_of_time) == *"Compiling the kernel"*main.cpp.o* ]]
}
is_stale_after ahead_of_time/row_sums.hed
is_stale_after "$prefix/bin/heddle"
