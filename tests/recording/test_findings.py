"""Each stall is found, under the right kind, at the line that causes it; and only where it is."""

import shutil
import subprocess
from pathlib import Path

import pytest

MS = 1_000_000
STEPS = 12
KERNEL_NS = 25 * MS


def place(site):
    return Path(site["file"]).name, site["line"], site["function"]


def blocking_kinds(run):
    """Only these: the fake's kernels are small, and a busy machine leaves its GPU idle."""
    return {kind for kind in ("allocator", "host_sync", "pageable_copy") if run.findings(kind)}


def first_finding(run, kind):
    """The first finding of a kind, after the checks that hold for every kind."""
    assert blocking_kinds(run) == {kind}
    finding = run.findings(kind)[0]
    assert finding["advice"]
    # A thread that the machine keeps off the CPU comes late to its wait.
    assert STEPS * KERNEL_NS / 3 < finding["blocked_ns"] < run.report["wall_ns"]
    assert finding["waited_for"] == "slow_kernel"
    site = finding["sites"][0]
    (line,) = (line for line in run.report["lines"] if place(line) == place(site))
    assert line["wait_ns"] > STEPS * KERNEL_NS / 3
    for text in (run.done.stderr, run.text("report")):
        assert f"{Path(site['file']).name}:{site['line']}" in text
        assert "slow_kernel" in text
    return finding


def test_freeing_pinned_memory_is_placed_in_an_inlined_function(record, line_of):
    run = record("stalls", "free_host")
    finding = first_finding(run, "allocator")
    assert place(finding["sites"][0]) == ("stalls.c", line_of("stalls.c", "free_host"), "decode")
    assert finding["range"] == "loop"
    assert finding["count"] >= STEPS
    assert "cuMemFreeHost(staging)" in run.done.stderr


def test_the_most_costly_site_comes_first(record, line_of):
    finding = first_finding(record("stalls", "free_device"), "allocator")
    lines = [line_of("stalls.c", word) for word in ("free_device", "lesser_free")]
    assert [site["line"] for site in finding["sites"][:2]] == lines


@pytest.mark.parametrize("how", ["stream", "context", "event", "read"])
def test_waiting_at_each_step(record, line_of, how):
    run = record("stalls", "sync_each_step", how)
    finding = first_finding(run, "host_sync")
    assert place(finding["sites"][0]) == ("stalls.c", line_of("stalls.c", how), "sync_each_step")
    assert finding["range"] == "loop"


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_async_copies_of_pageable_memory(record, line_of, direction):
    finding = first_finding(record("stalls", "copy_pageable", direction), "pageable_copy")
    line = line_of("stalls.c", direction)
    assert place(finding["sites"][0]) == ("stalls.c", line, "copy_each_step")
    assert finding["count"] == STEPS


@pytest.mark.parametrize(
    "scenario", [["healthy"], ["copy_registered", "upload"], ["copy_registered", "download"]]
)
def test_a_program_that_keeps_the_gpu_fed_is_not_blamed(record, scenario):
    run = record("stalls", *scenario)
    assert run.kernels() == [STEPS]
    assert not blocking_kinds(run)


@pytest.mark.parametrize("scenario", ["free_host", "in_thread"])
def test_python_lines(record, line_of, scenario):
    run = record("pipeline.py", scenario)
    site = first_finding(run, "allocator")["sites"][0]
    assert place(site) == ("pipeline.py", line_of("pipeline.py", "free_host"), "decode")
    assert "cuda.cuMemFreeHost(staging)" in run.done.stderr


def test_a_python_site_is_the_users_line_and_names_the_librarys_too(record, line_of, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "gpu_library.py").write_text("def drop(cuda, p):\n    cuda.cuMemFree_v2(p)\n")
    run = record("pipeline.py", "through_library", env={"PYTHONPATH": str(packages)})
    site = first_finding(run, "allocator")["sites"][0]
    line = line_of("pipeline.py", "through_library")
    assert place(site) == ("pipeline.py", line, "through_library")
    assert place(site["library"]) == ("gpu_library.py", 2, "drop")


def test_a_profile_keeps_its_names_when_the_program_is_gone(
    record_command, program, line_of, tmp_path
):
    copy = Path(shutil.copy(program("stalls")[0], tmp_path / "a program's copy"))
    run = record_command([copy, "free_host"])
    copy.unlink()
    run.path = run.path.rename(tmp_path / "no suffix")
    site = run.findings("allocator")[0]["sites"][0]
    assert place(site) == ("stalls.c", line_of("stalls.c", "free_host"), "decode")


def test_without_debug_information_a_site_is_a_function(record_command, program, tmp_path):
    copy = tmp_path / "stalls"
    subprocess.run(["objcopy", "--strip-debug", program("stalls")[0], copy], check=True)
    site = record_command([copy, "free_host"]).findings("allocator")[0]["sites"][0]
    assert site["function"] == "free_host"
    assert not site["line"]
