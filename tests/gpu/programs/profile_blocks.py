"""Records three blocks of a running PyTorch process, each with a different stall, and prints JSON.

A launch-bound loop, timed before, between and after them, shows what recording leaves behind.
With a folder as its argument, it saves the profiles there.
"""

import json
import sys
import time
from pathlib import Path

import nostall
import torch

STEPS = 30
LAUNCHES = 3000

torch.manual_seed(0)
square = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
counter = torch.zeros(16, device="cuda")
pageable = torch.ones(64 << 20, dtype=torch.uint8)


def prepare():
    """The host's own work, of the same length on any machine."""
    end = time.perf_counter() + 0.003
    while time.perf_counter() < end:
        pass


def read_each_step(steps):
    for _ in range(steps):
        prepare()
        largest = (square @ square @ square @ square).max()
        largest.item()  # [host_sync]


def empty_cache_each_step(steps):
    for _ in range(steps):
        prepare()
        scratch = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
        product = square @ square @ square @ square
        del scratch, product
        torch.cuda.empty_cache()  # [allocator]


def upload_each_step(steps):
    for _ in range(steps):
        batch = pageable.to("cuda", non_blocking=True)  # [pageable_copy]
        batch.max()
        square @ square


STALLS = {
    "host_sync": read_each_step,
    "allocator": empty_cache_each_step,
    "pageable_copy": upload_each_step,
}


def launch_us():
    """The time of one tiny operation: the best of five loops."""
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            counter.add_(1)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return round(min(times) / LAUNCHES * 1e6, 3)


def marked_line(kind):
    lines = Path(__file__).read_text().splitlines()
    (number,) = (at for at, line in enumerate(lines, 1) if line.endswith(f"# [{kind}]"))
    return number


def record(kind, stall):
    outcome = {"expected": {"kind": kind, "line": marked_line(kind)}, "found": None}
    start = time.perf_counter()
    with nostall.profile(show=False) as block:
        entered = time.perf_counter()
        with torch.cuda.nvtx.range(kind):
            stall(STEPS)
        leaving = time.perf_counter()
    outcome["enter_seconds"] = round(entered - start, 3)
    outcome["exit_seconds"] = round(time.perf_counter() - leaving, 3)
    print(block, file=sys.stderr)
    if not block.recorded:
        return outcome
    for folder in sys.argv[1:]:
        block.save(Path(folder, f"block_{kind}.nostall"))
    outcome["complete"] = block.report["complete"]
    outcome["kernels"] = sum(device["kernels"] for device in block.report["devices"])
    for top in block.findings[:1]:
        line = top["sites"][0]["line"] if top["sites"] else None
        outcome["found"] = {"kind": top["kind"], "line": line}
        outcome["range"] = top["range"]
    return outcome


def kernels_seen_by_torch_profiler():
    """CUPTI serves one profiler at a time, so this is 0 if the recorder has not let go of it."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(10):
            counter.add_(1)
        torch.cuda.synchronize()
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profiler.events())


def main():
    for stall in STALLS.values():
        stall(2)
    result = {"blocks": [], "unrecorded_launch_us": [launch_us()]}
    for kind, stall in STALLS.items():
        stall(1)
        result["blocks"].append(record(kind, stall))
        result["unrecorded_launch_us"].append(launch_us())
    # Shown first as well, so that a crash inside another profiler does not take it along.
    print(json.dumps(result), file=sys.stderr, flush=True)
    result["torch_profiler_kernels"] = kernels_seen_by_torch_profiler()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
