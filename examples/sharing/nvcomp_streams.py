"""Decodes Zstd frames with nvCOMP on four streams: from one thread, or four with `nvcomp_threads`.

Dropping a result frees pinned memory, which waits for every stream, so they run one after another.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy as cp
import numpy as np
from nvidia import nvcomp
from timing import FIXED, measure_cupy

STREAMS = 4
FRAMES = 5
FRAME_BYTES = 1 << 20
ROUNDS = 6


class Decoder:
    def __init__(self, seed: int) -> None:
        self.stream = cp.cuda.Stream(non_blocking=True)
        self.codec = nvcomp.Codec(
            algorithm="Zstd", bitstream_kind=nvcomp.BitstreamKind.RAW, cuda_stream=self.stream.ptr
        )
        walks = np.random.default_rng(seed).integers(-3, 4, (FRAMES, FRAME_BYTES // 4)).cumsum(1)
        plain = [cp.asarray(walk.astype(np.int32).view(np.uint8)) for walk in walks]
        cp.cuda.runtime.deviceSynchronize()
        self.frames = self.codec.encode(nvcomp.as_arrays(plain))
        self.results: list[Any] = []
        cp.cuda.runtime.deviceSynchronize()

    def decode(self) -> None:
        self.results.append(self.codec.decode(self.frames))  # CULPRIT nvcomp_streams
        if not FIXED:
            del self.results[:-1]  # CULPRIT nvcomp_streams

    def checksum(self) -> float:
        return float(cp.asarray(self.results[-1][0]).view(cp.uint8).sum())


decoders = [Decoder(seed) for seed in range(STREAMS)]
threads = ThreadPoolExecutor(STREAMS)


def decode_all(rounds: int) -> float:
    for _ in range(rounds):
        if "nvcomp_threads" in sys.argv[1:]:
            list(threads.map(Decoder.decode, decoders))
        else:
            for decoder in decoders:
                decoder.decode()
    cp.cuda.runtime.deviceSynchronize()
    return sum(decoder.checksum() for decoder in decoders)


measure_cupy(decode_all, ROUNDS)
