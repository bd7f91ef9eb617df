"""Forks DataLoader workers after CUDA has started, and uses the GPU before, between and after."""

import torch
from torch.utils.data import DataLoader, TensorDataset

EPOCHS = 2
SAMPLES = 256
# Each is large enough for PyTorch to ask the driver for exactly this much.
BEFORE_FORK_BYTES = 46 << 20
AFTER_FORK_BYTES = 58 << 20


def main():
    before = torch.ones(BEFORE_FORK_BYTES, dtype=torch.uint8, device="cuda")
    total = torch.zeros((), device="cuda")
    loader = DataLoader(
        TensorDataset(torch.ones(SAMPLES, 1024)),
        batch_size=32,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context="fork",
        timeout=30,
    )
    for _ in range(EPOCHS):
        for (batch,) in loader:
            total += batch.to("cuda", non_blocking=True).mean()
    after = torch.ones(AFTER_FORK_BYTES, dtype=torch.uint8, device="cuda")
    print(f"checksum={(total + before[0] + after[0]).item():.0f}")


if __name__ == "__main__":
    main()
