"""A Zstd codec for zarr-python's own pipelines, when their buffers are on the GPU."""

import asyncio
from collections.abc import Iterable
from typing import Any

from zarr import codecs
from zarr.core.buffer import gpu

from nostall import zstd
from nostall.zarr import counts, lanes


def _decode_on_gpu(inputs: list[Any]) -> list[Any]:
    with inputs[0].device:
        return [lanes.import_cupy().from_dlpack(view) for view in zstd.decode(inputs).check()]


class ZstdCodec(codecs.ZstdCodec):
    """Decodes each batch in one call. It encodes with libzstd, as zarr-python's own does."""

    def __eq__(self, other: object) -> bool:
        """An array's metadata equals that of the same array opened without nostall."""
        return isinstance(other, codecs.ZstdCodec) and self.to_dict() == other.to_dict()

    __hash__ = codecs.ZstdCodec.__hash__

    async def decode(self, chunks_and_specs: Iterable[tuple[Any, Any]]) -> Iterable[Any]:
        batch = list(chunks_and_specs)
        present = [chunk for chunk, _ in batch if chunk is not None]
        if not present or not all(isinstance(chunk, gpu.Buffer) for chunk in present):
            return list(await super().decode(batch))
        inputs = [chunk.as_array_like() for chunk in present]
        decoded = iter(await asyncio.to_thread(_decode_on_gpu, inputs))
        counts.add(gpu=len(present))
        return [
            None if chunk is None else spec.prototype.buffer.from_array_like(next(decoded))
            for chunk, spec in batch
        ]
