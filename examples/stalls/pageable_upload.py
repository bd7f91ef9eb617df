"""Runs a model on batches of 64 MiB that it uploads from ordinary, pageable memory.

The driver moves such memory piece by piece through a buffer of its own, at a fraction of the
link's speed, and the host waits. Pinned batches travel directly.
"""

import torch
from timing import FIXED, measure_torch
from torch import nn

STEPS = 50
ROWS = 8192
FEATURES = 4096

torch.manual_seed(0)
with torch.device("cuda"):
    model = nn.Sequential(nn.Linear(FEATURES, 8192), nn.GELU(), nn.Linear(8192, 8192)).bfloat16()
    batches = [torch.randn(ROWS, FEATURES, dtype=torch.bfloat16).cpu() for _ in range(4)]
if FIXED:
    batches = [batch.pin_memory() for batch in batches]


@torch.no_grad()
def predict(steps: int) -> float:
    total = torch.zeros((), device="cuda")
    for step in range(steps):
        batch = batches[step % len(batches)]
        features = batch.to("cuda", non_blocking=FIXED)  # CULPRIT pageable_upload
        total += model(features).amax(dim=1).float().mean()
    return total.item()


measure_torch(predict, STEPS)
