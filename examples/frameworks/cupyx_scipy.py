"""Finds the edges in 64 MiB images with cupyx.scipy.ndimage, and brings each result to the host.

The driver fills a NumPy array piece by piece through a buffer of its own, which takes longer than
the filter, and the host waits. A pinned array is filled directly.
"""

import cupy as cp
import cupyx
import numpy as np
from cupyx.scipy import ndimage
from timing import FIXED, measure_cupy

STEPS = 100
CAMERAS = 3
SHAPE = (CAMERAS, 4096, 4096)

images = cp.asarray(np.random.default_rng(0).random(SHAPE, dtype=np.float32))
latest = (cupyx.empty_pinned if FIXED else np.empty)(SHAPE, dtype=np.float32)


def find_edges(steps: int) -> float:
    for step in range(steps):
        camera = step % CAMERAS
        edges = ndimage.gaussian_gradient_magnitude(images[camera], sigma=1.5)
        edges.get(out=latest[camera], blocking=not FIXED)  # CULPRIT cupyx_scipy
    cp.cuda.get_current_stream().synchronize()
    return float(latest[:, ::128, ::128].sum())


measure_cupy(find_edges, STEPS)
