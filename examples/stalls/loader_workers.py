"""Trains on patches that a DataLoader's worker processes fetch.

few_workers: two deliver less often than the loop could take a batch. It also uploads from pageable
memory and reads each loss, but only more workers make it faster.
unpinned_batches: the workers keep up, and the loop receives, uploads and unmaps each batch itself.
short_epochs: the workers are stopped and started again for each epoch, unless they are persistent.
"""

import functools
import sys
import time

import torch
from timing import FIXED, measure_torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CASE = sys.argv[1]
OPTIONS = {
    "few_workers": {"num_workers": 10 if FIXED else 2},
    "unpinned_batches": {"pin_memory": FIXED},
    "short_epochs": {"pin_memory": True, "persistent_workers": FIXED},
}[CASE]
STEPS = 60
EPOCH_STEPS = 10 if CASE == "short_epochs" else STEPS
PIXELS = 768 if CASE == "unpinned_batches" else 96
PATCHES = 256
BATCH = 64
WIDTH = 4096


class Pictures(Dataset):
    def __len__(self) -> int:
        return EPOCH_STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        if CASE == "few_workers":
            time.sleep(0.0005)  # Stands for a read from network storage.
        return torch.full((PATCHES, PIXELS), index % 7 / 7, dtype=torch.bfloat16)


torch.manual_seed(0)
with torch.device("cuda"):
    layers = [nn.Linear(PIXELS, WIDTH)]
    for _ in range(3):
        layers += [nn.ReLU(), nn.Linear(WIDTH, WIDTH)]
    autoencoder = nn.Sequential(*layers, nn.Linear(WIDTH, PIXELS)).bfloat16()
optimizer = torch.optim.SGD(autoencoder.parameters(), lr=1e-3)
usual = {"num_workers": 6, "persistent_workers": True, "multiprocessing_context": "fork"}
new_loader = functools.partial(DataLoader, Pictures(), BATCH, **usual | OPTIONS)
warm_loader = new_loader()


def train(loader: DataLoader, steps: int) -> float:
    # Persistent workers too have to be started once.
    if CASE == "short_epochs":
        loader = new_loader()
    total = 0.0
    for _ in range(max(steps // EPOCH_STEPS, 1)):
        for batch in loader:  # CULPRIT loader_workers
            patches = batch.to("cuda", non_blocking=loader.pin_memory)  # CULPRIT unpinned_batches
            loss = nn.functional.mse_loss(autoencoder(patches), patches)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach() if CASE == "short_epochs" else loss.item()
    return float(total)


measure_torch(functools.partial(train, warm_loader), STEPS)
# PyTorch waits five seconds for each persistent worker that is still there at exit.
del warm_loader
