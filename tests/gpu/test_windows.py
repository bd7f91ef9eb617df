"""Recording a part of a real program: blocks of Python, a window of time, and a bounded capture."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
PACKAGE = Path(__file__).parents[2] / "python"
MIB = 1 << 20


def test_three_blocks_of_one_process_each_find_their_stall(need_gpu, nostall, tmp_path):
    need_gpu("torch")
    path = f"{nostall.path.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, PROGRAMS / "profile_blocks.py", tmp_path],
        env=os.environ | {"PYTHONPATH": str(PACKAGE), "PATH": path},
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    result = json.loads(done.stdout)
    assert len(result["blocks"]) == 3
    for block in result["blocks"]:
        assert block["found"] == block["expected"]
        assert block["complete"]
    assert result["torch_profiler_kernels"] == 10


def test_a_window_has_its_own_kernels_and_the_whole_runs_memory(
    need_gpu, nostall, report, tmp_path
):
    need_gpu("cupy")
    profile = tmp_path / "window.nostall"
    program = [sys.executable, PROGRAMS / "many_launches.py", "6"]
    done = nostall("run", "-o", profile, "--delay", "4", "--duration", "1", *program)
    assert done.returncode == 0, done.stderr
    result = report(profile)
    assert result["complete"]
    assert 0.9e9 < result["wall_ns"] < 1.1e9
    assert 0 < result["devices"][0]["kernels"] < int(done.stdout) / 2
    assert result["memory"]["device"]["peak_range"] == "spike"


def test_a_bounded_capture_keeps_the_early_peak(need_gpu, nostall, report, tmp_path):
    need_gpu("cupy")
    profile = tmp_path / "bounded.nostall"
    program = [sys.executable, PROGRAMS / "many_launches.py", "4"]
    done = nostall("run", "-o", profile, "--max-size", "16M", *program)
    assert done.returncode == 0, done.stderr
    result = report(profile)
    assert result["complete"]
    assert 0 < result["devices"][0]["kernels"] < int(done.stdout)
    device = result["memory"]["device"]
    assert (device["peak_bytes"] // MIB, device["peak_range"]) == (512, "spike")
    assert result["findings"][0]["kind"] == "launch_bound"
