#!/bin/bash
# lose_host.sh BUILD MPIRUN FORM LEVEL RANKS LOSSES: a supervised job, with one rank on each of RANKS test hosts,
# loses LOSSES of them one after another, and must end on spares as it does undisturbed.
#
# FORM is `launcher` for `hkc run -- mpirun -H ...`, `hung` for the same with an mpirun that hangs at the loss,
# or `script` for a script whose mpirun has a host file. Only every second checkpoint gets LEVEL, partner or
# parity, and none reaches HKC_DIR. The hosts are those of tests/mpi/hosts.sh.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $1 != --inside ]]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  TEST_HOSTS=$(($5 + $6)) unshare --map-root-user --pid --fork --mount-proc --kill-child \
    "$(dirname "$0")/../mpi/hosts.sh" "$(realpath "$0")" --inside "$folder" "$(realpath "$1")" "${@:2}"
  exit
fi

cd "$2"
build=$3 mpirun=$4 form=$5 level=$6 ranks=$7 losses=$8
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_odls_base_sigkill_timeout=0
export HWLOC_COMPONENTS=-gl,-opencl,-pci,-linuxio HWLOC_PLUGINS_PATH=/nonexistent OMPI_MCA_mpi_yield_when_idle=1
export TMPDIR=$PWD/__pycache__ OMPI_MCA_plm_rsh_no_tree_spawn=1 HKC_CACHE=off
gates=$TMPDIR
mkdir run expected "$gates"

fail() {
  echo "FAILED: $*" >&2
  grep -E 'hkc: (warning|the |check|re)|rror' log >&2
  exit 1
}

await() {
  local tries
  for ((tries = 0; tries < 2400; ++tries)); do
    if "$@"; then return; fi
    kill -0 "$job" 2>/dev/null || break
    sleep 0.05
  done
  fail "waited in vain for: $*"
}

has_logged() { (($(grep -cE "$1" log) >= $2)); }
pass_to_gate() { await rm "$gates/$1.reached" 2>/dev/null; }

checkpoint() {
  kill -USR1 "$job"
  await has_logged 'checkpoint saved' $((++checkpoints))
}

# Its processes, its network and its disk go at once.
lose() {
  local pids
  mapfile -t pids < <(ip netns pids "10.77.0.$1")
  if [[ $form == hung ]]; then
    kill -STOP "$(pgrep --parent "$job" --oldest)"
    mapfile -t -O "${#pids[@]}" pids < <(ip netns pids 10.77.0.2)
  fi
  kill -STOP "${pids[@]}"
  ip netns delete "10.77.0.$1"
  rm -r local/hkc-"host$1"-*
  kill -KILL "${pids[@]}" 2>/dev/null
}

hosts=$(seq -s, -f 10.77.0.%g 2 $((ranks + 1)))
tr , '\n' <<<"$hosts" | sed 's/$/ slots=1/' >hostfile
launch=("$mpirun" --bind-to none -n "$ranks" -x "GATES=$gates")
program=("$build/programs/steps_counter" ring 40)
if [[ $form == script ]]; then
  echo 'echo begin >>order; "$@" | cksum >>order; echo end >>order' >job.sh
  processes=$((ranks + 1))
  command=(bash ../job.sh "${launch[@]}" --hostfile ../hostfile "${program[@]}")
else
  processes=$ranks
  command=("${launch[@]}" -H "$hosts" "${program[@]}")
fi

(cd run && exec "$build/bin/hkc" run --supervise --log=debug --dir=../images --local-dir=../local --keep=1 \
  "--levels=local,$level:2" "--spares=$(seq -s, -f 10.77.0.%g $((ranks + 2)) $((ranks + losses + 1)))" \
  -- "${command[@]}") </dev/null >/dev/null 2>log &
job=$!
checkpoints=0
pass_to_gate ring
for ((loss = 1; loss <= losses; ++loss)); do
  copies=$(grep -cE 'copied to partners|protected by parity' log || true)
  checkpoint
  ((checkpoints % 2 == 0)) || checkpoint
  await has_logged 'copied to partners|protected by parity' $((copies + 1))
  # This one is lost with the host.
  checkpoint
  lose $((ranks + 2 - loss))
  await has_logged "restarting from .*$level" "$loss"
  has_logged "10.77.0.$((ranks + 2 - loss)) is lost; 10.77.0.$((ranks + 1 + loss)) takes its place" 1 ||
    fail "no spare was named"
  await has_logged 'the program runs again' $((loss * processes))
done
touch "$gates/ring.go"
wait "$job" || fail "the job has ended with status $?"

[[ $(grep -c '"cause":"host"' images/failures.jsonl) == "$losses" ]] || fail "the log of failures: $(cat images/failures.jsonl)"
[[ -z $(find local -name '?*.hkc*') ]] || fail "images stay on the nodes: $(find local -name '?*.hkc*')"
[[ $form != script ]] || command=(bash ../job.sh)
[[ $form == script ]] || command=()
(cd expected && "${command[@]}" "${launch[@]}" --oversubscribe "${program[@]}" </dev/null >/dev/null)
diff -r run expected || fail "the files differ"
echo "passed: $form, $level, $ranks ranks, $losses lost"
