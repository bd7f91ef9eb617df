"""Simulates small ensembles of pendulums with CuPy, one ensemble to a call.

Each call is a long kernel of two blocks. All the ensembles in one call take hardly longer.
"""

import cupy as cp
import numpy as np
from timing import FIXED, measure_cupy

ENSEMBLES = 160
PENDULUMS = 256
TIME_STEPS = 150_000

swing = cp.ElementwiseKernel(
    "float32 start, int32 time_steps",
    "float32 end",
    """
    float angle = start, speed = 0;
    for (int step = 0; step < time_steps; step++) {
        speed -= 1e-3f * __sinf(angle);
        angle += 1e-3f * speed;
    }
    end = fabsf(angle);
    """,
    "swing",
)
starts = cp.asarray(np.random.default_rng(0).uniform(-2, 2, ENSEMBLES * PENDULUMS), cp.float32)
ends = cp.zeros_like(starts)


def simulate(ensembles: int) -> float:
    pendulums = ensembles * PENDULUMS
    per_call = pendulums if FIXED else PENDULUMS
    for first in range(0, pendulums, per_call):
        part = slice(first, first + per_call)
        swing(starts[part], np.int32(TIME_STEPS), ends[part])  # CULPRIT one_by_one
    return float(ends.get().sum(dtype=np.float64))


measure_cupy(simulate, ENSEMBLES)
