"""JAX: a compiled loop and a product, in memory from XLA's allocator."""

import os
import sys

ON_GPU = "--cpu" not in sys.argv
# Naming the platform makes a missing GPU an error, where JAX would go on with the CPU.
os.environ["JAX_PLATFORMS"] = "cuda" if ON_GPU else "cpu"
# Or it takes three quarters of the GPU's memory, all of which a checkpoint would have to save.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy
import watched

SIZE, TRIPS = (1024, 2000) if ON_GPU else (128, 50)


@jax.jit
def advance(seeds: jax.Array, rounds: jax.Array) -> tuple[jax.Array, jax.Array]:
    stirred = jax.lax.fori_loop(0, TRIPS, lambda _, state: (state ^ (state >> 13)) * 1664525 + 1, seeds)
    # Small whole numbers, so that the bits do not depend on which kernel the tuner picks.
    matrix = (stirred >> 30).astype(jnp.float32)
    return matrix @ matrix.T, rounds + 1


def main() -> None:
    seeds = jnp.arange(SIZE * SIZE, dtype=jnp.uint32).reshape(SIZE, SIZE)
    rounds = jnp.zeros((), dtype=jnp.int32)

    def run_round() -> tuple[bytes, int]:
        nonlocal rounds
        product, rounds = advance(seeds, rounds)
        return numpy.asarray(product).tobytes(), int(rounds)

    watched.serve(run_round)


if __name__ == "__main__":
    main()
