"""A small library over the driver API. Its callers make the calls that stall themselves."""

import ctypes
import time
from ctypes import byref, c_size_t, c_uint32, c_void_p

STEPS = 12
MIB = 1 << 20
# Long beside the delays of a busy machine.
KERNEL_US = 25_000

cuda = ctypes.CDLL("libcuda.so.1")


def make(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle


assert cuda.cuInit(0) == 0
assert cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, 0)) == 0
kernel = make(cuda.cuModuleGetFunction, make(cuda.cuModuleLoadData, b""), b"<b>slow</b>")
streams = [make(cuda.cuStreamCreate, 1) for _ in range(4)]
size = c_size_t(16 * MIB)
on_device = make(cuda.cuMemAlloc_v2, size)
pageable = ctypes.create_string_buffer(size.value)


def launch(stream=streams[0], duration_us=KERNEL_US, blocks=4096):
    """By default the kernel fills the GPU, so that its size is no stall."""
    duration = c_uint32(duration_us)
    arguments = (c_void_p * 1)(ctypes.addressof(duration))
    assert cuda.cuLaunchKernel(kernel, blocks, 1, 1, 256, 1, 1, 0, stream, arguments, None) == 0


def is_idle():
    return all(cuda.cuStreamQuery(stream) == 0 for stream in streams)


def prepare():
    time.sleep(0.01)


def pinned():
    return make(cuda.cuMemAllocHost_v2, c_size_t(MIB))
