"""Trains an Equinox model, whose layers name their own scopes."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

WIDTH = 1024


class Block(eqx.Module):
    norm: eqx.nn.LayerNorm
    attention: eqx.nn.MultiheadAttention
    mlp: eqx.nn.MLP

    def __init__(self, key):
        self.norm = eqx.nn.LayerNorm(WIDTH)
        self.attention = eqx.nn.MultiheadAttention(8, WIDTH, key=key)
        self.mlp = eqx.nn.MLP(WIDTH, WIDTH, 8 * WIDTH, 1, key=key)

    def __call__(self, x):
        x = x + self.attention(x, x, x)
        return x + jax.vmap(self.mlp)(jax.vmap(self.norm)(x))


def loss_of(blocks, x):
    for block in blocks:
        x = jax.vmap(block)(x)
    return jnp.mean(x**2)


@eqx.filter_jit
def train(blocks, state, x):
    changes, state = optimiser.update(eqx.filter_grad(loss_of)(blocks, x), state)
    return eqx.apply_updates(blocks, changes), state


blocks = [Block(jax.random.key(seed)) for seed in range(2)]
optimiser = optax.adam(1e-4)
state = optimiser.init(eqx.filter(blocks, eqx.is_array))
x = jnp.ones((32, 256, WIDTH))
for _ in range(30):
    blocks, state = train(blocks, state, x)
jax.block_until_ready(state)
print("trained")
