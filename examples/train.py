"""Trains a ResNet on made-up images. The README shows what nostall finds in it."""

import time

import torch
from torchvision.models import resnet50

BATCH, STEPS = 256, 100

images = torch.randint(256, (4096, 128, 128, 3), dtype=torch.uint8)
labels = torch.randint(1000, (4096,), device="cuda")
model = resnet50().to("cuda", memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)


def train(steps: int) -> float:
    total = 0.0
    for _ in range(steps):
        picked = torch.randint(len(images), (BATCH,)).pin_memory()
        batch = images[picked].flip(2).pin_memory().cuda(non_blocking=True)
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(batch.permute(0, 3, 1, 2) / 255)
            loss = torch.nn.functional.cross_entropy(scores, labels[picked.cuda(non_blocking=True)])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return float(total) / steps


train(3)
started = time.perf_counter()
print(f"mean loss {train(STEPS):.2f} after {time.perf_counter() - started:.2f} s")
