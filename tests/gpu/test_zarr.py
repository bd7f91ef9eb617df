"""nostall.zstd and nostall.zarr on a GPU. tests/zarr runs the same cases without one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def test_the_cases(need_gpu, with_the_package):
    need_gpu("cupy", "zarr")
    cases = REPOSITORY / "tests/zarr/cases"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, env=with_the_package, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_writes_a_store_and_reads_it_back(need_gpu, with_the_package):
    need_gpu("cupy", "zarr")
    command = [sys.executable, REPOSITORY / "examples/zarr_round_trip.py"]
    printed = subprocess.check_output(command, env=with_the_package, encoding="utf-8")
    assert (
        "{'gpu': 4, 'host': 0}\nread back the same: True\nand by zarr-python alone: True" in printed
    )


def overlapping(some, others):
    """How many of `some` run at the same time as one of `others` on another stream."""
    return sum(
        any(
            a["stream"] != b["stream"]
            and a["start_ns"] < b["end_ns"]
            and b["start_ns"] < a["end_ns"]
            for b in others
        )
        for a in some
    )


def test_four_streams_overlap_and_nothing_stalls(
    need_gpu, nostall, report, keep, with_the_package, tmp_path
):
    need_gpu("cupy", "numcodecs")
    parquet = pytest.importorskip("pyarrow.parquet")
    profile, example = tmp_path / "streams.nostall", REPOSITORY / "examples/zarr_streams.py"
    done = nostall("run", "-o", profile, sys.executable, example, env=with_the_package)
    assert done.returncode == 0, done.stderr
    keep(profile)
    findings = report(profile)["findings"]
    assert [each for each in findings if each["kind"] in ("allocator", "host_sync")] == []

    archive = tmp_path / "streams.zip"
    done = nostall("export", "--format", "parquet", "-o", archive, profile, env=with_the_package)
    assert done.returncode == 0, done.stderr
    shutil.unpack_archive(archive, tmp_path)
    kernels, copies = (parquet.read_table(tmp_path / t).to_pylist() for t in ("kernels", "copies"))
    decodes = [each for each in kernels if each["short_name"].startswith("nostall_zstd")]
    uploads = [each for each in copies if each["size_bytes"] > 1 << 20]
    assert overlapping(uploads, decodes) > len(uploads) / 2
    assert overlapping(decodes, decodes) > len(decodes) / 4
