"""Reads 2 GiB of float32 from Zarr stores in the page cache into GPU memory, in several ways.

    python bench/zarr_read.py DATA FOLDER [--write-only] [--rounds N] [--only WORD]

DATA is a file of float32 in rows of 4,096, which is repeated to make 2 GiB. The stores are written
into FOLDER unless they are there, which needs no GPU. Every read is printed and compared with DATA.
The last lines set nostall's best against the best of all others.
"""

import argparse
import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nostall.zarr
import numcodecs
import numpy as np
import zarr

SHAPE = (131_072, 4096)
LAYOUTS: dict[str, dict[str, Any]] = {
    "1 MiB chunks in shards": {"chunks": (512, 512), "shards": (4096, 4096)},
    "16 MiB chunks": {"chunks": (2048, 2048)},
}
ZSTD = {"compressors": zarr.codecs.ZstdCodec(level=3)}
STORES: dict[str, dict[str, Any]] = {name: layout | ZSTD for name, layout in LAYOUTS.items()} | {
    # As zarr-python 2 writes by default.
    "Blosc with LZ4": {"chunks": (1024, 1024), "zarr_format": 2, "compressors": numcodecs.Blosc()},
}
CORES = len(os.sched_getaffinity(0))
ALL_CORES = {"async.concurrency": 4 * CORES, "threading.max_workers": CORES}
FUSED = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}
PIECE_BYTES = 4 << 20


def write_store(path: Path, layout: dict[str, Any], data: Any) -> None:
    unfinished = path.with_suffix(".unfinished")
    array = zarr.create_array(unfinished, shape=SHAPE, dtype="f4", overwrite=True, **layout)
    array[...] = np.resize(data, SHAPE)
    unfinished.rename(path)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    import cupy

    start = time.perf_counter()
    result = work()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start, result


def time_read(path: Path, data: Any) -> float:
    import cupy

    array = zarr.open_array(path, mode="r")
    seconds, result = timed(lambda: cupy.asarray(array[...]))
    if (result.reshape(-1, data.size) != data).any():
        raise SystemExit(f"{path} was read wrongly")
    # The next read gets this memory again.
    result.fill(0)
    cupy.cuda.runtime.deviceSynchronize()
    return seconds


def time_limit(files: list[Path]) -> float:
    """Reads the stored bytes into pinned memory on all cores and uploads them, and nothing else."""
    import cupy

    pieces = [(file, at) for file in files for at in range(0, file.stat().st_size, PIECE_BYTES)]
    device = cupy.cuda.alloc(len(pieces) * PIECE_BYTES)
    pinned = [cupy.cuda.alloc_pinned_memory(PIECE_BYTES) for _ in range(2 * CORES)]
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in pinned]

    def move(core: int) -> None:
        for turn, number in enumerate(range(core, len(pieces), CORES)):
            own, (file, at) = 2 * core + turn % 2, pieces[number]
            streams[own].synchronize()
            with file.open("rb", buffering=0) as opened:
                size = os.preadv(opened.fileno(), [memoryview(pinned[own])], at)
            place = device + number * PIECE_BYTES
            place.copy_from_host_async(pinned[own].ptr, size, streams[own])

    with ThreadPoolExecutor(CORES) as threads:
        return min(timed(lambda: list(threads.map(move, range(CORES))))[0] for _ in range(5))


@contextlib.contextmanager
def with_nostall() -> Iterator[None]:
    if not nostall.zarr.enable():
        raise SystemExit(1)
    nostall.zarr.reset_counters()
    yield
    nostall.zarr.disable()
    if nostall.zarr.counters()["host"]:
        raise SystemExit("some chunks were decoded on the host")


def compare(paths: dict[str, Path], data: Any, rounds: int) -> None:
    peers: dict[str, Any] = {}
    if hasattr(zarr.core.codec_pipeline, "FusedCodecPipeline"):
        peers["zarr-python, fused, and an upload"] = lambda: zarr.config.set(FUSED)
    peers["zarr-python, and an upload"] = contextlib.nullcontext
    peers["zarr-python's enable_gpu()"] = zarr.config.enable_gpu
    best: dict[tuple[str, str], float] = {}

    def note(name: str, way: str, times: list[float]) -> None:
        best[name, way] = min(best.get((name, way), times[0]), *times)
        print(f"{name}; {way}:", *(f"{each * 1e3:.1f}" for each in times), "ms", flush=True)

    for _ in range(rounds):
        for way, setting in ({"nostall": with_nostall} | peers).items():
            for name, path in paths.items():
                # That mode raises an error for any store of format 2.
                if "enable_gpu" in way and STORES[name].get("zarr_format") == 2:
                    continue
                with setting():
                    note(
                        name, way, [time_read(path, data) for _ in range(1 if way in peers else 5)]
                    )
        for name, path in paths.items():
            files = [file for file in path.rglob("[0-9]*") if file.is_file()]
            stored_mib = sum(file.stat().st_size for file in files) >> 20
            note(name, f"the limit, for {stored_mib} MiB stored", [time_limit(files)])
    for name in paths:
        ours, theirs = best[name, "nostall"], min(best.get((name, way), math.inf) for way in peers)
        print(f"{name}: {ours * 1e3:.1f} ms against {theirs * 1e3:.1f}, {theirs / ours:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write-only", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a word of the stores' names")
    arguments = parser.parse_args()
    zarr.config.set(ALL_CORES)
    data = np.fromfile(arguments.data, np.float32)
    names = [name for name in STORES if arguments.only in name]
    paths = {name: arguments.folder / name.replace(" ", "-") for name in names}
    for name, path in paths.items():
        if not path.exists():
            write_store(path, STORES[name], data)
    if arguments.write_only:
        return
    import cupy

    print(f"zarr-python {zarr.__version__}, {CORES} cores")
    # So that no peer pays for the pinned memory through which CuPy uploads.
    timed(lambda: cupy.asarray(np.zeros(SHAPE, np.float32)))
    compare(paths, cupy.asarray(data), arguments.rounds)


if __name__ == "__main__":
    main()
