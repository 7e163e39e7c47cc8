#!/bin/bash
# slurm.sh BUILD [CASE]...: takes hkc-job.sh and hkc-script.sh through a time limit, preemptions, an array and a
# cancellation, with one task and with two MPI ranks, on a Slurm of its own. That lives in a private folder and in network and pid namespaces, so it needs root.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
  if ((EUID != 0)) || ! command -v slurmctld slurmd sbatch munged ip | wc -l | grep -qx 5; then
    echo "this needs root, and: apt-get install slurmctld slurmd slurm-client munge iproute2 libpmix-dev" >&2
    exit 1
  fi
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  unshare --net --pid --fork --mount-proc --kill-child "$0" --inside "$(realpath "$1")" "$folder" "${@:2}"
  exit
fi

build=$2
cd "$3"
unset "${!SLURM_@}" "${!HKC_@}"
export SLURM_CONF=$PWD/slurm.conf PATH=$build/bin:$PATH LD_LIBRARY_PATH=$build/lib/softgpu HKC_CACHE=off
# Off, so that a job can only go on from the image that a signal asked for.
export HKC_INTERVAL=off
steps=$build/programs/jobs_steps
export COUNTER=$build/programs/steps_counter TMPDIR=$PWD/__pycache__ OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
export HWLOC_COMPONENTS=-gl,-opencl,-pci,-linuxio HWLOC_PLUGINS_PATH=/nonexistent
mkdir "$TMPDIR"

fail() {
  echo "FAILED: $*" >&2
  tail -n 30 ./*.out ./*.log >&2
  exit 1
}

await() {
  local tries
  for ((tries = 0; tries < 600; ++tries)); do
    if "$@" 2>/dev/null; then return; fi
    sleep 0.5
  done
  fail "waited in vain for: $*"
}

start_slurm() {
  ip link set lo up
  # Slurm's name look-ups find nothing on a machine whose only address is 127.0.0.1.
  ip address add 127.0.0.2/8 dev lo
  mkdir state spool
  (umask 077 && head -c 128 /dev/urandom >munge.key)
  munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" 2>munge.log &
  await test -S munge.socket
  cat >slurm.conf <<CONF
ClusterName=hkc
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$PWD/munge.socket,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
MpiDefault=pmix
TmpFS=$TMPDIR
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2
PartitionName=grace Nodes=node PriorityTier=1 GraceTime=60 Default=YES
PartitionName=sudden Nodes=node PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
CONF
  slurmctld -D -i 2>slurmctld.log &
  slurmd -D -N node 2>slurmd.log &
  await node_is_idle
}

node_is_idle() { [[ $(sinfo --noheader --partition=grace --format=%T) == idle ]]; }
is() { [[ $(squeue --noheader --states=all --jobs="$1" --format=%T) == "$2" ]]; }
has_more_lines() { (($(wc -l <"$1") > $2)); }

# submit NAME [OPTION]...: a job that writes NAME.result until the file NAME.stop exists.
submit() {
  sbatch --parsable --output="$1.out" "${@:2}" "$build/share/hkc/hkc-job.sh" \
    "$steps" cuda nap=500 "output=$1.result" "until=$1.stop" sum
}

# finish NAME JOB: lets it go on for a while after its requeue, and compares it with an undisturbed run.
finish() {
  await grep -q 'hkc: resuming' "$1.out"
  await has_more_lines "$1.result" $(($(wc -l <"$1.result") + 3))
  touch "$1.stop"
  await is "$2" COMPLETED
  "$steps" cuda "output=$1.expected" "to=$(wc -l <"$1.result")" >/dev/null
  cmp "$1.result" "$1.expected" || fail "$1: the result differs"
  [[ $(grep -c '^cuda: 0' "$1.out") == 1 ]] || fail "$1: it started afresh"
  echo "passed: $1"
}

time_limit() {
  local job
  job=$(submit time-limit --time=3)
  await grep -q 'checkpoint saved' time-limit.out
  await is "$job" PENDING
  scontrol update "job=$job" TimeLimit=30
  finish time-limit "$job"
}

preemption() {
  local job
  job=$(submit "preemption-$1" "--partition=$1")
  await has_more_lines "preemption-$1.result" 3
  sbatch --quiet --partition=urgent --exclusive --output=/dev/null --wrap=true
  finish "preemption-$1" "$job"
}

# Both tasks run one command in one folder. Only the last, whose id is also the array's, is told to stop.
array() {
  local job
  job=$(sbatch --parsable --array=1-2 --output=array-%a.out "$build/share/hkc/hkc-job.sh" "$steps" cuda nap=500 until=array.stop)
  await grep -q '^cuda: 0' array-1.out
  await grep -q '^cuda: 0' array-2.out
  scancel --signal=USR1 "${job}_1"
  await grep -q 'checkpoint saved' array-1.out
  scancel --signal=TERM "${job}_2"
  await grep -q 'hkc: resuming.*+task2' array-2.out
  touch array.stop
  await is "${job}_1" COMPLETED
  await is "${job}_2" COMPLETED
  ! grep -q 'resuming' array-1.out || fail "array: the other task was requeued too"
  echo "passed: array"
}

cancellation() {
  local job
  job=$(submit cancellation)
  await has_more_lines cancellation.result 3
  scancel "$job"
  await is "$job" CANCELLED
  await node_is_idle
  grep -q 'checkpoint saved' cancellation.out || fail "cancellation: there is no last checkpoint"
  is "$job" CANCELLED || fail "cancellation: the job came back"
  echo "passed: cancellation"
}

# two_ranks NAME TEMPLATE INTERRUPT COMMAND...: the job stops at the gates of tests/steps/programs/counter.c, and is
# requeued at each by the function INTERRUPT. It must leave the same files as without hkc.
two_ranks() {
  local job gate requeues=0 gates=(one)
  [[ $2 == hkc-job.sh ]] || gates+=(two)
  mkdir "$1" "$1.expected" "$TMPDIR/$1"
  job=$(GATES=$TMPDIR/$1 HKC_DIR=$PWD/hkc-images sbatch --parsable --ntasks=2 --partition=sudden "--chdir=$PWD/$1" \
    "--output=$PWD/$1.out" "$build/share/hkc/$2" "${@:4}")
  for gate in "${gates[@]}"; do
    await test -e "$TMPDIR/$1/$gate.reached"
    "$3" "$job"
    await has_resumed "$1.out" $((++requeues))
    touch "$TMPDIR/$1/$gate.go"
  done
  await is "$job" COMPLETED
  [[ $(grep -c 'checkpoint saved' "$1.out") == "$requeues" ]] || fail "$1: not every requeue had one checkpoint"
  [[ $2 != hkc-job.sh ]] || set -- "${@:1:3}" srun "${@:4}"
  sbatch --quiet --ntasks=2 "--chdir=$PWD/$1.expected" "--output=$PWD/$1.expected.out" --wrap="${*:4}"
  await queue_is_empty
  diff -r "$1" "$1.expected" || fail "$1: the files differ"
  diff <(grep '^one' "$1.out") <(grep '^one' "$1.expected.out") || fail "$1: the output differs"
  echo "passed: $1"
}

has_resumed() { (($(grep -c 'hkc: resuming' "$1") >= $2)); }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
warn_steps() { scancel --signal=TERM "$1"; }
warn_shell() { scancel --batch --signal=TERM "$1"; }
preempt() { sbatch --quiet --partition=urgent --exclusive --output=/dev/null --wrap=true; }

ranks() { two_ranks ranks hkc-job.sh warn_steps "$COUNTER" one 40; }

script() {
  cat >job.sh <<'JOB'
srun --label sh -c 'echo task $SLURM_PROCID' | sort >>log
echo 42 | READS=1 srun $COUNTER one 40 | tee one.out | wc -l >>log
srun --ntasks=2 $COUNTER two 10 >two.out
echo "status $?" >>log
srun --ntasks=1 sh -c 'exit 3' 2>/dev/null
echo "status $?" >>log
JOB
  two_ranks "script-$1" hkc-script.sh "$1" bash "$PWD/job.sh"
}

cases=("${@:4}")
((${#cases[@]} != 0)) || cases=(cancellation "preemption sudden" "preemption grace" array ranks
  "script warn_shell" "script warn_steps" "script preempt" time_limit)
start_slurm
sbatch --version
for case in "${cases[@]}"; do
  $case
done
[[ ! -e hkc-images/failures.jsonl ]] || fail "failures were logged: $(cat hkc-images/failures.jsonl)"
