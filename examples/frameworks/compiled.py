"""Trains a denoiser under torch.compile's CUDA graphs, and reads the loss after every step.

The host draws the next batch only once the GPU has finished, and the GPU then waits for the batch.
With the losses read after the loop, the two work at the same time.
"""

import numpy as np
import torch
from timing import FIXED, measure_torch
from torch import nn

STEPS = 60
ROWS = 16384
FEATURES = 32
WIDTH = 4096

torch.manual_seed(0)
with torch.device("cuda"):
    layers = [nn.Linear(FEATURES, WIDTH), nn.ReLU()]
    for _ in range(3):
        layers += [nn.Linear(WIDTH, WIDTH), nn.ReLU()]
    denoiser = nn.Sequential(*layers, nn.Linear(WIDTH, FEATURES)).bfloat16()
    signals = torch.randn(ROWS, FEATURES)
optimizer = torch.optim.SGD(denoiser.parameters(), lr=1e-2)
generator = np.random.default_rng(0)
# One for each step, since the host may run far ahead of the uploads.
batches = torch.empty(STEPS, ROWS, FEATURES, pin_memory=True)


@torch.compile(mode="reduce-overhead")
def loss_of(clean: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(denoiser((clean + noise).bfloat16()).float(), clean)


def train(steps: int) -> float:
    losses = []
    for batch in batches[:steps]:
        generator.standard_normal(dtype=np.float32, out=batch.numpy())
        optimizer.zero_grad()
        torch.compiler.cudagraph_mark_step_begin()
        loss = loss_of(signals, batch.to("cuda", non_blocking=True))
        loss.backward()
        optimizer.step()
        # The graph's next launch overwrites its outputs, hence the clone.
        losses.append(loss.detach().clone() if FIXED else loss.item())  # CULPRIT compiled
    if FIXED:
        losses = torch.stack(losses).tolist()
    # The compiler picks its reductions by timing them, so the last digits vary.
    return round(sum(losses) / steps, 2)


measure_torch(train, STEPS)
