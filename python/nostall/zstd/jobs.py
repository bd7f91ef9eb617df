"""Keeps each job's buffers alive until the GPU is done, and sees that no failure is lost."""

import atexit
import contextlib
import ctypes
import os
import sys
import threading
import warnings
from array import array
from typing import ClassVar

from nostall.errors import NostallError, warn
from nostall.library import LibraryError
from nostall.zstd import native

# In the order of their calls, by stream.
_running: dict[int, dict["Job", None]] = {}
_unchecked: dict["Job", None] = {}  # failed, with a result that may yet be checked
_reaping = threading.Lock()


class _BatchError(NostallError):
    """`failures` has the cause for the index of each input that failed."""

    _noun: ClassVar[str]
    _verb: ClassVar[str]

    def __init__(self, failures: dict[int, str]) -> None:
        super().__init__(failures)
        self.failures = failures

    def __str__(self) -> str:
        index, cause = next(iter(self.failures.items()))
        others = f"; {len(self.failures) - 1} more failed" if len(self.failures) > 1 else ""
        return f"{self._noun} {index} could not be {self._verb}d: {cause}{others}"


class DecodeError(_BatchError):
    _noun, _verb = "frame", "decode"


class EncodeError(_BatchError):
    _noun, _verb = "input", "encode"


def address_of(values: "array[int]") -> int:
    return values.buffer_info()[0]


class Job:
    """Its arrays are in the library's order; `order` has the caller's index for each entry."""

    def __init__(self, gpu: int, stream: int, order: list[int], error: type[_BatchError]) -> None:
        self.handle = ctypes.c_void_p()
        self.functions = native.functions()
        self.gpu, self.stream, self.order, self.error = gpu, stream, order, error
        self.outputs, self.expected_bytes = array("Q"), array("Q")
        self.written_bytes = array("Q", bytes(8 * len(order)))
        self.verdict_stream: int | None = None
        self.until_end: object = None  # the inputs on the GPU, and the streams
        self.output_owners: object = None
        self.failures: dict[int, str] = {}
        self.has_ended = self.was_lent = self.is_abandoned = False
        self.ending = threading.RLock()
        caller = sys._getframe()
        while caller.f_back and caller.f_globals.get("__package__") == __package__:
            caller = caller.f_back
        self.place = caller.f_code.co_filename, caller.f_lineno

    def __del__(self) -> None:
        if self.handle and self.has_ended:
            self.functions.free(self.handle, self.was_lent)

    def watch(self) -> None:
        with _reaping:
            _running.setdefault(self.stream, {})[self] = None

    def poll(self, waits: bool = False) -> bool:
        """Says whether the job has ended."""
        if not self.has_ended:
            has_ended = ctypes.c_bool()
            self.functions.poll(self.handle, waits, ctypes.byref(has_ended))
            if has_ended:
                self._end()
        return self.has_ended

    def _end(self) -> None:
        with self.ending:
            if self.has_ended:
                return
            statuses = array("i", bytes(4 * len(self.order)))
            self.functions.collect(
                self.handle, address_of(self.written_bytes), address_of(statuses)
            )
            if any(statuses) or self.written_bytes != self.expected_bytes:
                causes = {self.order[at]: self._cause(at, s) for at, s in enumerate(statuses)}
                self.failures = {index: cause for index, cause in sorted(causes.items()) if cause}
            if self.failures:
                _unchecked[self] = None
            self.has_ended, self.until_end = True, None
        if self.is_abandoned:
            self.report()

    def _cause(self, at: int, status: int) -> str:
        if status:
            return str(self.functions.status_text(status).decode())
        if self.expected_bytes[at] in (native.SIZE_UNKNOWN, self.written_bytes[at]):
            return ""
        return f"it has {self.written_bytes[at]} bytes, not {self.expected_bytes[at]}"

    def check(self) -> None:
        self.poll(waits=True)
        _unchecked.pop(self, None)
        if self.failures:
            raise self.error(self.failures)

    def abandon(self) -> None:
        """Nobody can check it any more."""
        self.is_abandoned = True
        if self.failures:
            self.report()

    def report(self) -> None:
        if _unchecked.pop(self, self) is self:
            return
        message = (
            f"nostall.zstd: nobody checked this {self.error._verb}, and {self.error(self.failures)}"
        )
        try:
            # With no registry, a repeat is shown too.
            warnings.warn_explicit(message, RuntimeWarning, *self.place)
        except RuntimeWarning:
            # Under -W error it would be raised in whichever call happened to notice.
            warn(f"{self.place[0]}:{self.place[1]}: {message.removeprefix('nostall.')}")


def reap(waits: bool = False) -> None:
    """Lets go of the jobs that have ended."""
    native.functions().release()
    with _reaping:
        streams = list(_running.items())
    for stream, jobs in streams:
        while True:
            with _reaping:
                job = next(iter(jobs), None)
                if job is None and _running.get(stream) is jobs:
                    del _running[stream]
            if job is None or not job.poll(waits):
                break
            with _reaping:
                jobs.pop(job, None)


@atexit.register
def _report_at_exit() -> None:
    if not native.functions.cache_info().currsize:
        return
    # A fault of the whole GPU is for the program to hear of, from its own calls.
    with contextlib.suppress(LibraryError):
        reap(waits=True)
    for job in list(_unchecked):
        job.report()
    native.functions().connect(None)


def _forget_in_child() -> None:
    global _reaping
    _reaping = threading.Lock()
    _running.clear()
    _unchecked.clear()


os.register_at_fork(after_in_child=_forget_in_child)
