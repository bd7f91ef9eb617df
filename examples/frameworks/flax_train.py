"""Trains an autoencoder with Flax and Optax, and calls float(loss) after every step.

The host draws the next batch only once the GPU has finished, and the GPU then waits for the batch.
With the losses read after the loop, JAX's asynchronous dispatch lets the two overlap.
"""

import os

# JAX would otherwise take most of the GPU, and spend seconds on timing matrix kernels.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false")

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState
from timing import FIXED, measure_cupy

STEPS = 60
ROWS = 16384
FEATURES = 32
WIDTH = 4096


class Autoencoder(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(4):
            x = nn.relu(nn.Dense(WIDTH, dtype=jnp.bfloat16)(x))
        return nn.Dense(FEATURES, dtype=jnp.bfloat16)(x)


@jax.jit
def create_state() -> TrainState:
    model = Autoencoder()
    parameters = model.init(jax.random.key(0), jnp.zeros((1, FEATURES)))
    return TrainState.create(apply_fn=model.apply, params=parameters, tx=optax.sgd(1e-2))


@jax.jit(donate_argnames="state")
def train_step(state: TrainState, batch: jax.Array) -> tuple[TrainState, jax.Array]:
    def loss_of(parameters: optax.Params) -> jax.Array:
        return optax.squared_error(state.apply_fn(parameters, batch), batch).mean()

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=gradients), loss


state = create_state()
generator = np.random.default_rng(0)


def train(steps: int) -> float:
    global state
    losses = []
    for _ in range(steps):
        batch = generator.standard_normal((ROWS, FEATURES), dtype=np.float32)
        state, loss = train_step(state, batch)
        losses.append(loss if FIXED else float(loss))  # CULPRIT flax_train
    # XLA adds up in no fixed order, so the last digits vary.
    return round(sum(map(float, jax.device_get(losses))) / steps, 2)


# JAX has no NVTX calls of its own to offer.
measure_cupy(train, STEPS)
