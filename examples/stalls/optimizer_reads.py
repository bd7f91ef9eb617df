"""Trains a residual network with a hand-written LAMB optimiser that reads a value per parameter.

The first `.item()` waits for the whole backward pass, and the optimiser's many small launches then
meet an idle GPU. With the trust ratio left on the GPU they queue up behind the backward pass.
"""

import torch
from timing import FIXED, measure_torch
from torch import nn

STEPS = 16
BLOCKS = 12
WIDTH = 512
ROWS = 32768


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


class Lamb:
    def __init__(self, model: nn.Module, rate: float) -> None:
        self.rate = rate
        self.state = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in model.parameters()]

    @torch.no_grad()
    def step(self) -> None:
        for parameter, mean, variance in self.state:
            gradient, parameter.grad = parameter.grad, None
            mean.lerp_(gradient, 0.1)
            variance.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            update = mean / (variance.sqrt() + 1e-6)
            trust = (parameter.norm() / update.norm()).clamp(0.01, 10)
            if not FIXED:
                trust = trust.item()  # CULPRIT optimizer_reads
            parameter.sub_(update * trust, alpha=self.rate)


torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
with torch.device("cuda"):
    network = nn.Sequential(*(Block() for _ in range(BLOCKS)))
    inputs = torch.randn(ROWS, WIDTH)
targets = inputs.roll(1, dims=1)
optimizer = Lamb(network, rate=1e-3)


def train(steps: int) -> float:
    for _ in range(steps):
        loss = nn.functional.mse_loss(network(inputs), targets)
        loss.backward()
        optimizer.step()
    return loss.item()


measure_torch(train, STEPS)
