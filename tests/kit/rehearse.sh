#!/bin/bash
# rehearse.sh ARCHIVE NUMBA_PYTHON TORCH_PYTHON: unpacks the GPU kit in a scratch folder, and runs each mode on softgpu.
# TEST_BUDGET=SECONDS cuts the scenarios and the benchmark short.
set -euo pipefail
work=$(mktemp -d)
tar -C "$work" -xf "$1"
run=("$work/hkc-gpu-kit/run" --softgpu --out "$work/results")
failed=()

rehearse() { "${run[@]}" "$@" || failed+=("$*"); }

# The driver hangs in the restart of the main job. The kit must stop, name the call, and leave the processes alive.
rehearse_hang() {
  local status=0 left
  SOFTGPU_HANG=cuCheckpointProcessRestore "${run[@]}" --timeout 20 | tee "$work/hang.txt" || status=$?
  mapfile -t left < <(grep -o '\[[0-9]*,' "$work/results/hang.json" | tr -d '[,')
  ((status == 3 && ${#left[@]} > 0)) && kill -0 "${left[@]}" &&
    grep -q 'HUNG: demo: .* cuCheckpointProcessRestore' "$work/hang.txt" || failed+=("a hang")
  # On softgpu that harms nothing.
  kill -9 "${left[@]}" 2>/dev/null || true
}

rehearse smoke --managed --budget inf
rehearse frameworks numba --python "$2"
rehearse frameworks torch triton jax --python "$3"
rehearse test --managed --budget "${TEST_BUDGET:-inf}"
rehearse bench --budget "${TEST_BUDGET:-inf}"
rehearse_hang

if ((${#failed[@]} > 0)); then
  printf 'the rehearsal failed: %s\n' "${failed[@]}" "see $work/results" >&2
  exit 1
fi
rm -rf "$work"
echo "the rehearsal passed"
