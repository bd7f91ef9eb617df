"""Programs that hang on a real GPU, alone and as two ranks of NCCL, and healthy ones that do not.

With NOSTALL_KEEP set to a folder, the profiles are copied there, to be kept in tests/profiles.
"""

import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
KEPT = Path(__file__).parents[1] / "profiles"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]


@pytest.fixture(params=["kept", "live"])
def stopped(request, nostall, report, need_gpu, keep, tmp_path):
    """stopped(program, case, *arguments) gives the report, and the lines that name that case."""

    def find(program, case, *arguments):
        source, profile = PROGRAMS / program, KEPT / f"{Path(program).stem}_{case}.nostall"
        if request.param == "live":
            need_gpu("cupy", "torch")
            profile = tmp_path / profile.name
            launcher = TORCHRUN if "ranks" in program else [sys.executable]
            nostall("run", "-o", profile, "--", *launcher, source, case, *arguments)
            keep(profile)
        lines = [line.strip() for line in source.read_text().splitlines()]
        return report(profile), {each for each in lines if case in each.partition("  # ")[2]}

    return find


def check_hang(found, lines, cause):
    first = found["findings"][0]
    assert (first["kind"], first["cause"]) == ("hang", cause)
    assert first["sites"][0]["text"] in lines
    assert lines <= {site["text"] for site in first["sites"][:3]}
    return first


@pytest.mark.parametrize(
    ("case", "ending", "cause"),
    [
        ("kernel", "SIGKILL", "endless_kernel"),
        ("graph", "SIGTERM", "endless_kernel"),
        ("event", "SIGTERM", "unwritten_value"),
        ("callback", "SIGTERM", "stuck_callback"),
        ("deadlock", "SIGINT", "deadlock"),
    ],
)
def test_a_hang_has_its_cause_and_lines(stopped, case, ending, cause):
    found, lines = stopped("hangs.py", case, ending)
    first = check_hang(found, lines, cause)
    assert first["waited_for"] == ("spin" if cause == "endless_kernel" else None)
    # Behind the blocking copy of the first case, CUPTI hands in no more times.
    assert case == "kernel" or found["devices"][0]["kernels"] >= 2 * 40


@pytest.mark.parametrize("case", ["long_kernel", "idle_server"])
def test_a_healthy_wait_is_no_hang(stopped, case):
    found, _ = stopped("hangs.py", case, "SIGINT")
    assert found["hang"] is None
    assert found["wall_ns"] > (10e9 if case == "long_kernel" else 4e9)


def test_a_skipped_collective_names_the_rank_that_never_came(stopped):
    found, lines = stopped("real_ranks.py", "skipped")
    assert "rank 1 never called" in check_hang(found, lines, "absent_rank")["title"]
    ranks = [
        (each["rank"], each["collective"], each["size_bytes"]) for each in found["hang"]["ranks"]
    ]
    assert ranks == [(0, "all_reduce", 4), (1, None, None)]


def test_ranks_in_different_collectives_have_both_lines(stopped):
    found, lines = stopped("real_ranks.py", "mismatched")
    check_hang(found, lines, "different_collectives")
    ranks = {
        each["rank"]: (each["collective"], each["size_bytes"]) for each in found["hang"]["ranks"]
    }
    assert ranks == {0: ("all_reduce", 4 << 20), 1: ("broadcast", 4096)}


def test_work_whose_times_are_lost_is_not_called_idling(nostall):
    printed = " ".join(nostall("report", KEPT / "hangs_untimed.nostall").stdout.split())
    assert "did finish, but have no times" in printed
    assert "GPU busy" not in printed
    assert "No GPU work" not in printed
