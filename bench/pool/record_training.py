"""Logs every tensor of a training run on the GPU, in RMM's CSV layout, for run.py to replay."""

import argparse
import random
from pathlib import Path

import torch
from torch import nn

WIDTH = 768
LAYERS = 12
BATCH = 16
VOCABULARY = 32000
STEPS = 12


def train(lengths: list[int]) -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        blocks = [
            nn.TransformerEncoderLayer(WIDTH, WIDTH // 64, 4 * WIDTH, batch_first=True)
            for _ in range(LAYERS)
        ]
        model = nn.Sequential(
            nn.Embedding(VOCABULARY, WIDTH), *blocks, nn.Linear(WIDTH, VOCABULARY)
        ).bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    for length in lengths:
        tokens = torch.randint(VOCABULARY, (BATCH, length), device="cuda")
        nn.functional.cross_entropy(
            model(tokens).flatten(0, 1).float(), tokens.flatten()
        ).backward()
        optimizer.step()
        optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--varied", action="store_true", help="a new sequence length each step")
    options = parser.parse_args()

    draw = random.Random(0)
    torch.cuda.memory._record_memory_history(context=None, max_entries=10**7)
    train([draw.randrange(256, 1024) if options.varied else 1024 for _ in range(STEPS)])
    actions = {"alloc": "allocate", "free_completed": "free"}
    with options.log.open("w") as log:
        log.write("Thread,Time,Action,Pointer,Size,Stream\n")
        for event in torch.cuda.memory._snapshot()["device_traces"][0]:
            if action := actions.get(event["action"]):
                place = f"{event['addr']:#x},{event['size']},{event['stream']:#x}"
                log.write(f"0,00:00:00.000000,{action},{place}\n")


if __name__ == "__main__":
    main()
