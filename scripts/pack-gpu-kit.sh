#!/bin/bash
# pack-gpu-kit.sh BUILD: lays out BUILD/hkc-gpu-kit like a build folder, and packs it. Its folder `rehearsal` is laid
# out in the same way, with the CUDA programs linked for softgpu.
set -euo pipefail
build=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
kit=$build/hkc-gpu-kit
most_bytes=$((50 << 20))

rm -rf "$kit"
mkdir -p "$kit"/{needed,rehearsal}
cp --parents scripts/{gpu,demo}.sh LICENSE docs/reference/gpu-kit.md "$kit"
(cd kit && cp --parents runner/*.py frameworks/*.py "$kit")
cp kit/run.py "$kit/run"
cp -a "$build"/kit/{architectures,gpu/.} "$kit"
cp -a "$build/kit/rehearsal/." "$kit/rehearsal"
(cd "$build" && cp --parents -a bin lib libexec programs/questions tests/scenario_test bench/samples_bench "$kit")
# The tests find their programs from where their own file lies, so those two can't be symbolic links.
ln -s ../{bin,lib,libexec} "$kit/rehearsal"
(cd "$kit" && cp --parents -l tests/scenario_test bench/samples_bench rehearsal)

# Shared libraries that a bare machine may lack. It has its own C and C++ libraries.
(cd "$build" && ldd bin/* tests/scenario_test bench/samples_bench 2>/dev/null || true) |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ && ($1 !~ /^lib(stdc|gcc)/ || $3 ~ /\.deps/) { print $3 }' |
  sort -u | xargs -r cp -Lt "$kit/needed"

tar -C "$build" --owner=0 --group=0 -czf "$kit.tar.gz" hkc-gpu-kit
bytes=$(stat -c %s "$kit.tar.gz")
if ((bytes >= most_bytes)); then
  echo "$kit.tar.gz takes $bytes bytes, and must stay under $most_bytes" >&2
  exit 1
fi
echo "$kit.tar.gz ($((bytes >> 10)) KiB): unpack it on the GPU machine and run hkc-gpu-kit/run smoke"
