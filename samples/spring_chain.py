"""A chain of springs, split into its modes by SciPy and stepped through time by a numba kernel.

Standard output depends only on the arguments.
"""

import argparse
import hashlib
import sys
import warnings

import numpy
import scipy.linalg
from numba import cuda

THREADS = 32
TIME_STEP = 1e-3


@cuda.jit
def leapfrog(amplitudes: numpy.ndarray, stiffnesses: numpy.ndarray, steps: int) -> None:
    mode = cuda.grid(1)
    if mode >= amplitudes.size:
        return
    pull = stiffnesses[mode] * TIME_STEP
    position = amplitudes[mode]
    velocity = -0.5 * pull * position
    for _ in range(steps):
        position += velocity * TIME_STEP
        velocity -= pull * position
    amplitudes[mode] = position


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masses", type=int, default=384)
    parser.add_argument("--steps", type=int, default=50_000)
    arguments = parser.parse_args()
    masses, steps = arguments.masses, arguments.steps
    if masses < 2 or steps < 1:
        parser.error("it takes at least two masses and one step")
    warnings.simplefilter("ignore")  # About the small grid.

    springs = numpy.random.default_rng(1).uniform(1, 2, masses + 1)
    stiffnesses, modes = scipy.linalg.eigh_tridiagonal(springs[:-1] + springs[1:], -springs[1:-1])
    start = modes.T @ numpy.hanning(masses) ** 8

    amplitudes = cuda.to_device(start)
    leapfrog[-(-masses // THREADS), THREADS](amplitudes, cuda.to_device(stiffnesses), steps)
    shape = modes @ amplitudes.copy_to_host()

    # A leapfrog step turns each mode by this angle.
    angles = 2 * numpy.arcsin(numpy.sqrt(stiffnesses) * TIME_STEP / 2)
    correct = scipy.linalg.norm(shape - modes @ (start * numpy.cos(angles * steps))) < 1e-6
    digest = hashlib.sha256(shape.tobytes()).hexdigest()[:16]
    print(f"spring_chain: {'correct' if correct else 'WRONG'}, digest {digest}")
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
