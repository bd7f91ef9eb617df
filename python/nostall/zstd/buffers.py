"""Finds the memory of other libraries' buffers, and the handles of their streams."""

import ctypes
import math
import sys
from ctypes import c_int, c_ssize_t, c_void_p
from typing import Any, NamedTuple

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
DLPACK_CUDA = 2


class Span(NamedTuple):
    address: int
    size_bytes: int
    owner: object  # what keeps the memory alive
    is_on_gpu: bool = False
    gpu: int | None = None  # if the buffer says
    stream: int | None = None  # where work on it may be queued
    is_read_only: bool = False


class _PyBuffer(ctypes.Structure):
    _fields_ = (("buf", c_void_p), ("obj", c_void_p), ("len", c_ssize_t), ("rest", c_void_p * 8))


_get_buffer = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_void_p, c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


def _scattered(name: str) -> ValueError:
    return ValueError(f"{name} is not contiguous in C order; pass a contiguous copy")


def _host_span(buffer: Any, name: str) -> Span:
    try:
        view = memoryview(buffer)
    except TypeError:
        kind = type(buffer).__name__
        raise TypeError(f"{name} is of type {kind}, not bytes or an array") from None
    if not view.c_contiguous:
        raise _scattered(name)
    found = _PyBuffer()
    _get_buffer(view, ctypes.byref(found), 0)
    address = found.buf or 0
    _release_buffer(ctypes.byref(found))
    return Span(address, view.nbytes, view)


def _tensor_span(torch: Any, tensor: Any, name: str) -> Span:
    if tensor.device.type not in ("cpu", "cuda"):
        raise TypeError(f"{name} is on the device {tensor.device}; move it to the CPU or a GPU")
    if not tensor.is_contiguous():
        raise _scattered(name)
    span = Span(tensor.data_ptr(), tensor.numel() * tensor.element_size(), tensor)
    if not tensor.is_cuda:
        return span
    stream = torch.cuda.current_stream(tensor.device).cuda_stream or LEGACY_STREAM
    return span._replace(is_on_gpu=True, gpu=tensor.device.index, stream=stream)


def _gpu_span(buffer: Any, interface: dict[str, Any], name: str) -> Span:
    shape, item_bytes = interface["shape"], int(interface["typestr"][2:])
    size_bytes = math.prod(shape) * item_bytes
    if size_bytes and (strides := interface.get("strides")):
        for axis, stride in enumerate(strides):
            if shape[axis] > 1 and stride != math.prod(shape[axis + 1 :]) * item_bytes:
                raise _scattered(name)
    kind, gpu = buffer.__dlpack_device__() if hasattr(buffer, "__dlpack_device__") else (0, 0)
    address, is_read_only = interface["data"]
    gpu = gpu if kind == DLPACK_CUDA else None
    return Span(address or 0, size_bytes, buffer, True, gpu, interface.get("stream"), is_read_only)


def span_of(buffer: Any, name: str) -> Span:
    torch = sys.modules.get("torch")
    if isinstance(buffer, getattr(torch, "Tensor", ())):
        return _tensor_span(torch, buffer, name)
    if interface := getattr(buffer, "__cuda_array_interface__", None):
        return _gpu_span(buffer, interface, name)
    return _host_span(buffer, name)


def is_buffer(candidate: Any) -> bool:
    """Whether it is one buffer, and not a series of them as the rows of an array are."""
    if hasattr(candidate, "ndim") and not isinstance(candidate, memoryview):
        return bool(candidate.ndim == 1 and str(getattr(candidate, "dtype", "")) != "object")
    try:
        memoryview(candidate).release()
    except TypeError:
        return hasattr(candidate, "__cuda_array_interface__")
    return True


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"`stream` is {stream!r}, not a CUDA stream or its handle")
    return handle or LEGACY_STREAM


def current_streams(gpu: int) -> list[Any]:
    """Those of CuPy and PyTorch, as far as the program uses them."""
    streams = []
    if cuda := getattr(sys.modules.get("cupy"), "cuda", None):
        streams.append(cuda.get_current_stream(gpu))
    if (cuda := getattr(sys.modules.get("torch"), "cuda", None)) and cuda.is_initialized():
        streams.append(cuda.current_stream(gpu))
    return streams
