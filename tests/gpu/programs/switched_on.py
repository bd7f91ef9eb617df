"""Training steps with a costly switch that the program itself turns on: `switched_on.py CASE`."""

import os
import sys

if sys.argv[1] == "launch_blocking":
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"

import torch
from torch import nn

torch.autograd.set_detect_anomaly(sys.argv[1] == "anomaly_detection")
layers = [layer for _ in range(8) for layer in (nn.Linear(1024, 1024), nn.Tanh())]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
batch = torch.randn(1024, 1024, device="cuda")
spread = batch.exp()
for _step in range(200):
    optimizer.zero_grad()
    output = model(batch)
    if sys.argv[1] == "argument_checks":
        # The checks must outweigh the difference between two runs of the rest.
        for _ in range(32):
            torch.distributions.Normal(batch, spread, validate_args=True).mean.sum()
    output.square().mean().backward()
    optimizer.step()
torch.cuda.synchronize()
