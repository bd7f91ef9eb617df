"""A Python program on the driver API. Like PyTorch, ctypes gives up the GIL for each call."""

import ctypes
import os
import sys
import threading
from ctypes import byref, c_size_t, c_uint32, c_void_p

MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")


def check(result):
    if result:
        raise RuntimeError(f"CUDA error {result}")


def make(function, *arguments):
    handle = c_void_p()
    check(function(byref(handle), *arguments))
    return handle


def use_device():
    check(cuda.cuInit(0))
    check(cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, 0)))


def launch(stream, duration_us):
    kernel = make(cuda.cuModuleGetFunction, make(cuda.cuModuleLoadData, b""), b"slow_kernel")
    duration = c_uint32(duration_us)
    arguments = (c_void_p * 1)(ctypes.addressof(duration))
    check(cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, arguments, None))


def decode(stream):
    staging = make(cuda.cuMemAllocHost_v2, c_size_t(MIB))
    launch(stream, 25_000)
    check(cuda.cuMemFreeHost(staging))  # [free_host]


def free_host():
    use_device()
    streams = [make(cuda.cuStreamCreate, 1) for _ in range(4)]
    for stream in streams * 3:
        decode(stream)


def in_thread():
    thread = threading.Thread(target=free_host)
    thread.start()
    thread.join()


def through_library():
    import gpu_library

    use_device()
    streams = [make(cuda.cuStreamCreate, 1) for _ in range(4)]
    for stream in streams * 3:
        scratch = make(cuda.cuMemAlloc_v2, c_size_t(MIB))
        launch(stream, 25_000)
        gpu_library.drop(cuda, scratch)  # [through_library]


def killed():
    use_device()
    check(cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(3 * MIB)))  # [killed]
    os.kill(os.getpid(), 9)


def fork_workers():
    use_device()
    for _ in range(4):
        make(cuda.cuMemAlloc_v2, c_size_t(MIB))
        launch(None, 1000)
        if not os.fork():
            sys.exit()
        check(os.wait()[1])
    check(cuda.cuCtxSynchronize())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
