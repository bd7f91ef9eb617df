"""Gives the export tests the package, and profiles: real ones, senseless ones and their own."""

import importlib
import os
import struct
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

ROOT = Path(__file__).resolve().parents[2]
MAGIC = b"\x5e\x2a\x4d\x18\x10\0\0\0nostall\0" + struct.pack("<II", 1, 0)
GROUP_ROWS = 65536


@pytest.fixture(scope="module")
def package(nostall):
    """The checkout's package, in this process, with the build's command."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "python")
        patch.setenv("PYTHONPATH", str(ROOT / "python"))
        patch.setenv("PATH", str(nostall.path.parent), prepend=os.pathsep)
        # Otherwise the import sets it, for the programs of every later test.
        patch.setenv("NVTX_INJECTION64_PATH", "")
        yield importlib.import_module("nostall")


@pytest.fixture(scope="session")
def kept():
    return lambda name: ROOT / "tests" / "profiles" / f"{name}.nostall"


@pytest.fixture(scope="session")
def traces():
    """The folder of other tools' real traces."""
    folder = ROOT.parent / "shared" / "traces"
    if not folder.is_dir():
        pytest.skip("../shared/traces is absent")
    return folder


@pytest.fixture
def raft_csv(nostall, kept, tmp_path):
    assert nostall("memory", "--csv", tmp_path / "log.csv", kept("every_call")).returncode == 0
    return tmp_path / "log.csv"


@pytest.fixture(scope="session")
def senseless(build, tmp_path_factory):
    """Valid profiles in which any column holds anything that it may."""
    folder = tmp_path_factory.mktemp("senseless")
    subprocess.run([build / "bin" / "export_any_profile", folder, "60"], check=True)
    return sorted(folder.iterdir())


@pytest.fixture
def export(nostall, tmp_path):
    """export(format, *paths) must succeed in silence, and gives the new file."""

    def run(kind, *paths):
        out = tmp_path / ("out.zip" if kind == "parquet" else f"out.{kind}")
        done = nostall("export", "--format", kind, "-o", out, *paths)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return out

    return run


def encode(tables):
    """The file that docs/formats.md describes. Missing columns are zero."""
    strings = {b"": 0}

    def text(value):
        return struct.pack("<I", len(value)) + value

    def stored(value):
        if isinstance(value, int):
            return value
        return strings.setdefault(
            value if isinstance(value, bytes) else value.encode(), len(strings)
        )

    body = [struct.pack("<I", len(tables))]
    for name, rows in tables.items():
        columns = sorted({column for row in rows for column in row})
        body += [text(name.encode()), struct.pack("<II", len(rows), len(columns))]
        body += [text(column.encode()) + struct.pack("<I", 0) for column in columns]
        for first in range(0, len(rows), GROUP_ROWS):
            for column in columns:
                values = [stored(row.get(column, 0)) for row in rows[first : first + GROUP_ROWS]]
                packed = struct.pack(f"<{len(values)}Q", *values)
                body += [struct.pack("<I", 8), *(packed[plane::8] for plane in range(8))]
    head = [struct.pack("<I", len(strings) - 1), *map(text, list(strings)[1:])]
    return MAGIC + pa.compress(b"".join(head + body), "zstd", asbytes=True)


@pytest.fixture
def made_up(tmp_path):
    """made_up(table=[row, ...]) writes a profile. By default it has one of each owner, as row 1."""

    def write(**tables):
        usual = {
            "runs": [{"duration_ns": 10**6, "ended": 1}],
            "processes": [{"pid": 70, "name": "python", "end_ns": 10**6}],
            "threads": [{"process": 1, "tid": 71, "name": "main"}],
            "devices": [{"process": 1, "ordinal": 3, "name": "H100"}],
            "streams": [{"device": 1, "id": 7}],
        }
        path = tmp_path / "made_up.nostall"
        path.write_bytes(encode(usual | tables))
        return path

    return write


@pytest.fixture
def ranked(made_up):
    """Ranks 5 and 0 and a launcher, all with one pid, whose kernels take turns."""
    return made_up(
        processes=[{"pid": 70, "rank": rank, "host": "node", "end_ns": 99} for rank in (6, 1, 0)],
        threads=[{"process": i, "tid": 70} for i in (1, 2, 3)],
        devices=[{"process": i} for i in (1, 2, 3)],
        streams=[{"device": i, "id": 7} for i in (1, 2, 3)],
        kernels=[{"name": "k", "short_name": "k"}],
        calls=[{"start_ns": i, "end_ns": i + 5, "thread": 1 + i % 2} for i in range(4)],
        work=[{"start_ns": i, "end_ns": i + 9, "stream": 1 + i % 3, "kernel": 1} for i in range(6)],
    )


@pytest.fixture
def pooled(made_up):
    """A driver's block that is freed and reused at one moment, a pool, and a tracked resource."""
    block = {"process": 1, "device": 1, "memory": 1}
    return made_up(
        frames=[{"function": "step", "file": "/home/u/train.py", "line": 41, "is_python": 1}],
        stacks=[{"frame": 1}],
        ranges=[{"start_ns": 0, "end_ns": 99, "thread": 1, "name": "outer"}],
        blocks=[
            {**block, "start_ns": 10, "end_ns": 40, "size_bytes": 1000, "address": 2**63 + 8},
            {**block, "start_ns": 30, "end_ns": 30, "size_bytes": 9999, "fate": 3},
            {**block, "start_ns": 40, "end_ns": 90, "size_bytes": 600, "fate": 1},
        ],
        pools=[{**block, "name": "torch"}, {"process": 1, "name": "raft", "memory": 2, "layer": 1}],
        pool_levels=[
            {"start_ns": 20, "pool": 1, "used_bytes": 64, "reserved_bytes": 1000, "range": 1},
            {"start_ns": 25, "pool": 2, "used_bytes": 5, "peak_bytes": 5},
            {"start_ns": 35, "pool": 1, "peak_bytes": 700, "reserved_bytes": 1000},
        ],
        pool_blocks=[
            {"start_ns": 20, "end_ns": 35, "size_bytes": 64, "pool": 1, "stack": 1, "range": 1}
        ],
    )
