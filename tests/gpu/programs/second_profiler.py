"""Runs 100 kernels before, inside and after a `torch.profiler` block, and prints how many ran.

With `first` there are none before, so the block is what starts CUDA.
"""

import json
import sys

import torch
from torch.profiler import ProfilerActivity, profile

KERNELS = 100


def add(counter):
    for _ in range(KERNELS):
        counter.add_(1)
    torch.cuda.synchronize()


def main():
    # A copy, since `torch.zeros` on the GPU would be a kernel that does not count itself.
    counter = torch.zeros(1)
    if sys.argv[1] != "first":
        counter = counter.cuda()
        add(counter)
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]):
        counter = counter.cuda()
        add(counter)
    add(counter)
    print(json.dumps({"finished": int(counter.item())}))


if __name__ == "__main__":
    main()
