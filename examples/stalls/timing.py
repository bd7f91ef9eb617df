"""Times the Python programs of this folder, which all run as `python PROGRAM.py [NAME] [fixed]`.

Each has one stall, on the lines marked CULPRIT, and `fixed` removes it. The timed part is the NVTX
range "measured". Both forms print the same checksum.
"""

import sys
import time
from collections.abc import Callable

FIXED = "fixed" in sys.argv[1:]
WARM_UP_STEPS = 3

# Does that many steps, and returns a checksum of their results.
Steps = Callable[[int], float]


def measure(
    run: Steps,
    steps: int,
    push: Callable[[str], object],
    pop: Callable[[], object],
    synchronize: Callable[[], object],
) -> None:
    run(WARM_UP_STEPS)
    synchronize()
    push("measured")
    start = time.perf_counter()
    checksum = run(steps)
    synchronize()
    seconds = time.perf_counter() - start
    pop()
    print(f"seconds={seconds:.4f} checksum={checksum:.6g}")


def measure_torch(run: Steps, steps: int) -> None:
    from torch import cuda

    measure(run, steps, cuda.nvtx.range_push, cuda.nvtx.range_pop, cuda.synchronize)


def measure_cupy(run: Steps, steps: int) -> None:
    from cupy import cuda

    measure(run, steps, cuda.nvtx.RangePush, cuda.nvtx.RangePop, cuda.runtime.deviceSynchronize)
