"""Checks the arguments of a decode or an encode, and queues it."""

import ctypes
import operator
from array import array
from collections.abc import Iterable
from typing import Any

from nostall import library
from nostall.zstd import jobs, native
from nostall.zstd.buffers import (
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    Span,
    current_streams,
    is_buffer,
    span_of,
    stream_handle,
)

_SPECIAL_STREAMS = (LEGACY_STREAM, PER_THREAD_STREAM)


def _spans_of(buffers: Any, name: str, is_one: bool) -> list[Span]:
    if is_one:
        return [span_of(buffers, f"`{name}`")]
    return [span_of(buffer, f"`{name}[{index}]`") for index, buffer in enumerate(buffers)]


def _check_outputs(inputs: list[Span], outputs: list[Span], sizes: list[int] | None) -> None:
    if len(outputs) != len(inputs):
        raise ValueError(f"`out` has {len(outputs)} buffers for {len(inputs)} inputs")
    for index, span in enumerate(outputs):
        if not span.is_on_gpu or span.is_read_only:
            raise ValueError(f"`out[{index}]` is not writable memory on a GPU")
        if sizes and sizes[index] > span.size_bytes:
            raise ValueError(f"`out[{index}]` has {span.size_bytes} bytes, not {sizes[index]}")
    edges = [(span, True) for span in outputs] + [(s, False) for s in inputs if s.is_on_gpu]
    written_until = used_until = 0
    for span, is_written in sorted(edges, key=lambda edge: edge[0].address):
        if span.size_bytes and span.address < (used_until if is_written else written_until):
            raise ValueError("the buffers of `out` overlap each other or an input")
        used_until = max(used_until, span.address + span.size_bytes)
        written_until = used_until if is_written and span.size_bytes else written_until


def _checked_sizes(sizes: Iterable[int] | int, count: int) -> list[int]:
    given = sizes if isinstance(sizes, Iterable) else [sizes] * count
    checked = [operator.index(size) for size in given]
    if len(checked) != count:
        raise ValueError(f"`sizes` has {len(checked)} sizes for {count} inputs")
    if not all(0 <= size < 1 << 63 for size in checked):
        raise ValueError("`sizes` has a size that is negative, or beyond any memory")
    return checked


def _choose_place(stream: Any, on_gpu: list[Span]) -> tuple[Any, int, int]:
    """The stream, its handle and its GPU."""
    named = {span.gpu for span in on_gpu if span.gpu is not None}
    handle = LEGACY_STREAM if stream is None else stream_handle(stream)
    gpu = min(named) if named and handle in _SPECIAL_STREAMS else native.gpu_of(handle)
    if stream is None:
        chosen = (each for each in current_streams(gpu) if stream_handle(each) != LEGACY_STREAM)
        stream = next(chosen, LEGACY_STREAM)
    if others := named - {gpu}:
        raise ValueError(f"a buffer is on GPU {min(others)}, and the stream on GPU {gpu}")
    return stream, stream_handle(stream), gpu


class Caller:
    """Keeps a decoder of the library for each GPU, which serves encodes too."""

    def __init__(self, options: native.Options, scratch_limit_bytes: int) -> None:
        if not 0 <= scratch_limit_bytes < 1 << 63:
            raise ValueError(f"`scratch_limit_bytes` is {scratch_limit_bytes}, which is no size")
        options.scratch_limit_bytes = scratch_limit_bytes
        self._options = options
        self._handles: dict[int, native.Handle] = {}

    def queue(
        self,
        buffers: Any,
        stream: Any,
        out: Any,
        sizes: Iterable[int] | int | None = None,
        encoding: native.Encoding | None = None,
        verdict_stream: Any = None,
    ) -> jobs.Job:
        """It decodes, unless it is given an encoding."""
        inputs = _spans_of(buffers, "buffers", is_buffer(buffers))
        exact = None if sizes is None else _checked_sizes(sizes, len(inputs))
        is_one_output = is_buffer(out) or (len(inputs) == 1 and hasattr(out, "ndim"))
        outputs = [] if out is None else _spans_of(out, "out", is_one_output)
        if out is not None:
            _check_outputs(inputs, outputs, exact)
        on_gpu = [span for span in inputs if span.is_on_gpu]
        stream, handle, gpu = _choose_place(stream, on_gpu + outputs)
        if gpu not in self._handles:
            self._handles[gpu] = native.Handle(gpu, self._options)
        decoder = self._handles[gpu]
        jobs.reap()
        for earlier in {span.stream for span in on_gpu + outputs} - {None, handle}:
            native.functions().follow(decoder, handle, earlier)

        order = sorted(range(len(inputs)), key=lambda i: inputs[i].is_on_gpu)
        job = jobs.Job(gpu, handle, order, jobs.EncodeError if encoding else jobs.DecodeError)
        job.until_end, job.output_owners = (on_gpu, stream, verdict_stream), outputs
        job.verdict_stream = None if verdict_stream is None else stream_handle(verdict_stream)
        _start(decoder, job, inputs, outputs, exact, encoding)
        return job


def _start(
    decoder: native.Handle,
    job: jobs.Job,
    inputs: list[Span],
    outputs: list[Span],
    sizes: list[int] | None,
    encoding: native.Encoding | None,
) -> None:
    def column(values: list[int] | None) -> "array[int]":
        return array("Q", [values[index] for index in job.order] if values else [0] * len(inputs))

    addresses = column([span.address for span in inputs])
    input_bytes = column([span.size_bytes for span in inputs])
    capacities = column([span.size_bytes for span in outputs])
    job.outputs = column([span.address for span in outputs])
    job.expected_bytes = column(sizes)
    request = native.Request(
        len(inputs),
        sum(not span.is_on_gpu for span in inputs),
        *map(jobs.address_of, (addresses, input_bytes)),
        bool(outputs),
        sizes is not None,
        *map(jobs.address_of, (job.outputs, capacities, job.expected_bytes)),
        encoding is not None,
        *encoding or (),
        verdict_stream=job.verdict_stream,
    )
    arguments = decoder, ctypes.byref(request), job.stream, ctypes.byref(job.handle)
    try:
        job.functions.start(*arguments)
    except library.LibraryError as error:
        if error.status != library.OUT_OF_MEMORY:
            raise
        # Results that were dropped hold their memory until they have ended.
        jobs.reap(waits=True)
        job.functions.start(*arguments)
    finally:
        # An interrupt during the call is raised after it, when the work is queued.
        if job.handle:
            job.watch()
