"""Two jitted functions that keep the GPU busy for milliseconds, and how long each really took."""

import json
import os
import time

# JAX would otherwise take most of the GPU when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

RUNS = 20


def products(matrix, count):
    result = matrix
    for _ in range(count):
        result = result @ matrix
    return result


@jax.jit
def short(matrix):
    return products(matrix, 4)


@jax.jit
def long(matrix):
    return products(matrix, 12)


def main():
    matrix = jnp.eye(8192)
    mean_ns = {}
    for function in (short, long):
        function(matrix).block_until_ready()
        start_ns = time.perf_counter_ns()
        for _ in range(RUNS):
            result = function(matrix)
        result.block_until_ready()
        mean_ns[f"jit_{function.__name__}"] = (time.perf_counter_ns() - start_ns) // RUNS
    print(json.dumps(mean_ns))


if __name__ == "__main__":
    main()
