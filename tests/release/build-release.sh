#!/bin/bash
# build-release.sh BUILD: builds the first release of hkc from git history, with the same tools as BUILD. The result
# is in BUILD/release/build.
set -euo pipefail
commit=5e260e7
build=$(cd "$1" && pwd)
release=$build/release
cd "$(dirname "$0")/../.."

if [[ ! -d $release ]]; then
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "This test needs commit $commit. Run it in a clone with the whole history." >&2
    exit 1
  fi
  unpacked=$(mktemp -d "$build/release-XXXXXX")
  git archive "$commit" | tar -x -C "$unpacked"
  mv "$unpacked" "$release"
fi

read -ra options <"$build/options.txt"
cmake -G Ninja -S "$release" -B "$release/build" --log-level=WARNING "${options[@]}"
cmake --build "$release/build" --parallel "${JOBS:-2}" --target product
