"""A running process records parts of itself, through the recorder's own entry points."""

import os
import subprocess

import pytest


@pytest.fixture
def recorder(build):
    return build / "lib" / "libnostall-record.so"


@pytest.fixture
def run_late(program, recorder, fake_gpu, tmp_path):
    """run_late(scenario) runs it without nostall, in tmp_path, and gives its lines of output."""

    def run(scenario, **env):
        command, env = program("late", scenario, recorder), os.environ | fake_gpu | env
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


def test_each_part_has_its_own_work_and_every_name(run_late, report, nostall, tmp_path):
    run_late("three_parts")
    for part in range(3):
        found = report(tmp_path / str(part))
        assert found["complete"] is True
        assert [device["kernels"] for device in found["devices"]] == [part + 1]
        device = found["memory"]["device"]
        assert (device["peak_bytes"], device["peak_range"]) == ((part + 1) << 20, "outer/inner")
        text = nostall("report", tmp_path / str(part)).stdout
        for words in ("Fake GPU", "late.c:", "memory allocated earlier"):
            assert words in text


def test_a_folder_can_be_saved_as_a_profile(run_late, report, tmp_path):
    run_late("three_parts")
    saved = tmp_path / "saved.nostall"
    assert report("--save", saved, tmp_path / "1")["devices"] == report(saved)["devices"]


def test_streams_from_before_the_start_have_their_kinds(run_late, report, tmp_path):
    run_late("old_streams")
    for part in "01":
        assert "default_stream" in [found["kind"] for found in report(tmp_path / part)["findings"]]


def test_a_start_before_cuda_and_a_stop_that_does_not_wait_for_the_gpu(run_late, report, tmp_path):
    run_late("before_cuda")
    found = report(tmp_path / "0")
    assert (found["complete"], found["memory"]["device"]["peak_bytes"]) == (True, 1 << 20)


def test_stopping_while_other_threads_are_in_callbacks(run_late, report, tmp_path):
    run_late("among_threads")
    assert all(report(folder)["complete"] for folder in tmp_path.iterdir())


def test_refusals_name_their_cause(run_late):
    causes = [
        "not recording",
        "cannot record into missing",
        "already recording",
        "another profiler",
    ]
    for line, cause in zip(run_late("refusals"), causes, strict=True):
        assert line.startswith(cause)
    assert "CUPTI did not load" in run_late("refusals", NOSTALL_CUPTI="/missing")[1]


def test_a_start_under_nostall_run_is_refused(record, recorder, tmp_path):
    assert "under `nostall run`" in record("late", "refusals", recorder, cwd=tmp_path).done.stdout
