"""Decodes frames into GPU memory."""

from collections.abc import Iterable
from typing import Any

from nostall.zstd import native
from nostall.zstd.calls import Caller
from nostall.zstd.results import Decoded


class Decoder:
    """Settings for decodes, on any GPU and from any thread. <nostall/zstd.h> explains them.

    `route` is "auto", "gpu" or "cpu", and says where inputs in host memory are decoded. Every frame
    may use the trained or raw `dictionary`, or else the `prefix`, which is the old file of a patch.
    Either is any buffer in host memory, and is copied.
    """

    def __init__(
        self,
        *,
        route: str = "auto",
        checksums: bool = True,
        scratch_limit_bytes: int = 0,
        dictionary: Any = None,
        prefix: Any = None,
    ) -> None:
        if route not in native.ROUTES:
            raise ValueError(f"`route` is {route!r}, not 'auto', 'gpu' or 'cpu'")
        options = native.Options(skip_checksums=not checksums, route=native.ROUTES[route])
        if dictionary is not None and prefix is not None:
            raise ValueError("give a `dictionary` or a `prefix`, not both")
        if (given := prefix if dictionary is None else dictionary) is not None:
            options.dictionary = content = bytes(memoryview(given))
            options.dictionary_bytes, options.is_prefix = len(content), prefix is not None
        self._caller = Caller(options, scratch_limit_bytes)

    def decode(
        self,
        buffers: Any,
        *,
        stream: Any = None,
        out: Any = None,
        sizes: Iterable[int] | int | None = None,
        verdict_stream: Any = None,
    ) -> Decoded:
        """As nostall.zstd.decode."""
        return Decoded(self._caller.queue(buffers, stream, out, sizes, None, verdict_stream))


_default = Decoder()


def decode(
    buffers: Any,
    *,
    stream: Any = None,
    out: Any = None,
    sizes: Iterable[int] | int | None = None,
    verdict_stream: Any = None,
) -> Decoded:
    """Queues the decode of each buffer into GPU memory, and returns a view for each.

    `buffers` are bytes, or NumPy, CuPy or PyTorch arrays. `stream` is by default the current one of
    CuPy or PyTorch. `out` has a buffer on the GPU for each, and `sizes` the exact decoded sizes.
    The call waits only if an input is on the GPU and neither of those is given.

    With a `verdict_stream`, large frames' checksums are verified there after the decode. The views
    may be read before that, but not changed until the result is done.
    """
    return _default.decode(
        buffers, stream=stream, out=out, sizes=sizes, verdict_stream=verdict_stream
    )
