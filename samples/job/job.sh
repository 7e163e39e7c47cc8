#!/bin/bash
# A job as people start one: prepare, train on two ranks, run a CUDA program, evaluate. It knows nothing of hkc.
#
#   hkc run --softgpu --supervise --interval 10s -- samples/job/job.sh build/samples/monte_carlo
#
# It writes into the current folder, and needs `python` and `torchrun` from an installation of PyTorch.
set -euo pipefail
here=$(dirname "$0")
cuda_program=${1:?usage: job.sh CUDA_PROGRAM [ARGUMENT...]}
shift

export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo

python "$here/prepare.py" data
torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 "$here/train.py" data model "${EPOCHS:-12}" |
  tee train.log
"$cuda_program" "$@" | tee cuda.log
python "$here/evaluate.py" data model | tee score.log
