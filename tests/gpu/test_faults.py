"""Faults on a real driver: the program runs on, and the report admits whatever was lost."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

PROGRAMS = Path(__file__).with_name("programs")
MIB = 1 << 20
ILLEGAL_ADDRESS, FAILED_ASSERTION = 700, 710


@pytest.fixture(scope="module")
def faults(compile_cuda):
    return compile_cuda(PROGRAMS / "faults.cu", "-g")


@pytest.fixture
def record(nostall, report, tmp_path):
    """record(*command) gives what it `said`, the `report`, and both as `text` for messages."""

    def run(*command):
        profile = tmp_path / "out.nostall"
        done = nostall("run", "-o", profile, "--", *command, timeout=60)
        text = f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert done.returncode == 0, text
        result = report(profile)
        shown = ("complete", "dropped_records", "notes", "wall_ns", "devices", "memory", "kernels")
        text += json.dumps({field: result[field] for field in shown})
        print(text)
        return SimpleNamespace(
            said=json.loads(done.stdout.splitlines()[-1]),
            report=result,
            kernels=sum(device["kernels"] for device in result["devices"]),
            device=result["memory"]["device"],
            text=text,
        )

    return run


def check_nothing_is_lost(run, kernels):
    assert run.said["finished"] == kernels, run.text
    assert run.kernels == kernels, run.text
    assert (run.report["complete"], run.report["dropped_records"]) == (True, 0), run.text


def check_losses_are_admitted(run, launched):
    dropped = run.report["dropped_records"]
    assert 0 <= launched - run.kernels <= dropped, run.text
    assert run.report["complete"] == (dropped == 0), run.text


def test_a_reset_frees_the_memory_and_keeps_the_work(record, faults):
    run = record(faults, "reset")
    check_nothing_is_lost(run, 300)
    assert run.device["peak_bytes"] == 48 * MIB, run.text
    assert run.device["live_at_exit_bytes"] == 10 * MIB, run.text


@pytest.mark.parametrize(
    ("fault", "error"), [("illegal", ILLEGAL_ADDRESS), ("assert", FAILED_ASSERTION)]
)
def test_a_sticky_error_reaches_the_program_and_its_losses_are_admitted(
    record, faults, fault, error
):
    run = record(faults, fault)
    assert run.said == {"finished": 200, "answers": [error] * 4}, run.text
    check_losses_are_admitted(run, 201)  # with the one that failed
    assert run.device["peak_bytes"] == run.device["live_at_exit_bytes"] == 48 * MIB, run.text
    assert "out_of_memory" not in [found["kind"] for found in run.report["findings"]], run.text
    assert any(f"error {error}" in note for note in run.report["notes"]), run.text


@pytest.mark.parametrize(("threads", "kernels"), [("crowd", 6400), ("short_lived", 2000)])
def test_many_threads_lose_nothing(record, faults, threads, kernels):
    check_nothing_is_lost(record(faults, threads), kernels)


@pytest.mark.parametrize(("when", "kernels"), [("later", 300), ("first", 200)])
def test_torch_profiler_inside_a_run_takes_nothing_away(record, need_gpu, when, kernels):
    need_gpu("torch")
    check_nothing_is_lost(record(sys.executable, PROGRAMS / "second_profiler.py", when), kernels)
