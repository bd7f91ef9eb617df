"""Nsight Systems exports, and reports that a mock nsys converts."""

import contextlib
import gzip
import json
import os
import sqlite3
import zipfile

import pytest

REPORT = b"NVIDIA Tegra Profiler Report 2025@1@1@103v0.\n"
# The mock's reports are that line, and then the export.
NSYS = """#!/bin/sh
[ "$1 $2 $3 $4" = "export --type sqlite --output" ] || exit 2
case $6 in *.nsys-rep) tail -n +2 "$6" >"$5" && [ -s "$5" ] ;; *) exit 2 ;; esac
"""


@pytest.fixture
def with_nsys(tmp_path):
    """An environment with the mock. No temporary file may be left behind."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "tmp").mkdir()
    (tmp_path / "bin" / "nsys").write_text(NSYS)
    (tmp_path / "bin" / "nsys").chmod(0o755)
    yield {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(tmp_path / "tmp")}
    assert not list((tmp_path / "tmp").iterdir())


def test_a_bare_export_names_the_range_and_guesses_nothing(report, traces, tmp_path):
    found = report(traces.nsight_loop().save(tmp_path / "odd ?name#%41"))
    finding = found["findings"][0]
    assert (finding["kind"], finding["cause"], finding["range"]) == (
        "allocator",
        "blocking_free",
        "solve",
    )
    assert finding["step_saving_ns"] == pytest.approx(1_180_000, rel=0.1)
    assert "cudaFree, 20 times" in finding["detail"]
    assert found["memory"]["device"]["peak_bytes"] is None
    assert (found["devices"][0]["name"], found["kernels"][0]["fill"]) == (None, None)
    assert any("--cuda-memory-usage" in note for note in found["notes"])


def test_a_full_export(nostall, report, traces, tmp_path):
    path = traces.nsight_loop(detail=True).save(tmp_path / "export")
    found = report(path)
    device, use = found["devices"][0], found["memory"]["device"]
    assert (device["name"], device["host"], device["rank"]) == ("NVIDIA H100", "node7", 3)
    assert (found["command"], found["kernels"][0]["fill"]) == ("./solver --fast", 0.5)
    assert (use["peak_bytes"], use["peak_range"], use["live_at_exit_bytes"]) == (
        64 << 20,
        "solve",
        0,
    )
    assert found["findings"][0]["sites"][0]["function"] == "Grid::~Grid"
    assert nostall("combine", "-o", tmp_path / "saved", path).returncode == 0
    assert report(tmp_path / "saved") == found


def test_a_sync_that_names_another_gpu_still_waits_for_its_stream(report, traces, tmp_path):
    export = traces.Nsight()
    export.launch("kernel", 0, 10, 5000, device=1, stream=15)
    export.call("cudaStreamSynchronize_v3020", 10, 5005)
    export.add("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", **export.place(100, device=0, stream=15))
    found = report(export.save(tmp_path / "export"))
    assert sum(row["wait_ns"] for row in found["lines"]) == 5_000_000


def test_correlation_ids_belong_to_their_process(report, traces, tmp_path):
    export = traces.Nsight()
    for pid, length in ((200, 70), (100, 30)):
        export.range(f"in {pid}, seq = 5, op_id = 9", 0, 20, pid)
        export.launch("kernel", 1, 10, length, pid)
    export.range("never ends", 25, None, domain=4)
    export.range("library", 0, None, kind=75, domain=4)
    found = report(export.save(tmp_path / "export"))
    assert [(row["process"], row["kernel_ns"]) for row in found["devices"]] == [
        (100, 30_000),
        (200, 70_000),
    ]
    ranges = {
        row["range"]: (row["gpu_ns"], row["wall_ns"], row["domain"]) for row in found["ranges"]
    }
    assert ranges == {
        "in 100": (30_000, 20_000, None),
        "in 200": (70_000, 20_000, None),
        "never ends": (0, 55_000, "library"),
    }


def test_memory_kind_0_is_pageable(report, traces, tmp_path):
    export = traces.Nsight()
    for at in range(0, 100_000, 10_000):
        export.call("cudaMemcpyAsync_ptsz_v7000", at, 8000)
        copy = {"start": (at + 10) * 1000, "end": (at + 7990) * 1000, "bytes": 64 << 20}
        export.add("CUPTI_ACTIVITY_KIND_MEMCPY", srcKind=0, dstKind=2, **copy, **export.place(100))
        export.launch("kernel", at + 8010, at + 8020, 1900)
    finding = report(export.save(tmp_path / "export"))["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("pageable_copy", "upload")
    assert finding["detail"].startswith("cudaMemcpyAsync, 10 times")


def test_no_stall_is_made_up_where_graphs_hide_the_work(report, traces, tmp_path):
    export = traces.nsight_loop()
    export.add("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", start=2_000_000, end=30_000_000)
    found = report(export.save(tmp_path / "export"))
    assert found["findings"] == []
    assert any("--cuda-graph-trace=node" in note for note in found["notes"])


def test_xla_modules_and_thunks(report, nostall, traces, tmp_path):
    export = traces.Nsight()
    export.range("XlaCompile:#module=jit_f#", 0, 900, registered=True)
    export.range("XlaCompileBackend:#module=jit_f,program_id=7#", 10, 800)
    export.range("XlaModule:#hlo_module=trial#", 920, 20)
    export.launch("autotuned", 921, 930, 50)
    for at in (1000, 2000, 3000):
        export.range("XlaModule:#prefix=jit(f),hlo_module=jit_f,program_id=7#", at, 60)
        export.range("Thunk:#name=jit(f)/dot[a=1,b=2],hlo_op=dot.1#", at + 1, 10)
        export.launch("gemm", at + 2, at + 10, 400)
        export.range("Thunk:#hlo_op=all-reduce-start,unique_hlo_op_id=3#", at + 20, 10)
        export.launch("ncclDevKernel_AllReduce", at + 21, at + 310, 250, stream=9)
    export.range("XlaModule:#hlo_module=jit_f,program_id=8#", 4000, 10)
    export.launch("gemm", 4001, 4010, 5)
    first, second = report(export.save(tmp_path / "export"))["xla_modules"]
    fields = [
        "name",
        "program_id",
        "count",
        "gpu_ns",
        "compile_ns",
        "comm_hidden_ns",
        "comm_exposed_ns",
    ]
    assert [first[field] for field in fields] == [
        "jit_f",
        7,
        3,
        1_650_000,
        900_000,
        300_000,
        450_000,
    ]
    assert [second[field] for field in fields] == ["jit_f", 8, 1, 5000, None, 0, 0]
    assert [(thunk["name"], thunk["operation"], thunk["gpu_ns"]) for thunk in first["thunks"]] == [
        ("dot.1", "jit(f)/dot[a=1,b=2]", 1_200_000),
        ("all-reduce-start", None, 750_000),
    ]
    assert "dot.1" in nostall("report", tmp_path / "export").stdout


@pytest.mark.parametrize("form", ["piped", "gzip", "report", "piped report", "zip", "zip64"])
def test_each_wrapping_reads_alike(nostall, report, traces, tmp_path, with_nsys, monkeypatch, form):
    plain, path = traces.nsight_loop().save(tmp_path / "export"), tmp_path / "wrapped"
    content = plain.read_bytes()
    path.write_bytes({"piped": content, "gzip": gzip.compress(content)}.get(form, REPORT + content))
    if form == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    if form.startswith("zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("notes.json", "{}")
            archive.writestr("../run.nsys-rep", REPORT + content)
            archive.writestr("__MACOSX/._run.nsys-rep", "junk")
    source = "-" if form.startswith("piped") else path
    done = nostall(
        "report", "--json", source, env=with_nsys, input=path.read_bytes(), encoding=None
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == report(plain)


def test_a_report_that_cannot_be_converted(refusal, tmp_path, with_nsys):
    assert "nsys export --type sqlite" in refusal(REPORT + b"more", env={"PATH": "/nowhere"})
    assert "nsys export failed" in refusal(REPORT, env=with_nsys)
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("run.nsys-rep", REPORT)
    whole = (tmp_path / "zip").read_bytes()
    line = refusal(whole, env=with_nsys | {"PATH": "/nowhere"})
    assert "run.nsys-rep" in line
    assert "nsys export" in line
    assert "cut short" in refusal(whole[:-30], env=with_nsys)
    assert "damaged" in refusal(whole.replace(b"Tegra", b"tegra"), env=with_nsys)
    assert "holds no" in refusal(whole.replace(b".nsys-rep", b".nsys-txt"), env=with_nsys)


def test_other_databases_are_refused(refusal, traces, tmp_path):
    whole = traces.nsight_loop().save(tmp_path / "export").read_bytes()
    for kept in (50, 600, len(whole) - 1):
        assert "cut short" in refusal(whole[:kept])
    assert "damaged" in refusal(whole[:1024] + b"\xff" * (len(whole) - 1024))
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT n AS start FROM r"
    for number, (sql, words) in enumerate(
        [
            ("CREATE TABLE people (name)", "not an Nsight"),
            (f"CREATE VIEW NVTX_EVENTS AS {endless}", "not an Nsight"),
            ("CREATE TABLE StringTable (value)", "nvprof"),
            ("CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start)", "no column end"),
        ]
    ):
        with contextlib.closing(sqlite3.connect(tmp_path / str(number))) as database:
            database.execute(sql)
        assert words in refusal((tmp_path / str(number)).read_bytes())
