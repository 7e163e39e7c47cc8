#!/usr/bin/env bash
# criu.sh BUILD: follows the manual's recipe for CRIU in the middle of a kernel on softgpu, for one process and
# for a script, on each data path. hkc then checkpoints and restarts what CRIU has restored.
set -euo pipefail

build=$(realpath "$1")
criu=${TEST_CRIU:?must name a CRIU 4.1 or later}
program=("$build/programs/kernels" dynamic_shared trips=4000)
export PATH=$build/bin:$PATH LD_LIBRARY_PATH=$build/lib/softgpu HKC_CACHE=off
scratch=$(mktemp -d)
job=
trap '[[ -z $job ]] || kill -KILL -- "-$job" 2>/dev/null; rm -rf "$scratch"' EXIT

fail() {
  echo "criu.sh: $1" >&2
  tail -n 20 err dump/*.log >&2
  exit 1
}

await_holds() {
  for _ in {1..1200}; do
    (($(grep -c 'softgpu: held at' err) < $1)) || return 0
    sleep 0.05
  done
  fail "the kernel did not reach its hold"
}

trial() {
  cd "$(mktemp -d -p "$scratch")"
  mkdir dump no-plugins
  touch err
  SOFTGPU_HOLD_AT=$((instructions / 3)),+$((instructions / 5)) setsid hkc run "$@" </dev/null >out 2>err &
  job=$!
  disown
  await_holds 1
  hkc suspend --close-devices "$job"
  hkc status "$job" | grep -E ' [1-9][0-9]* in flight' >/dev/null || fail "no CTA is in flight"
  local flags=(-D dump --libdir "$PWD/no-plugins" --file-locks)
  "$criu" dump -t "$job" "${flags[@]}" -o dump.log || fail "the dump failed"
  # CRIU needs the pids back, and the ended processes may not have been reaped yet.
  while pgrep -s "$job" >/dev/null; do sleep 0.05; done

  "$criu" restore -d "${flags[@]}" -o restore.log || fail "the restore failed"
  hkc resume "$job"
  await_holds 2
  [[ -z $(find "/proc/$job/fd" -lname '*hkc-suspended*') ]] || fail "it still shows itself as suspended"
  hkc checkpoint --exit "$job" >/dev/null
  while pgrep -s "$job" >/dev/null; do sleep 0.05; done
  job=
  hkc-restart hkc-images </dev/null >>out 2>>err || fail "the restart failed"
  cmp out "$scratch/expected" || fail "the result is not that of the undisturbed run"
  echo "ok: $*"
}

SOFTGPU_STATS=1 "${program[@]}" </dev/null >"$scratch/expected" 2>"$scratch/counts"
instructions=$(sed -n 's/^softgpu: instructions=\([0-9]*\).*/\1/p' "$scratch/counts")
for path in driver direct; do
  trial --data-path "$path" -- "${program[@]}"
  # shellcheck disable=SC2016
  trial --data-path "$path" -- sh -c '"$@"; exit' sh "${program[@]}"
done
