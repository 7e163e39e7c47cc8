"""CuPy: a kernel from NVRTC with a long loop, a product by cuBLAS, and the memory pool."""

import cupy
import numpy
import watched

CTAS = 1024
THREADS = 256

SOURCE = """
extern "C" __global__ void stir(const unsigned* seeds, unsigned* results, unsigned trips) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned state = seeds[thread];
  for (unsigned trip = 0; trip < trips; ++trip) state = (state ^ (state >> 13)) * 1664525u + trip;
  results[thread] = state;
}
"""


def main() -> None:
    stir = cupy.RawKernel(SOURCE, "stir")
    seeds = cupy.arange(CTAS * THREADS, dtype=cupy.uint32)
    rounds = cupy.zeros(1, dtype=cupy.int64)

    def run_round() -> tuple[bytes, int]:
        results = cupy.zeros_like(seeds)
        stir((CTAS,), (THREADS,), (seeds, results, numpy.uint32(1_000_000)))
        # Small whole numbers, so that the bits do not depend on which kernel cuBLAS picks.
        matrix = (results % 4).astype(cupy.float32).reshape(CTAS, THREADS)
        product = matrix.T @ matrix
        cupy.add(rounds, 1, out=rounds)
        return cupy.asnumpy(results).tobytes() + cupy.asnumpy(product).tobytes(), int(cupy.asnumpy(rounds)[0])

    watched.serve(run_round)


if __name__ == "__main__":
    main()
