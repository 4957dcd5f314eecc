#!/usr/bin/env bash
# Configures a project that takes Heddle in through FetchContent, and checks that nothing leaks into it.
# `./dev package --try` also builds one.
set -euo pipefail
heddle=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset CMAKE_BUILD_TYPE CMAKE_EXPORT_COMPILE_COMMANDS CXXFLAGS

fail() {
  echo "$*" >&2
  exit 1
}

touch own.cpp user.cpp
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES CXX)
enable_testing()
include(FetchContent)
FetchContent_Declare(heddle SOURCE_DIR "$heddle")
FetchContent_MakeAvailable(heddle)
if(CMAKE_PROJECT_VERSION OR DEFINED CMAKE_INSTALL_LIBDIR OR TARGET saxpy)
  message(FATAL_ERROR "the parent has a version, a folder or an example of Heddle's")
endif()
add_library(own OBJECT own.cpp)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE heddle::heddle)
heddle_add_kernel(kernel SOURCE "$heddle/examples/kernels/saxpy.hed" TARGET sm_90)
END
cmake -S . -B build -G Ninja >/dev/null

commands=$(ninja -C build -t commands all)
flags_of() { grep -e "-c .*/$1\$" <<<"$commands" | sed 's/ -MD .*//'; }
[[ $(flags_of own.cpp) != *" -"* ]] || fail "the parent's own file has flags: $(flags_of own.cpp)"
[[ ! $(flags_of user.cpp) =~ \ -(O|W|f|DNDEBUG) ]] || fail "a user's file has Heddle's flags: $(flags_of user.cpp)"
[[ $(flags_of lib/pipeline.cpp) == *"-O2 -DNDEBUG"* ]] || fail "Heddle is not optimised"
[[ $commands != *lib/cli/main.cpp* ]] || fail "the command is built, though nothing needs it"
[[ $(ninja -C build -t commands kernel_header) == *lib/cli/main.cpp* ]] || fail "a kernel does not wait for the command"
grep -qx 'CMAKE_BUILD_TYPE:STRING=' build/CMakeCache.txt || fail "the parent has a build type"
[[ ! -e build/compile_commands.json && ! -e build/CPackConfig.cmake ]] || fail "the parent has Heddle's files"
[[ $(ctest --test-dir build -N) == *"Total Tests: 0"* ]] || fail "the parent has Heddle's tests"
cmake --install build --prefix prefix >/dev/null
[[ ! -e prefix ]] || fail "the parent installs Heddle"

cmake -S . -B build -DCMAKE_BUILD_TYPE=Debug >/dev/null
commands=$(ninja -C build -t commands all)
[[ $(flags_of lib/pipeline.cpp) != *-O2* ]] || fail "Heddle ignores the parent's build type"
