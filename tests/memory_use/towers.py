"""`towers.py WIDTH` trains two towers whose model pairs their batches of 1,024, on the CPU."""

import sys

import torch
from torch import nn

BATCH, WIDTH = 1024, int(sys.argv[1])


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = (
            nn.Sequential(nn.Linear(300, WIDTH), nn.GELU(), nn.Linear(WIDTH, 256)) for _ in range(2)
        )

    def forward(self, left, right):
        scores = self.left(left) @ self.right(right).T
        return nn.functional.cross_entropy(scores, torch.arange(BATCH))


model = Towers()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(3):
    model(torch.randn(BATCH, 300), torch.randn(BATCH, 300)).backward()
    optimizer.step()
    optimizer.zero_grad()
