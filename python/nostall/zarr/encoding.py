"""Whether the GPU can give an array's chunks what their compressor asks for, and how."""

from typing import NamedTuple

from nostall.zarr.layout import BLOSC, ZSTD, Layout, setting_text
from nostall.zstd import native

# Levels of libzstd. On arrays of numbers our default level has about the ratio of the first, and
# our strong one still nine tenths of that of the second.
_USUAL_LEVEL, _HIGHEST_LEVEL = 3, 9

# gather_shuffle's kinds, by their names in format 3 and their numbers in format 2.
_SHUFFLES = {"noshuffle": 0, "shuffle": 1, "bitshuffle": 2, "0": 0, "1": 1, "2": 2}
# Blosc states its sizes in 31 bits, and a small block adds a sixteenth.
_MOST_BLOSC_BYTES, _LEAST_BLOCK_BYTES, _MOST_TYPE_BYTES = 15 << 27, 128, 255
_MOST_BLOCK_BYTES = ((1 << 31) - 1 - 4 * _MOST_TYPE_BYTES) // 3  # that Blosc will read
_ZSTD_BLOCK_BYTES = 128 << 10


class Shuffle(NamedTuple):
    """gather_shuffle, of src/chunks/gather.h."""

    kind: int = 0
    type_bytes: int = 0
    block_bytes: int = 0
    chunk_bytes: int = 0


def _shuffle_of(layout: Layout) -> Shuffle:
    settings, chunk_bytes = layout.settings, layout.chunk_bytes
    type_bytes = int(settings.get("typesize") or layout.dtype.itemsize)
    if type_bytes > min(_MOST_TYPE_BYTES, chunk_bytes):
        type_bytes = 1
    kind = _SHUFFLES.get(setting_text(settings.get("shuffle", 1)), 2 if type_bytes == 1 else 1)
    # Unless told otherwise, each byte of the type gets a block of Zstd, and so a code, of its own.
    block_bytes = int(settings.get("blocksize") or _ZSTD_BLOCK_BYTES * min(type_bytes, 8))
    block_bytes = min(
        max(block_bytes, _LEAST_BLOCK_BYTES, type_bytes), chunk_bytes, _MOST_BLOCK_BYTES
    )
    if kind == 1 == type_bytes:
        kind = 0
    return Shuffle(kind, type_bytes, block_bytes - block_bytes % type_bytes, chunk_bytes)


def encoding_of(layout: Layout) -> tuple[native.Encoding, Shuffle] | None:
    """None if the chunks are left to the host."""
    settings, shuffle = layout.settings, Shuffle()
    if layout.form == ZSTD:
        level = int(settings.get("level", 0)) or _USUAL_LEVEL
    elif layout.form == BLOSC and setting_text(settings.get("cname")) == "zstd":
        # That is how Blosc turns its level into libzstd's. At 0 it only copies.
        level, shuffle = 2 * int(settings.get("clevel", 5)) - 1, _shuffle_of(layout)
        if level < 0 or layout.chunk_bytes > _MOST_BLOSC_BYTES:
            return None
    else:
        return None
    if level > _HIGHEST_LEVEL:
        return None
    name = "default" if level <= _USUAL_LEVEL else "strong"
    return native.Encoding(bool(settings.get("checksum")), native.LEVELS[name]), shuffle
