"""Folders and zips of traces: which of their files are read."""

import contextlib
import gzip
import shutil
import sqlite3

import pytest


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").mkdir()
    return tmp_path / "log"


def write(traces, log, pattern, ranks=2):
    paths = [log / pattern.format(n) for n in range(ranks)]
    for n, path in enumerate(paths):
        text = traces.rank(n, steps=4).text().encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return paths


@pytest.mark.parametrize(
    "pattern",
    [
        "node_{}.1790000000000000000.pt.trace.json",
        "worker{}.1790000000000000000.pt.trace.json.gz",
        "rank{}.json",
        "node/rank{}/1790000000000000000.pt.trace.json",
    ],
)
def test_a_folder_reads_as_its_traces_do(nostall, report, traces, log, pattern):
    paths = write(traces, log, pattern, ranks=11)
    (log / "events.out.tfevents.1790000000.node").write_bytes(bytes(range(256)))
    (log / "config.json").write_text('{"rate": 0.1}')
    (log / "losses.json").write_text("[0.5, 0.25]")
    (log / "metrics.csv").write_text("step,loss\n1,0.5\n")
    with contextlib.closing(sqlite3.connect(log / "mlflow.sqlite")) as database:
        database.execute("CREATE TABLE runs (name)")
    (log / "._rank0.json").write_bytes(b"\0\5\x16\7")
    assert report(log) == report(f"{log}/") == report(*paths)
    assert report(shutil.make_archive(log, "zip", log))["collectives"] == report(log)["collectives"]
    assert nostall("diff", "--fail-over", 0, log, log).returncode == 0


@pytest.mark.parametrize("size", [{}, {"world_size": 3}], ids=["unsized", "sized"])
def test_ranks_are_found_at_several_depths(report, traces, log, size):
    paths = [log / name / "trace.json" for name in ("", "node1", "node2/gpu0")]
    for n, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        traces.rank(n, steps=4, distributedInfo={"rank": n} | size).save(path)
    assert report(log) == report(*paths)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_another_run_further_down_is_left_out_and_named(report, traces, log, is_damaged):
    write(traces, log, "{}.json")
    old = write(traces, log, "old/{}.json", ranks=3)[0]
    if is_damaged:
        old.write_bytes(old.read_bytes()[:500])
    found = report(log)
    assert [device["rank"] for device in found["devices"]] == [0, 1]
    assert any("left out" in note and str(old) in note for note in found["notes"])


def test_a_folder_of_profiles(nostall, report, traces, log, tmp_path):
    for path in write(traces, tmp_path, "rank{}.json"):
        assert nostall("combine", "-o", log / f"{path.stem}.nostall", path).returncode == 0
    assert [device["rank"] for device in report(log)["devices"]] == [0, 1]


def test_files_of_another_kind_are_named_when_left_out(nostall, report, traces, log):
    write(traces, log, "{}.pt.trace.json", ranks=1)
    assert nostall("combine", "-o", log / "old.nostall", log).returncode == 0
    write(traces, log, "{}.pt.trace.json")
    for source in (log, shutil.make_archive(log, "zip", log)):
        found = report(source)
        assert len(found["devices"]) == 2
        assert any("leaves out" in note and "old.nostall" in note for note in found["notes"])


def test_a_run_that_shared_a_name_is_named_when_left_out(nostall, report, traces, log, tmp_path):
    paths = write(traces, tmp_path, "{}.json")
    for name, path in zip(("job.nostall", "job.nostall.2"), paths, strict=True):
        assert nostall("combine", "-o", log / name, path).returncode == 0
    shutil.copy(log / "job.nostall", log / "job.nostall.old")
    assert any(f"leaves out {log}/job.nostall.2;" in note for note in report(log)["notes"])


def test_an_nsight_export_is_not_taken_for_another_database(nostall, report, traces, log):
    export = log / "run.sqlite"
    traces.nsight_loop(3).save(export)
    (trace,) = write(traces, log, "{}.pt.trace.json", ranks=1)
    assert any(f"leaves out {export};" in note for note in report(log)["notes"])
    trace.rename(log / "0.json")
    export.write_bytes(export.read_bytes()[: export.stat().st_size // 2])
    done = nostall("report", log)
    assert (done.returncode, str(export) in done.stderr) == (1, True)


@pytest.mark.parametrize("pattern", ["{}.pt.trace.json", "{}.json"])
@pytest.mark.parametrize("kept_bytes", [0, 500])
def test_a_damaged_trace_is_not_passed_over(nostall, traces, log, pattern, kept_bytes):
    _, cut = write(traces, log, pattern)
    cut.write_bytes(cut.read_bytes()[:kept_bytes])
    done = nostall("report", log)
    assert (done.returncode, str(cut) in done.stderr) == (1, True)


def test_a_folder_with_no_traces_is_refused(nostall, log):
    (log / "config.json").write_text("{}")
    (log / "again").symlink_to(log)
    done = nostall("report", log)
    assert (done.returncode, "no nostall captures, profiles or traces" in done.stderr) == (1, True)
