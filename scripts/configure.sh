#!/bin/bash
# configure.sh BUILD: runs CMake with the tools that install-deps.sh chose, unless it last ran with the same
# and left nothing out. So a part that lacked something is tried again, or named again, at every build.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1
toolchain=$(pwd -P)/.deps/${DEPS_FOLDER:-toolchain}

options=(-DHKC_NVCC="$(scripts/system-nvcc.sh || echo "$toolchain/bin/nvcc")")
if [[ -d $toolchain ]]; then
  options+=(-DCMAKE_PREFIX_PATH="$toolchain"
    -DCMAKE_C_COMPILER="$toolchain/bin/x86_64-conda-linux-gnu-gcc"
    -DCMAKE_CXX_COMPILER="$toolchain/bin/x86_64-conda-linux-gnu-g++")
fi
if mpicc=$(scripts/usable-mpicc.sh); then options+=(-DHKC_MPICC="$mpicc"); fi
if command -v ccache >/dev/null; then
  options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
fi

if [[ ! -f $build/options.txt || $(<"$build/options.txt") != "${options[*]}" ]]; then
  # CMake would keep the libraries that it found for the earlier tools.
  rm -f "$build/CMakeCache.txt"
elif [[ -f $build/left-out.txt && ! -s $build/left-out.txt ]]; then
  exit 0
fi
cmake -G Ninja -S . -B "$build" --log-level=WARNING "${options[@]}"
echo "${options[*]}" >"$build/options.txt"
