"""Short programs in which a library compiles or tunes its kernels: `python tuning.py CASE`."""

import os
import sys
import time

STEPS = 40


def xla():
    import jax

    step = jax.jit(lambda weight: jax.numpy.tanh(weight @ weight) / 2)
    weight = jax.numpy.ones((4096, 4096))
    for _ in range(STEPS):
        weight = step(weight)
    weight.block_until_ready()


def inductor():
    import torch
    from torch import nn

    torch.set_grad_enabled(False)
    layers = nn.Sequential(nn.Linear(4096, 4096), nn.GELU(), nn.LayerNorm(4096))
    model = torch.compile(layers.cuda().half())
    values = torch.ones(16384, 4096, device="cuda", dtype=torch.half)
    for _ in range(STEPS):
        values = model(values)
    torch.cuda.synchronize()


def convolve(widths):
    import torch

    torch.backends.cudnn.benchmark = True
    weight = torch.ones(128, 128, 3, 3, device="cuda")
    batches = [torch.ones(16, 128, 128, width, device="cuda") for width in widths]
    torch.conv2d(batches[0], weight)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for batch in batches:
        torch.conv2d(batch, weight).relu_()
    torch.cuda.synchronize()
    print(f"seconds={time.perf_counter() - start:.3f}")


def cudnn():
    convolve([128 + STEPS] * STEPS)


def cudnn_new_shapes():
    convolve(range(128, 128 + STEPS))


def xla_new_shapes():
    import jax
    import numpy as np

    score = jax.jit(lambda rows, weight: jax.numpy.tanh(rows @ weight).sum())
    weight = jax.numpy.ones((1024, 1024))
    for count in range(100, 106):
        total = score(np.ones((count, 1024), np.float32), weight)
    total.block_until_ready()


def no_loop():
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    import cupy

    values = cupy.arange(1 << 20, dtype=cupy.float32)
    waves = cupy.sin(values) * cupy.exp(-values)
    float(cupy.abs(waves).max())


globals()[sys.argv[1]]()
print("done")
