"""A torchrun job of two ranks, and JAX's modules, on a real GPU.

With NOSTALL_KEEP set to a folder, the profiles are copied there, to be kept in tests/profiles.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("programs") / "two_ranks.py"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
KEPT = Path(__file__).parents[1] / "profiles"
STEPS = 20


def check_two_ranks(report, profile, printed=None):
    assert printed is None or printed.count("sum=2") == 2
    found = report("--range", "steps", profile)
    assert found["complete"]
    devices = sorted(found["devices"], key=lambda device: device["rank"])
    assert [device["rank"] for device in devices] == [0, 1]
    assert all(device["kernels"] >= 2 * STEPS for device in devices)
    assert devices[1]["compute_ns"] > devices[0]["compute_ns"]
    # The ranks meet at every step, so on one clock they are in the range for the same time.
    (steps,) = (row for row in found["ranges"] if row["range"] == "steps")
    assert steps["wall_ns"] == pytest.approx(2 * found["wall_ns"], rel=0.1)
    if "nccl" in (printed or ""):
        assert found["straggler"]["rank"] == 1
    return found


def test_nostall_around_torchrun(nostall, report, need_gpu, tmp_path):
    need_gpu("torch")
    done = nostall("run", "-o", tmp_path / "job.nostall", "--", *TORCHRUN, PROGRAM)
    assert done.returncode == 0, done.stderr
    check_two_ranks(report, tmp_path / "job.nostall", done.stdout)


def test_nostall_python_torchrun(nostall, report, need_gpu, keep, tmp_path):
    need_gpu("torch")
    command = [*TORCHRUN, "--no-python", nostall.path, "run", sys.executable, PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    profiles = sorted(tmp_path.iterdir())
    assert [path.name for path in profiles] == [f"two_ranks.rank{n}.nostall" for n in (0, 1)]
    for profile in profiles:
        keep(profile)
    assert nostall("combine", "-o", tmp_path / "job.nostall", *profiles).returncode == 0
    found = check_two_ranks(report, tmp_path / "job.nostall", done.stdout)
    way = "collectives" if "nccl" in done.stdout else "wall_clock"
    assert [file["aligned_by"] for file in found["files"]] == [way, way]


def test_kept_ranks_combine(nostall, report, tmp_path):
    profiles = sorted(KEPT.glob("two_ranks.rank*.nostall"))
    assert nostall("combine", "-o", tmp_path / "job.nostall", *profiles).returncode == 0
    found = check_two_ranks(report, tmp_path / "job.nostall")
    assert [file["aligned_by"] for file in found["files"]] == ["wall_clock", "wall_clock"]


@pytest.mark.parametrize("place", ["kept", "around", "inside"])
@pytest.mark.parametrize("case", ["ddp", "fsdp"])
def test_the_stragglers_own_line_is_first(nostall, report, need_gpu, keep, tmp_path, case, place):
    profiles = [(KEPT if place == "kept" else tmp_path) / f"real_ranks_{case}.nostall"]
    program = [PROGRAM.with_name("real_ranks.py"), case]
    if place != "kept":
        need_gpu("torch")
    if place == "around":
        assert nostall("run", "-o", *profiles, "--", *TORCHRUN, *program).returncode == 0
        keep(*profiles)
    if place == "inside":
        command = [*TORCHRUN, "--no-python", nostall.path, "run", sys.executable, *program]
        subprocess.run(command, cwd=tmp_path, check=True)
        profiles = sorted(tmp_path.glob("*.nostall"))
    found = report("--range", "steps", *profiles)
    first = found["findings"][0]
    assert first["title"].startswith("The others wait for rank 1:")
    assert first["sites"][0]["text"].startswith("time.sleep(0.05)")
    assert first["saving_ns"] == pytest.approx(12 * 50e6, rel=0.2)
    # Each of two ranks has three layers of 4 MiB, in 12 steps. FSDP gathers them twice.
    whole_bytes = 2 * 3 * 12 * (4 << 20)
    sizes = {row["name"]: row["comm_bytes"] / whole_bytes for row in found["collectives"]}
    assert sizes == ({"all_reduce": 1} if case == "ddp" else {"all_gather": 2, "reduce_scatter": 1})
    assert all(row["group_size"] == 2 for row in found["collectives"])


def test_ranks_that_take_turns_on_one_gpu_keep_their_clock(report):
    found = report("--range", "steps", *sorted(KEPT.glob("real_ranks_fsdp_apart.rank*.nostall")))
    assert [file["skew_ns"] for file in found["files"]] == [0, 0]
    first = found["findings"][0]
    assert first["sites"][0]["text"].startswith("time.sleep(0.05)")
    assert first["saving_ns"] == pytest.approx(12 * 50e6, rel=0.2)


def test_kept_xla_modules_share_the_time_as_their_products_do(report):
    modules = {each["name"]: each for each in report(KEPT / "jax_modules.nostall")["xla_modules"]}
    short, long = modules["jit_short"], modules["jit_long"]
    assert (short["count"], long["count"]) == (21, 21)
    assert long["gpu_ns"] / short["gpu_ns"] == pytest.approx(12 / 4, rel=0.03)
    assert [thunk["operation"] for thunk in short["thunks"]] == ["jit(short)/dot_general"] * 4
    assert min(short["compile_ns"], long["compile_ns"]) > 0


def test_each_xla_module_gets_its_time(report, record_on_gpu):
    profile, printed = record_on_gpu("jax_modules.py", "jax")
    modules = {module["name"]: module for module in report(profile)["xla_modules"]}
    timed = json.loads(printed)
    assert list(timed) == ["jit_short", "jit_long"]
    for name, mean_ns in timed.items():
        module = modules[name]
        assert module["count"] == 21
        assert module["gpu_ns"] / module["count"] == pytest.approx(mean_ns, rel=0.05)
        assert module["compile_ns"] > 0
