"""The prototypes of <nostall/zstd.h> and src/bindings. Nothing is loaded before the first call."""

import ctypes
import functools
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from typing import NamedTuple

from nostall import library

SIZE_UNKNOWN = (1 << 64) - 1
ROUTES = {"auto": 0, "gpu": 1, "cpu": 2}
LEVELS = {"default": 0, "strong": 1, "entropy": 2}

_PYTHON_FUNCTIONS = (
    "PyCapsule_New",
    "PyCapsule_IsValid",
    "PyCapsule_GetPointer",
    "Py_AddPendingCall",
    "Py_IncRef",
    "Py_DecRef",
    "PyErr_NoMemory",
)


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_bytes", c_size_t),
        ("scratch_limit_bytes", c_size_t),
        ("scratch", c_void_p),
        ("skip_checksums", c_bool),
        ("route", c_int),
        ("cpu_threads", c_int),
        ("staging", c_void_p),
        ("dictionary", c_char_p),
        ("dictionary_bytes", c_size_t),
        ("is_prefix", c_bool),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("count", c_size_t),
        ("host_count", c_size_t),
        ("inputs", c_void_p),
        ("input_bytes", c_void_p),
        ("has_outputs", c_bool),
        ("has_sizes", c_bool),
        ("outputs", c_void_p),
        ("capacity_bytes", c_void_p),
        ("expected_bytes", c_void_p),
        ("encodes", c_bool),
        ("adds_checksums", c_bool),
        ("level", c_int),
        ("verdict_stream", c_void_p),
    )


class Encoding(NamedTuple):
    """As in the requests of src/bindings and src/chunks."""

    adds_checksums: bool
    level: int


class Functions:
    def __init__(self) -> None:
        checked, function, handle = library.checked, library.function, c_void_p
        self.destroy = function("nostall_zstd_destroy", None, handle)
        self.encode_bound = function("nostall_zstd_encode_bound", c_size_t, c_size_t, keep_gil=True)
        self.status_text = function("nostall_zstd_status_text", c_char_p, c_int, keep_gil=True)

        name = "nostall_private_job_{}".format
        self.create = checked(name("create"), c_int, c_void_p, c_void_p)
        self.gpu = checked(name("gpu"), c_void_p, c_void_p)
        self.start = checked(name("start"), handle, c_void_p, c_void_p, c_void_p)
        self.follow = checked(name("follow"), handle, c_void_p, c_void_p)
        self.precede = checked(name("precede"), handle, c_void_p)
        self.poll = checked(name("poll"), handle, c_bool, c_void_p)
        self.collect = function(name("collect"), None, handle, c_void_p, c_void_p)
        self.free = function(name("free"), None, handle, c_bool)

        name = "nostall_private_dlpack_{}".format
        self.connect = function(name("connect"), None, c_void_p, keep_gil=True)
        self.lend = function(
            name("lend"), py_object, py_object, c_void_p, c_int64, c_int, keep_gil=True
        )
        self.release = function(name("release"), None, keep_gil=True)
        addresses = [ctypes.cast(ctypes.pythonapi[each], c_void_p) for each in _PYTHON_FUNCTIONS]
        self.connect((c_void_p * len(addresses))(*addresses))


functions = functools.cache(Functions)


def gpu_of(stream: int) -> int:
    """For the special streams that is the current GPU. Raises LibraryError if there is none."""
    gpu = c_int()
    functions().gpu(stream, ctypes.byref(gpu))
    return gpu.value


class Handle(c_void_p):
    """A nostall_zstd_decoder, which is destroyed with this."""

    def __init__(self, gpu: int, options: Options) -> None:
        super().__init__()
        self._destroy = functions().destroy
        options.struct_bytes = ctypes.sizeof(options)
        functions().create(gpu, ctypes.byref(options), ctypes.byref(self))

    def __del__(self) -> None:
        if self.value:
            self._destroy(self.value)
