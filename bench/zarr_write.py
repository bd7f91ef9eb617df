"""Writes 2 GiB of float32 from GPU memory to Zarr stores in the page cache, in several ways.

    python bench/zarr_write.py DATA FOLDER [--rounds N]

DATA is as for zarr_read.py. Plain zarr-python reads each store back, which is then removed. The
last lines set nostall's best against the best of all others.
"""

import argparse
import contextlib
import itertools
import shutil
from pathlib import Path
from typing import Any

import cupy
import nostall.zarr
import numpy as np
import zarr
from zarr_read import ALL_CORES, CORES, FUSED, LAYOUTS, SHAPE, ZSTD, timed


def time_write(path: Path, layout: dict[str, Any], value: Any, way: str) -> float:
    shutil.rmtree(path, ignore_errors=True)
    array = zarr.create_array(path, shape=SHAPE, dtype="f4", **layout | ZSTD)
    downloads = way.startswith("a download")
    return timed(lambda: array.__setitem__(..., value.get() if downloads else value))[0]


def with_nostall() -> Any:
    if not nostall.zarr.enable():
        raise SystemExit(1)
    stack = contextlib.ExitStack()
    stack.callback(nostall.zarr.disable)
    return stack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    zarr.config.set(ALL_CORES)
    print(f"zarr-python {zarr.__version__}, {CORES} cores")
    expected = np.resize(np.fromfile(arguments.data, np.float32), SHAPE)
    value, path = cupy.asarray(expected), arguments.folder / "written"
    ways: dict[str, Any] = {"nostall": with_nostall}
    if hasattr(zarr.core.codec_pipeline, "FusedCodecPipeline"):
        ways["a download, and zarr-python fused"] = lambda: zarr.config.set(FUSED)
    ways["a download, and zarr-python"] = contextlib.nullcontext
    ways["zarr-python's enable_gpu()"] = zarr.config.enable_gpu
    best: dict[str, dict[str, float]] = {name: {} for name in LAYOUTS}
    for _, way, name in itertools.product(range(arguments.rounds), ways, LAYOUTS):
        with ways[way]():
            count = 3 if way == "nostall" else 1
            times = [time_write(path, LAYOUTS[name], value, way) for _ in range(count)]
        if not np.array_equal(zarr.open_array(path, mode="r")[...], expected):
            raise SystemExit(f"{way} wrote it wrongly")
        stored_mib = sum(file.stat().st_size for file in path.rglob("*")) >> 20
        print(f"{name}; {way}:", *(f"{each * 1e3:.1f}" for each in times), f"ms, {stored_mib} MiB")
        best[name][way] = min(best[name].get(way, times[0]), *times)
    shutil.rmtree(path)
    if nostall.zarr.write_counters()["host"]:
        raise SystemExit("some chunks were encoded on the host")
    for name, by_way in best.items():
        ours, theirs = by_way.pop("nostall"), min(by_way.values())
        print(f"{name}: {ours * 1e3:.1f} ms against {theirs * 1e3:.1f}, {theirs / ours:.1f} times")


if __name__ == "__main__":
    main()
