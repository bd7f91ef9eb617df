"""Gives everything a name that ends with the first argument, then runs out of memory and fails.

The library, which is the second argument, logs to monitor.csv meanwhile.
"""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path

SET_THREAD_NAME = 15
HOST_MEMORY = 4

cuda = ctypes.CDLL("libcuda.so.1")
library = ctypes.CDLL(sys.argv[2])
library.nostall_error_message.restype = c_char_p


class MonitorOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("path", c_char_p), ("file", c_void_p), ("interval", c_int64))


def named(thing):
    return os.fsencode(thing + sys.argv[1])


def make(function, *arguments):
    handle = c_void_p()
    assert not function(byref(handle), *arguments), function.__name__
    return handle


def start_monitor(tally, path):
    monitor = c_void_p()
    options = MonitorOptions(ctypes.sizeof(MonitorOptions), path)
    library.nostall_monitor_start(byref(tally), c_size_t(1), byref(options), byref(monitor))
    return monitor


def call_by_name(function, *arguments):
    """Calls it from a function, a file and a line that have names too."""
    path = Path(named("file").decode(errors="ignore") + ".py").absolute()
    path.write_bytes(named("line") + b"\n")
    caller = eval(compile("lambda f, a: f(*a)", str(path), "eval"))
    name = named("function").decode(errors="replace")
    caller.__code__ = caller.__code__.replace(co_name=name)
    if sys.version_info >= (3, 11):
        caller.__code__ = caller.__code__.replace(co_qualname=name)
    return caller(function, arguments)


def main():
    ctypes.CDLL(None).prctl(SET_THREAD_NAME, named("thread"))
    tally = c_void_p()
    assert library.nostall_tally_create(HOST_MEMORY, named("tally"), byref(tally))
    assert not library.nostall_tally_create(HOST_MEMORY, b"host", byref(tally))
    assert not start_monitor(tally, named("missing/path"))
    Path("complaint").write_bytes(library.nostall_error_message())
    monitor = start_monitor(tally, b"monitor.csv")

    assert not cuda.cuInit(0)
    assert not cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, 0))
    kernel = make(cuda.cuModuleGetFunction, make(cuda.cuModuleLoadData, b""), named("kernel"))
    duration_us = ctypes.c_uint32(100)
    arguments = (c_void_p * 1)(ctypes.addressof(duration_us))
    assert not library.nostall_range_push(named("=range"))
    assert not library.nostall_tally_count(tally, c_size_t(1), c_size_t(0), None, 0)
    assert not call_by_name(cuda.cuMemAlloc_v2, byref(c_void_p()), c_size_t(1 << 20))
    assert not call_by_name(cuda.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    assert not cuda.cuCtxSynchronize()
    assert call_by_name(cuda.cuMemAlloc_v2, byref(c_void_p()), c_size_t(1 << 40))
    assert not library.nostall_monitor_stop(monitor)


if __name__ == "__main__":
    # Reports do not give the main thread's name.
    ThreadPoolExecutor().submit(main).result()
    sys.exit(3)
