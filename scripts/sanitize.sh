#!/usr/bin/env bash
# usage: sanitize.sh address|thread [CTEST_OPTION...]
# Builds with Clang into build-address/ or build-thread/, and runs tests under that sanitizer. The first build also has
# UBSan and takes conda-forge's current libraries, so one run tries the other compiler and the newest dependencies.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# configure FOLDER COMPILER_FLAGS [CMAKE_OPTION...]
configure() {
  need_debian "${build_packages[@]}" clang-22 libclang-rt-22-dev
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 -DHEDDLE_WARNINGS_AS_ERRORS=ON \
    -DCMAKE_CXX_FLAGS="${CXXFLAGS:-} $2" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" "${@:3}"
}

address() {
  need_test_tools
  need_conda libraries libboost-devel z3-solver fmt yaml-cpp cli11 catch2
  local libraries
  libraries=$(conda_folder libraries)
  # The tests that build programs of their own must find the same libraries.
  export CMAKE_PREFIX_PATH=$libraries LDFLAGS="-L$libraries/lib -Wl,-rpath,$libraries/lib"
  export PKG_CONFIG_PATH=$libraries/lib/pkgconfig:$libraries/share/pkgconfig
  # Calls and traps build in two thirds of the time that inline checks take. ASan prints where a trap was.
  export ASAN_OPTIONS=handle_sigill=1
  local checks="-fsanitize=address,undefined -fno-sanitize=vptr"
  configure build-address "$checks -fsanitize-trap=undefined -fsanitize-address-outline-instrumentation"
  cmake --build build-address --parallel "$jobs"
  echo "SKIPPED: pack, which limits the size of the program"
  ctest --test-dir build-address --parallel "$jobs" --output-on-failure --no-tests=error --timeout 3600 -E '^pack$' "$@"
}

thread() {
  # The tests replace `operator new`, as TSan's C++ runtime would. It still sees the `malloc` that they call.
  configure build-thread -fsanitize=thread -DCMAKE_EXE_LINKER_FLAGS=-fno-sanitize-link-c++-runtime
  cmake --build build-thread --parallel "$jobs" --target test_lib_runtime
  TSAN_OPTIONS=halt_on_error=1 build-thread/test/test_lib_runtime '[threads]'
}

case ${1:-} in
  address) address "${@:2}" ;;
  thread) thread ;;
  *) fail "the sanitizers are address and thread" ;;
esac
