"""numba-cuda: a kernel with a long loop."""

import warnings

import numpy
import watched
from numba import cuda

THREADS = 128


@cuda.jit
def stir(seeds: numpy.ndarray, results: numpy.ndarray, rounds: numpy.ndarray, trips: int) -> None:
    thread = cuda.grid(1)
    state = seeds[thread]
    for trip in range(trips):
        state = (state ^ (state >> 13)) * 1664525 + trip
    results[thread] = state
    if thread == 0:
        rounds[0] += 1


def main() -> None:
    warnings.simplefilter("ignore")  # About the small grid.
    multiprocessors = cuda.get_current_device().MULTIPROCESSOR_COUNT
    # A device with so few is softgpu.
    ctas, trips = (2, 50_000) if multiprocessors <= 4 else (8 * multiprocessors, 5_000_000)
    seeds = cuda.to_device(numpy.arange(ctas * THREADS, dtype=numpy.int64))
    results = cuda.device_array_like(seeds)
    rounds = cuda.to_device(numpy.zeros(1, dtype=numpy.int64))

    def run_round() -> tuple[bytes, int]:
        stir[ctas, THREADS](seeds, results, rounds, trips)
        return results.copy_to_host().tobytes(), int(rounds.copy_to_host()[0])

    watched.serve(run_round)


if __name__ == "__main__":
    main()
