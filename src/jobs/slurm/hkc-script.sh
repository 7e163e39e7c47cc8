#!/bin/bash
# Runs a job script that calls srun or mpirun through any number of time limits and preemptions:
#   sbatch --time=4:00:00 --ntasks=8 hkc-script.sh bash job.sh
# HKC_* variables in sbatch's environment apply. Slurm sends TERM two to three minutes before the time limit;
# give sbatch another --signal if a checkpoint takes longer.
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
#SBATCH --open-mode=append

if (($# == 0)); then
  echo "usage: sbatch [OPTION]... hkc-script.sh COMMAND [ARGUMENT]..." >&2
  exit 2
fi
export HKC_INTERVAL=${HKC_INTERVAL:-auto}

# The warning comes to this shell, since the script may be between two steps. Each signal ends a wait.
hkc run --supervise -- "$@" &
supervisor=$!
trap 'kill -TERM "$supervisor"' TERM
while kill -0 "$supervisor" 2>/dev/null; do wait "$supervisor"; done
wait "$supervisor"
status=$?

# One task of an array has the id that stands for them all.
job=$SLURM_JOB_ID
[[ -z ${SLURM_ARRAY_TASK_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# A job that no longer counts as running was cancelled, or is back in the queue already.
if ((status == 75)) && [[ $(squeue --noheader --jobs="$job" --format=%T) == RUNNING ]]; then
  scontrol requeue "$job"
fi
exit "$status"
