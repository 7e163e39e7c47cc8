#!/bin/bash
# package.sh BUILD OUT: packs what BUILD would install as OUT/*.{whl,tar.gz,deb,rpm}.
set -euo pipefail
build=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."
PATH=$PATH:$PWD/.deps/rpm/bin
umask 022

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cmake --install "$build" --prefix "$stage/tree" >/dev/null

# The packages depend on the glibc that the binaries ask the loader for. They name newer ones too, but can do without.
objdump=$(sed -n 's/^CMAKE_OBJDUMP:FILEPATH=//p' "$build/CMakeCache.txt")
glibc=$(grep -rlaZ GLIBC_ "$stage"/tree/{bin,lib,libexec} | xargs -0 "$objdump" -p | grep -oE 'GLIBC_2\.[0-9]+' |
  sort -uV | tail -1)
glibc=${glibc#GLIBC_}

cpack --config "$build/CPackConfig.cmake" -G 'TGZ;DEB' -B "$stage/packed" \
  -D CPACK_DEBIAN_PACKAGE_DEPENDS="libc6 (>= $glibc)" >/dev/null

# Not by CPack, whose lists of man pages newer rpmbuilds refuse. Only folders that are hkc's alone are its own.
find "$stage/tree" ! -type d -printf '/usr/%P\n' -o \
  \( -name hkc -o -name softgpu -o -name mpi \) -printf '%%dir /usr/%P\n' >"$stage/listing"
version=$("$stage/tree/bin/hkc" --version)
rpmbuild -bb --quiet packaging/hkc.spec --define "hkc_version ${version#hkc }" --define "glibc $glibc" \
  --define "tree $stage/tree" --define "listing $stage/listing" --define "_topdir $stage/rpm" \
  --define "_tmppath $stage" --define "_rpmdir $stage/packed" --define '_rpmfilename hkc-%%{VERSION}-1.x86_64.rpm'

python3 -B packaging/wheel_backend.py "$build" "$stage/packed" "manylinux_${glibc/./_}_x86_64"

for file in "$stage"/packed/*.{whl,tar.gz,deb,rpm}; do
  mv "$file" "$out"
  echo "$out/${file##*/} (needs glibc $glibc)"
done
