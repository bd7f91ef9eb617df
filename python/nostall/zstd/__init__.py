"""Decodes Zstandard data into GPU memory without waiting for the GPU. See docs/zstd.md."""

from nostall.zstd.decoder import Decoder, decode
from nostall.zstd.jobs import DecodeError
from nostall.zstd.results import Decoded, View

__all__ = ["DecodeError", "Decoded", "Decoder", "View", "decode"]
