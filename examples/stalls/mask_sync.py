"""Scores text with a language model, leaving out the padding with a boolean mask.

The size of `losses[mask]` depends on the mask's values, so PyTorch waits for the GPU, and the next
page is tokenised only afterwards. `torch.where` keeps the shape and does not wait.
"""

import zlib

import torch
from timing import FIXED, measure_torch
from torch import nn

STEPS = 90
TOKENS = 8192
WORDS = 4096
VOCABULARY = 100_352
PADDING = 0

torch.manual_seed(0)
with torch.device("cuda"):
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, 256),
        nn.Linear(256, 256),
        nn.GELU(),
        nn.Linear(256, VOCABULARY),
    ).bfloat16()
text = " ".join(f"Word{index * index % 9973}," for index in range(WORDS))
pages = torch.full((STEPS, TOKENS + 1), PADDING, dtype=torch.int64).pin_memory()


def tokenise(page: str) -> list[int]:
    words = [word.strip(",.").lower() for word in page.split()]
    return [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in words]


@torch.no_grad()
def score(steps: int) -> float:
    total = torch.zeros((), dtype=torch.float64, device="cuda")
    for step in range(steps):
        ids = tokenise(text[step * 50 :])
        pages.numpy()[step, : len(ids)] = ids
        tokens = pages[step].to("cuda", non_blocking=True)
        inputs, targets = tokens[:-1], tokens[1:]
        logits = model(inputs).float()
        losses = nn.functional.cross_entropy(logits, targets, reduction="none").double()
        mask = targets != PADDING
        kept = torch.where(mask, losses, 0) if FIXED else losses[mask]  # CULPRIT mask_sync
        total += kept.sum()
    return total.item()


measure_torch(score, STEPS)
