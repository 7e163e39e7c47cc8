#!/bin/bash
# run.sh BUILD [ptx|fatbin|rewrite|image]...: builds libFuzzer harnesses with ASan and UBSan, and runs each for
# TEST_SECONDS (default 120). Their corpora and findings stay in BUILD/fuzz. CLANGXX names the compiler.
set -euo pipefail

build=$(realpath "${1:?usage: run.sh BUILD [ptx|fatbin|rewrite|image]...}")
shift
[ $# -gt 0 ] || set -- ptx fatbin rewrite image
cd "$(dirname "$0")/../.."
# conda-forge's clang sees only conda-forge's libraries.
compiler=${CLANGXX:-$PWD/.deps/fuzz/bin/clang++}
[[ -n ${CLANGXX:-} ]] || scripts/install-deps.sh fuzz
flags=(-std=c++20 -O1 -gline-tables-only -I. -D_GLIBCXX_ASSERTIONS "-fsanitize=address,undefined" -fno-sanitize-recover=all)
[[ -n ${CLANGXX:-} ]] || flags+=(-Qunused-arguments -isystem .deps/fuzz/include -L.deps/fuzz/lib "-Wl,-rpath,$PWD/.deps/fuzz/lib")
out=$build/fuzz

# Leaves the objects in `objects`. One is stale if its source or any of our headers is newer.
compile() {
  objects=()
  for source in "$@"; do
    local object=$out/objects/${source//\//_}.o extra=()
    [[ $source != *_avx2.cpp ]] || extra=(-mavx2)
    if [ ! -f "$object" ] || [ -n "$(find "$source" src/sys src/base src/image ptx-inject -newer "$object" \
      \( -name '*.h' -o -path "$source" \) -print -quit)" ]; then
      "$compiler" "${flags[@]}" "${extra[@]}" -fsanitize=fuzzer-no-link -c "$source" -o "$object"
    fi
    objects+=("$object")
  done
}

for name in "$@"; do
  mkdir -p "$out/objects" "$out/$name-corpus"
  sources=("tests/fuzz/${name}_fuzzer.cpp" src/base/{error,file,format,format_engine}.cpp)
  if [ "$name" = image ]; then
    sources+=(src/sys/*.cpp src/base/{hash,hash_avx2,log}.cpp src/image/{index,manifest,stopped/parallel,reader,unpacker}.cpp)
  else
    sources+=(ptx-inject/{parse,fatbin,link,elf}/*.cpp)
  fi
  [ "$name" != rewrite ] || sources+=(ptx-inject/{.,ir,analysis/*,passes,passes/*}/*.cpp)
  compile "${sources[@]}"
  "$compiler" "${flags[@]}" -fsanitize=fuzzer "${objects[@]}" -lzstd -llz4 -lelf -o "$out/$name"

  if [ "$name" = image ]; then
    cp tests/unit/image/fixtures/*.hkc "$out/$name-corpus"
  elif [ "$name" = fatbin ]; then
    cp "$build"/ptx-inputs/*.{fatbin,o} "$out/$name-corpus"
  else
    cp tests/fuzz/seeds/*.ptx "$build"/ptx-inputs/*.ptx "$out/$name-corpus"
  fi
  "$out/$name" "$out/$name-corpus" -max_total_time="${TEST_SECONDS:-120}" -max_len=16384 -timeout=20 \
    -artifact_prefix="$out/$name-" -verbosity=0 -print_final_stats=1
done
