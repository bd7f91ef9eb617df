"""`widths.py WIDTH LOSS` trains layers of that width on batches of 2,048, on the CPU."""

import sys

import torch
from torch import nn

BATCH, WIDTH = 2048, int(sys.argv[1])

hidden = [layer for _ in range(2) for layer in (nn.Linear(WIDTH, WIDTH), nn.GELU())]
model = nn.Sequential(nn.Linear(300, WIDTH), nn.GELU(), *hidden, nn.Linear(WIDTH, 128))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(3):
    codes = model(torch.randn(BATCH, 300))
    if sys.argv[2] == "pairs":
        loss = nn.functional.cross_entropy(codes @ codes.T / 0.1, torch.arange(BATCH))
    else:
        loss = codes.square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
