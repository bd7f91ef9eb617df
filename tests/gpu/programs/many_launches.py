"""Holds 512 MiB for a moment, then launches tiny kernels for some seconds and prints how many."""

import sys
import time

import cupy as cp

counter = cp.zeros(1)
counter += 1
cp.cuda.nvtx.RangePush("spike")
cp.cuda.runtime.free(cp.cuda.runtime.malloc(512 << 20))
cp.cuda.nvtx.RangePop()

end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    counter += 1
print(int(counter[0]))
