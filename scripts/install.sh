# shellcheck shell=bash
# shellcheck disable=SC2034  # ./dev uses the lists
# What Heddle needs from Debian and from conda-forge, and how ./dev installs it.

build_packages=(g++ cmake ninja-build pkg-config libboost-graph-dev libyaml-cpp-dev libfmt-dev libz3-dev
  libcli11-dev libmimalloc-dev libamdhip64-dev catch2)
llvm_packages=(llvm-22 llvm-22-dev lld-22 clang-22)
lint_packages=(clang-format-22 clang-tidy-22 shellcheck mypy python3-numpy)

fail() {
  echo "dev: $*" >&2
  exit 1
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

apt_get() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 "$@" >&2
}

# On a system without apt, or with HEDDLE_NO_INSTALL set, the packages are the user's to provide.
install_debian() {
  [[ -z ${HEDDLE_NO_INSTALL:-} ]] && command -v apt-get >/dev/null || return 0
  local package missing=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "dev: installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the others may have all that is needed.
  apt_get update || true
  apt_get install -y --no-install-recommends "${missing[@]}"
}

need_debian() {
  install_debian "$@" || fail "cannot install all of: $*. Install them, or set HEDDLE_NO_INSTALL=1 if they are elsewhere."
}

conda_folder() { echo "${XDG_CACHE_HOME:-$HOME/.cache}/heddle-$1"; }

# need_conda NAME PACKAGE...: the packages, in a folder of their own outside the tree.
need_conda() {
  local folder action=create
  folder=$(conda_folder "$1")
  [[ $(cat "$folder/.complete" 2>/dev/null) != "${*:2}" ]] || return 0
  command -v micromamba >/dev/null || fail "${*:2} must come from conda-forge, so please install micromamba"
  echo "dev: installing ${*:2} into $folder" >&2
  [[ ! -d $folder/conda-meta ]] || action=install
  micromamba "$action" -y -q -p "$folder" -c conda-forge "${@:2}" >&2
  echo "${*:2}" >"$folder/.complete"
}

# A test whose outside tool is missing says that it is skipped. In CI it fails, so there all must be had.
need_test_tools() {
  need_debian python3-numpy patch
  # The tests say so if these are missing, and in CI then fail.
  install_debian chromium graphviz || echo "dev: going on without Chromium and Graphviz" >&2
  if [[ -n ${CI:-} ]]; then
    [[ -n ${LLVM_BIN:-} ]] || need_debian "${llvm_packages[@]}"
  elif [[ -z ${LLVM_BIN:-} ]]; then
    install_debian "${llvm_packages[@]}" || echo "dev: going on without LLVM 22" >&2
  fi
  [[ -z ${CUDA_BIN:-} && ! -x /usr/local/cuda/bin/ptxas ]] || return 0
  [[ -z ${CI:-} ]] || need_conda cuda cuda-nvcc-impl cuda-version=13.0
  CUDA_BIN=$(conda_folder cuda)/bin
  export CUDA_BIN
}
