#!/bin/bash
# install-deps.sh build|mpi|test|lint|fuzz|package|triton|languages|torch: installs what that job needs, unless it is there already.
# Root gets the system's packages where apt has them; all else comes from conda-forge, into .deps/.
# DEPS=conda asks for the conda-forge toolchain even where the system's would do. NO_APT=1 keeps root from apt.
set -euo pipefail
cd "$(dirname "$0")/.."
deps=$PWD/.deps
toolchain=${DEPS_FOLDER:-toolchain}

apt_packages=(g++ cmake ninja-build libzstd-dev liblz4-dev libxxhash-dev libelf-dev libfmt-dev libcli11-dev
  nlohmann-json3-dev libgtest-dev libgmock-dev libbenchmark-dev libisal-dev libzfp-dev)
# With this sysroot, what we build needs only glibc 2.28.
conda_packages=(gxx_linux-64=14 sysroot_linux-64=2.28 cmake ninja zstd-static lz4-c-static xxhash elfutils fmt
  cli11 nlohmann_json gtest gmock benchmark zlib isa-l zfp=1)
conda_cuda_packages=(cuda-version=13.1 cuda-nvcc-impl cuda-cudart-dev cuda-driver-dev cuda-cupti-dev
  cuda-nvrtc-dev libnvjitlink-dev)
headers=(zstd.h lz4.h xxhash.h libelf.h fmt/format.h CLI/CLI.hpp nlohmann/json.hpp gtest/gtest.h gmock/gmock.h
  benchmark/benchmark.h isa-l/erasure_code.h zfp/version.h)

say() { echo "install-deps: $*" >&2; }
have() { command -v "$1" >/dev/null; }

# py-rattler is the conda project's own installer, and pip can fetch it. A build that pip started has it
# already, in the Python that FETCH_PYTHON names.
fetch_micromamba() {
  say "fetching micromamba"
  local python=${FETCH_PYTHON:-python3}
  "$python" -c 'import rattler' 2>/dev/null ||
    "$python" -m pip install --quiet --upgrade --target "$deps/rattler" py-rattler || return
  PYTHONPATH=$deps/rattler${PYTHONPATH:+:$PYTHONPATH} RATTLER_CACHE_DIR=$deps/cache \
    "$python" scripts/fetch_micromamba.py "$deps/micromamba"
}

find_conda() {
  local own=$deps/micromamba/bin/micromamba candidate
  for candidate in micromamba mamba conda "$own"; do
    if command -v "$candidate"; then return; fi
  done
  if fetch_micromamba >&2; then echo "$own" && return; fi
  say "some tools must come from conda-forge, and this machine has no way to get them."
  say "Install micromamba, conda, or Python 3 with pip, and run make again."
  return 1
}

# conda_install NAME PACKAGE...: makes .deps/NAME hold those packages.
conda_install() {
  local prefix=$deps/$1 conda
  shift
  if [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]]; then return; fi
  conda=$(find_conda)
  say "installing into $prefix: $*"
  rm -rf "$prefix"
  mkdir -p "$deps"
  # Some clusters give no home folder that can hold the downloads.
  [[ -w ${HOME:-} ]] || export HOME=$deps
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.packages"
}

system_has_nvcc() { scripts/system-nvcc.sh >/dev/null; }

system_has_the_rest() {
  local cxx=${CXX:-g++} header
  have "$cxx" && have cmake && have ninja || return 1
  (($("$cxx" -dumpversion | cut -d. -f1) >= 12)) || return 1
  printf '3.22\n%s\n' "$(cmake --version | grep -om1 '[0-9][0-9.]*')" | sort -CV || return 1
  [[ $("$cxx" -print-file-name=libzstd.a) == /* && $("$cxx" -print-file-name=liblz4.a) == /* ]] || return 1
  for header in "${headers[@]}"; do
    printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$header"
  done | "$cxx" -x c++ -E - &>/dev/null
}

apt_install() {
  ((EUID == 0)) && [[ -z ${NO_APT:-} ]] && have apt-get || return 1
  say "installing with apt: $*"
  apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

install_build_tools() {
  if [[ $(uname -sm) != "Linux x86_64" ]]; then say "hkc runs on Linux x86-64 only" && exit 1; fi
  if ! system_has_nvcc; then
    conda_install "$toolchain" "${conda_packages[@]}" "${conda_cuda_packages[@]}"
  elif [[ ${DEPS:-} == conda || -d $deps/$toolchain ]] ||
    ! { system_has_the_rest || { apt_install "${apt_packages[@]}" && system_has_the_rest; }; }; then
    conda_install "$toolchain" "${conda_packages[@]}"
  fi
}

has_open_mpi() { scripts/usable-mpicc.sh >/dev/null; }

install_open_mpi_5() { conda_install open-mpi openmpi=5 ucx; }

# The tests that cross hosts also need iproute2, and that of Fortran needs gfortran. They are skipped without.
install_open_mpi() {
  if has_open_mpi; then return; fi
  # Another mpicc may come before apt's in PATH.
  { apt_install libopenmpi-dev openmpi-bin iproute2 gfortran && has_open_mpi; } || install_open_mpi_5
  has_open_mpi || { say "$deps/open-mpi is incomplete; delete it, and run make again" && exit 1; }
}

# The benchmark of machine code compiles kernels with it.
install_triton() {
  local version=3.9.0
  if [[ -d $deps/triton/triton-$version.dist-info ]]; then return; fi
  say "installing into $deps/triton: triton $version"
  python3 -m pip install --quiet --upgrade --target "$deps/triton" "triton==$version"
}

# Each in a folder of its own, as their libraries conflict. Go and Rust link with the system's C compiler.
install_languages() {
  conda_install go go-nocgo=1.26
  conda_install julia julia=1.12
  conda_install node nodejs=26
  conda_install r r-base=4
  have javac || conda_install java openjdk
  have rustc || conda_install rust rust
  have gfortran || conda_install fortran gfortran
}

case ${1:-} in
  build) install_build_tools ;;
  # NVIDIA's driver library, which loads with no GPU, its disassembler, and another malloc.
  test)
    conda_install compat cuda-compat=13.2.0
    conda_install nvdisasm cuda-nvdisasm=13.2
    conda_install jemalloc libjemalloc=5
    ;;
  # clang-22 holds the compiler's own headers, which clang-tidy needs.
  lint) conda_install lint clang-tools=22.1.0 clang-22 ruff=0.16 shellcheck && conda_install mypy mypy ;;
  fuzz) conda_install fuzz clangxx=20 compiler-rt=20 zstd lz4-c elfutils fmt xxhash nlohmann_json ;;
  mpi) install_open_mpi ;;
  open-mpi-5) install_open_mpi_5 ;;
  package) have rpmbuild || conda_install rpm rpm-tools ;;
  triton) install_triton ;;
  torch) conda_install torch python=3.12 pytorch-cpu=2 numpy ;;
  languages) install_languages ;;
  *) say "usage: $0 build|mpi|open-mpi-5|test|lint|fuzz|package|triton|languages|torch" && exit 2 ;;
esac
