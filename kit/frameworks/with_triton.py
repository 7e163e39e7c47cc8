"""Triton: a kernel with a long loop, on PyTorch's tensors. With --cpu it runs in Triton's interpreter."""

import os
import sys

ON_GPU = "--cpu" not in sys.argv
os.environ["TRITON_INTERPRET"] = "0" if ON_GPU else "1"

import torch
import triton
import triton.language as tl
import watched

LANES = 256


@triton.jit
def stir(seeds: tl.tensor, results: tl.tensor, trips: tl.tensor, LANES: tl.constexpr) -> None:
    offsets = tl.program_id(0) * LANES + tl.arange(0, LANES)
    state = tl.load(seeds + offsets)
    trip = 0
    while trip < trips:
        state = (state ^ (state >> 13)) * 1664525 + trip
        trip += 1
    tl.store(results + offsets, state)


def main() -> None:
    device, programs, trips = ("cuda", 1024, 1_000_000) if ON_GPU else ("cpu", 2, 20)
    seeds = torch.arange(programs * LANES, dtype=torch.int32, device=device)
    rounds = torch.zeros((), dtype=torch.int64, device=device)

    def run_round() -> tuple[bytes, int]:
        results = torch.zeros_like(seeds)
        stir[(programs,)](seeds, results, trips, LANES=LANES)
        rounds.add_(1)
        return results.cpu().numpy().tobytes(), int(rounds.item())

    watched.serve(run_round)


if __name__ == "__main__":
    main()
