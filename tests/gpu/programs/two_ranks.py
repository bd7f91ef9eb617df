"""One rank of a torchrun job, in which rank 1 computes for longer than rank 0.

NCCL refuses two ranks on one GPU. With fewer GPUs than ranks the sum goes through Gloo instead,
which runs no collective on the GPU.
"""

import os

import torch
import torch.distributed as dist

STEPS = 20
CYCLES = 4_000_000


def main():
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    gpus = torch.cuda.device_count()
    torch.cuda.set_device(rank % gpus)
    backend = "nccl" if gpus >= ranks else "gloo"
    dist.init_process_group(backend)
    gradient = torch.zeros(1 << 18, device="cuda")
    dist.all_reduce(gradient)
    torch.cuda.synchronize()
    with torch.cuda.nvtx.range("steps"):
        for _ in range(STEPS):
            torch.cuda._sleep(CYCLES * (1 + 2 * rank))
            dist.all_reduce(gradient.fill_(1))
            torch.cuda.synchronize()
    print(f"backend={backend} sum={gradient[0].item():.0f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
