"""Trains on spectrograms that the DataLoader computes in the training process itself.

A batch takes the host longer than a step takes the GPU. Worker processes prepare them meanwhile.
"""

import functools
import itertools

import numpy as np
import torch
from timing import FIXED, measure_torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

STEPS = 30
BATCH = 32
FRAMES = 256
WINDOW = 1024
BANDS = 32
WIDTH = 4096


class Clips(Dataset):
    def __init__(self) -> None:
        self.audio = np.random.default_rng(0).standard_normal(FRAMES * WINDOW + len(self))

    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        frames = self.audio[index : index + FRAMES * WINDOW].reshape(FRAMES, WINDOW)
        spectrum = np.abs(np.fft.rfft(frames)[:, :BANDS])  # CULPRIT slow_loader
        return torch.from_numpy(np.log1p(spectrum)).bfloat16()


torch.manual_seed(0)
torch.set_num_threads(1)
with torch.device("cuda"):
    layers = [nn.Linear(BANDS, WIDTH)]
    for _ in range(5):
        layers += [nn.ReLU(), nn.Linear(WIDTH, WIDTH)]
    autoencoder = nn.Sequential(*layers, nn.Linear(WIDTH, BANDS)).bfloat16()
optimizer = torch.optim.SGD(autoencoder.parameters(), lr=1e-3)
workers = {"num_workers": 6, "persistent_workers": True, "multiprocessing_context": "fork"}
clip_loader = DataLoader(Clips(), BATCH, pin_memory=True, **(workers if FIXED else {}))


def train(loader: DataLoader, steps: int) -> float:
    total = torch.zeros((), device="cuda")
    for batch in itertools.islice(loader, steps):  # CULPRIT slow_loader
        clips = batch.to("cuda", non_blocking=True)
        loss = nn.functional.mse_loss(autoencoder(clips), clips)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
    return total.item()


measure_torch(functools.partial(train, clip_loader), STEPS)
# PyTorch waits five seconds for each persistent worker that is still there at exit.
del clip_loader
