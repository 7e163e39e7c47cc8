#!/bin/bash
# demo.sh BUILD: checkpoints a sample in the middle of its kernel, ends it, restarts it and compares the result.
# Uses the GPU if there is one, unless DEMO_DEVICE=softgpu.
# demo.sh BUILD SAMPLE ARGUMENT...: the same as on a GPU, with a compiled sample and the driver that the loader finds.
set -euo pipefail
build=$(cd "$1" && pwd)
sample=("${@:2}")
cd "$(dirname "$0")/.."
source scripts/gpu.sh

work=$(mktemp -d)
app=
trap 'abandon_app &>/dev/null || true; rm -rf "$work"' EXIT

step() { printf '\n== %s\n' "$*"; }
give_up() { echo "demo failed: $*" >&2 && exit 1; }

choose_device() {
  if ((${#sample[@]} > 0)); then
    device=gpu
  elif [[ ${DEMO_DEVICE:-} != softgpu ]] && architecture=$(gpu_architecture); then
    step "Using the GPU (sm_$architecture)"
    device=gpu
    compile_for_gpu -O3 -arch="sm_$architecture" samples/monte_carlo.cu -o "$work/monte_carlo"
    sample=("$work/monte_carlo" ctas=8192 threads=256 paths=200000)
  else
    step "Using softgpu, a CUDA device in software, in place of a GPU"
    device=softgpu
    export LD_LIBRARY_PATH=$build/lib/softgpu
    sample=("$build/samples/monte_carlo" ctas=24 threads=64 paths=20000)
  fi
}

run_undisturbed() {
  step "An undisturbed run, without hkc: monte_carlo ${sample[*]:1}"
  SOFTGPU_STATS=1 "${sample[@]}" 2>"$work/undisturbed.err" | tee "$work/undisturbed.out" ||
    give_up "$(<"$work/undisturbed.err")"
}

# Shows hkc's lines from the app's stderr until one matches the pattern, and leaves that one in $line.
await() {
  while read -r line <&3; do
    if [[ $line == hkc:* ]]; then echo "$line"; fi
    if [[ $line =~ $1 ]]; then return; fi
  done
  give_up "the program ended early"
}

# Two fifths of the way: by the clock on a GPU, by the instruction count on softgpu.
start_and_run_part_way() {
  step "The same program with LD_PRELOAD=libhkc.so"
  local instructions milliseconds hold=()
  if [[ $device == softgpu ]]; then
    instructions=$(sed -n 's/.* instructions=\([0-9]*\).*/\1/p' "$work/undisturbed.err" | tail -1)
    hold=("SOFTGPU_HOLD_AT=$((instructions * 2 / 5))")
  fi
  mkfifo "$work/stderr"
  env "${hold[@]}" HKC_DIR="$work" HKC_CACHE=off HKC_SUSPEND_AT_EXIT=1 \
    LD_PRELOAD="$build/lib/libhkc.so" "${sample[@]}" </dev/null >/dev/null 2>"$work/stderr" &
  app=$!
  exec 3<"$work/stderr"
  if [[ $device == softgpu ]]; then
    await '^softgpu: held at'
  else
    await '^launched'
    milliseconds=$(sed -n 's/^fastest round: \([0-9]*\).*/\1/p' "$work/undisturbed.err")
    sleep "$((milliseconds * 2 / 5))e-3"
  fi
  echo "process $app is in the middle of its kernel"
}

await_app() {
  local status=0
  wait "$app" 2>/dev/null || status=$?
  echo "it ended with status $status"
  app=
}

checkpoint_and_kill() {
  step "kill -USR1 $app"
  kill -USR1 "$app"
  await '^hkc: checkpoint '
  [[ $line =~ saved:\ (.*\.hkc) ]] || give_up "no image was written"
  image=${BASH_REMATCH[1]}
  step "kill -9 $app"
  kill -9 "$app" || true
  await_app
}

# Ending a process that the driver has restored is reported to hang some hosts, so this one never gets the GPU back.
checkpoint_and_exit() {
  step "hkc checkpoint --exit $app"
  cat <&3 &
  image=$("$build/bin/hkc" checkpoint --exit "$app") || give_up "no image was written"
  await_app
}

# On a GPU it is left to finish, and to be suspended as it exits.
abandon_app() {
  [[ -n $app ]] || return 0
  if [[ $device == softgpu ]]; then kill -9 "$app"; fi
  wait "$app"
}

inspect() {
  step "hkc inspect ${image##*/}"
  "$build/bin/hkc" inspect "$image"
  local json state states=(in_flight)
  # By the clock, the first or the last wave of CTAs may be the one that is caught.
  if [[ $device == softgpu ]]; then states+=(finished unstarted); fi
  json=$("$build/bin/hkc" inspect --json "$image")
  for state in "${states[@]}"; do
    [[ $json =~ \"$state\":\ ?[1-9] ]] || give_up "the image holds no CTA that is $state"
  done
}

restart_and_compare() {
  step "hkc-restart ${image##*/}"
  "$build/bin/hkc-restart" "$image" </dev/null 3<&- | tee "$work/restarted.out"
  cmp "$work/undisturbed.out" "$work/restarted.out" || give_up "the restarted run's result differs"
  step "The restarted run's result is bit-identical to the undisturbed run's"
}

choose_device
run_undisturbed
start_and_run_part_way
if [[ $device == gpu ]]; then checkpoint_and_exit; else checkpoint_and_kill; fi
inspect
restart_and_compare
