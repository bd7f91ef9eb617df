"""Calls two jitted functions in a loop, so that XLA emits a range for each one's module."""

import os

# JAX would otherwise take most of the GPU when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

STEPS = 20


@jax.jit
def smooth(field):
    return (field + jnp.roll(field, 1, axis=0) + jnp.roll(field, 1, axis=1)) / 3


@jax.jit
def energy(field):
    return jnp.mean(field * field)


def main():
    field = jnp.full((1024, 1024), 2.0)
    total = 0.0
    for _ in range(STEPS):
        field = smooth(field)
        total += float(energy(field))
    print(f"backend={jax.default_backend()} checksum={total:.0f}")


if __name__ == "__main__":
    main()
