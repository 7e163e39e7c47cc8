#!/bin/bash
# Prints the path of an mpicc of Open MPI that has its headers and its library: the one in PATH, or else the one
# in .deps. Fails if there is none. Debian's openmpi-bin, for example, brings an mpicc without them.
set -uo pipefail
own=$(cd "$(dirname "$0")/.." && pwd -P)/.deps/open-mpi/bin/mpicc

# has MPICC incdirs|libdirs FILE
has() {
  local folder
  for folder in $("$1" --showme:"$2" 2>/dev/null); do
    if [[ -f $folder/$3 ]]; then return; fi
  done
  return 1
}

for mpicc in mpicc "$own"; do
  if has "$mpicc" incdirs mpi_portable_platform.h && has "$mpicc" libdirs libmpi.so; then
    command -v "$mpicc"
    exit 0
  fi
done
exit 1
