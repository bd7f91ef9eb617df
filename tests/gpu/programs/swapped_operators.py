"""CuPy on RMM's plain allocator, through operators alone, which have no Python frame of CuPy's."""

import cupy
from rmm.allocators.cupy import rmm_cupy_allocator

cupy.cuda.set_allocator(rmm_cupy_allocator)
start = cupy.ones((2000, 2000))
field = start + 0
total = field.sum()
for _ in range(200):
    centred = field - field.mean(0)
    squares = centred * centred
    total += squares.sum()
print("total:", float(total))
