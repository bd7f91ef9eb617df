"""Which files are one GPU, one process and one job."""

import os
from pathlib import Path

import pytest

KEPT = Path(__file__).parents[1] / "profiles"
GIB = 1 << 30
SECOND_US = 1_000_000


def of_job(rank, size=None):
    return {"distributedInfo": {"rank": rank} | ({"world_size": size} if size else {})}


@pytest.fixture
def saved(tmp_path):
    """saved(traces) gives their files."""
    return lambda traces: [trace.save(tmp_path / f"{n}.json") for n, trace in enumerate(traces)]


@pytest.fixture
def refused(nostall):
    """refused(paths) gives the reason, and the names of the files that it says to move away."""

    def run(paths):
        done = nostall("report", *paths)
        assert (done.returncode, done.stdout) == (1, "")
        assert "not of one job" in done.stderr
        reason, strays = done.stderr.strip().split("move away ")
        return reason, [os.path.basename(path) for path in strays.split(", ")]

    return run


@pytest.mark.parametrize("has_hosts", [False, True])
@pytest.mark.parametrize("has_ranks", [False, True])
def test_the_peak_is_that_of_the_fullest_gpu(report, traces, saved, has_hosts, has_ranks):
    job = []
    for rank in range(64):
        members = of_job(rank) if has_ranks else {}
        members |= {"host_name": f"node{rank // 8}"} if has_hosts else {}
        job.append(traces.holding(30 * GIB + rank, pid=100 + rank % 8, **members))
        job[-1].events[0]["args"]["Device Id"] = rank % 8
        for event in job[-1].events[2::2]:
            event["args"]["device"] = rank % 8
    found = report(*saved(job))
    assert (len(found["devices"]), found["memory"]["device"]["peak_bytes"]) == (64, 30 * GIB + 63)
    assert not any("the same one" in note for note in found["notes"])


def test_missing_ranks_are_counted(nostall, report, traces, saved, tmp_path):
    def said(*files):
        return [note for note in report(*files)["notes"] if "of the job's" in note]

    paths = saved(traces.holding(GIB, **of_job(rank, 4)) for rank in range(4))
    note = "Note: this covers 2 of the job's 4 ranks, and lacks rank 1 and 1 more."
    assert note in nostall("report", paths[0], paths[3]).stdout
    assert nostall("combine", "-o", tmp_path / "half", paths[0], paths[3]).returncode == 0
    assert said(paths[0], paths[3]) == said(tmp_path / "half") == [note]
    assert said(*paths) == said(tmp_path / "half", *paths[1:3]) == []
    assert "1 of the job's 4 ranks" in said(paths[2])[0]


def test_gpus_that_may_be_one_are_named(report, traces, saved):
    found = report(*saved(traces.holding(GIB, pid=pid, host_name="node") for pid in (1, 2)))
    assert found["memory"]["device"]["peak_bytes"] == GIB
    assert any("whether their GPU 0 is the same one" in note for note in found["notes"])


def test_the_logs_of_ranks_are_not_added_up(report, traces, tmp_path):
    logs = [[(5, 0, "", {"device": (size,) * 3})] for size in (700, 900)]
    paths = [traces.raft(tmp_path / str(n), log=log) for n, log in enumerate(logs)]
    assert report(*paths)["memory"]["device"]["peak_bytes"] == 900


@pytest.mark.parametrize("members", [{}, {"host_name": "node"}, of_job(3, 8)], ids=range(3))
def test_cycles_are_one_gpu(nostall, report, traces, saved, tmp_path, members):
    paths = saved(traces.holding(n * GIB, at=60 * n * SECOND_US, **members) for n in (2, 3, 1))
    found, alone = report(*paths), report(paths[0])
    (device,) = found["devices"]
    assert (device["kernels"], device["busy_ns"]) == (6, 3 * alone["devices"][0]["busy_ns"])
    assert [pool["peak_bytes"] for pool in found["pools"]] == [3 * GIB]
    assert found["memory"]["device"]["peak_bytes"] == 3 * GIB
    # The minutes between the cycles are neither idle time nor a stall.
    assert (found["wall_ns"], found["findings"]) == (3 * alone["wall_ns"], [])
    assert device["span_ns"] <= found["wall_ns"]
    assert nostall("combine", "-o", tmp_path / "job", *paths).returncode == 0
    assert report(tmp_path / "job") == found


@pytest.mark.parametrize("members", [{}, {"host_name": "node"}, of_job(3, 8)], ids=range(3))
def test_a_combined_profile_takes_later_cycles(nostall, report, traces, saved, tmp_path, members):
    paths = saved(traces.holding(n * GIB, at=60 * n * SECOND_US, **members) for n in (1, 2, 3))
    assert nostall("combine", "-o", tmp_path / "job", *paths[:2]).returncode == 0
    assert report(tmp_path / "job", paths[2])["devices"] == report(*paths)["devices"]


@pytest.mark.parametrize("kind", ["cycles", "processes", "recorded"])
@pytest.mark.parametrize("again", [0, 1])
def test_no_file_counts_twice_by_being_in_a_combined_profile(
    nostall, traces, saved, tmp_path, kind, again
):
    paths = {
        "cycles": lambda: saved(traces.holding(GIB, at=60 * n * SECOND_US) for n in (1, 2)),
        "processes": lambda: saved(traces.holding(GIB, pid=pid) for pid in (1, 2)),
        "recorded": lambda: [KEPT / "jax_steps.nostall", KEPT / "item_sync.nostall"],
    }[kind]()
    job = tmp_path / "job"
    assert nostall("combine", "-o", job, *paths).returncode == 0
    for files in ([job, paths[again]], [paths[again], job]):
        done = nostall("report", *files)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"{job} is a combined profile" in done.stderr
        assert f"time of {paths[again]};" in done.stderr


def test_cycles_keep_the_findings_of_each(report, traces, saved):
    cycles = [traces.item_loop(python=True) for _ in range(2)]
    cycles[1].members["baseTimeNanoseconds"] += 30 * 10**9
    paths = saved(cycles)
    (alone,), (both,) = report(paths[0])["findings"], report(*paths)["findings"]
    assert (both["kind"], both["count"], len(both["sites"])) == ("host_sync", 40, 1)
    assert both["saving_ns"] == pytest.approx(2 * alone["saving_ns"], rel=0.06)


def test_the_cycles_of_ranks_are_aligned_in_pairs(report, traces, saved):
    found = report(
        *saved(
            traces.rank(
                n, extra_us=900 * n, slowest_us=900, skew_us=cycle * 5 * SECOND_US + 37_000 * n
            )
            for cycle in range(3)
            for n in range(2)
        )
    )
    assert [(row["rank"], row["kernels"]) for row in found["devices"]] == [(0, 120), (1, 120)]
    assert [file["skew_ns"] for file in found["files"]] == [0] * 3 + [37_000_000] * 3
    assert (found["straggler"]["rank"], found["straggler"]["count"]) == (1, 60)


def test_the_capture_ranges_of_nsight_are_cycles(report, traces, tmp_path):
    for n in range(2):
        export = traces.nsight_loop(3, detail=True)
        export.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=traces.BASE_NS + n * 60 * 10**9)
        export.save(tmp_path / f"{n}.sqlite")
    found = report(tmp_path)
    assert [(row["rank"], row["kernels"]) for row in found["devices"]] == [(3, 6)]
    assert found["memory"]["device"]["peak_bytes"] == 64 << 20


def test_drift_between_clocks_is_corrected(report, traces, saved):
    job = [traces.rank(n, steps=3000) for n in range(2)]
    for event in job[1].events:
        event["ts"] = round(event["ts"] + 80e-6 * (event["ts"] - 5 * SECOND_US), 3)
    found = report(*saved(job))
    # Uncorrected, the ends would be 0.7 ms apart by the last step.
    assert all(0 <= row["comm_wait_ns"] < 3000 * 2000 for row in found["devices"])
    assert found["straggler"] is None


@pytest.mark.parametrize("age_s", [0, 3600])
def test_ranks_of_an_earlier_larger_job_are_refused(traces, saved, refused, age_s):
    now = 4000 * SECOND_US
    job = [traces.holding(GIB, now, **of_job(rank, 2)) for rank in range(2)]
    job += [traces.holding(GIB, now - 1 - age_s * SECOND_US, **of_job(rank, 4)) for rank in (2, 3)]
    reason, strays = refused(saved(job))
    assert ("a job of 4 ranks" in reason, strays) == (True, ["2.json", "3.json"])


def test_with_no_world_size_the_times_tell(traces, saved, refused):
    job = [traces.holding(GIB, (4000 if n < 2 else 400) * SECOND_US, **of_job(n)) for n in range(4)]
    reason, strays = refused(saved(job))
    assert (" before " in reason, strays) == (True, ["2.json", "3.json"])


def test_equal_collectives_do_not_pass_an_old_job_off_as_skew(traces, saved, refused):
    job = [traces.rank(n, skew_us=3600 * SECOND_US * (n < 2)) for n in range(3)]
    assert refused(saved(job))[1] == ["2.json"]


def test_a_rank_of_two_runs_is_refused(traces, saved, refused):
    job = [traces.holding(GIB, pid * SECOND_US, pid=pid, **of_job(0, 2)) for pid in (1, 2)]
    reason, strays = refused(saved(job))
    assert ("both have rank 0" in reason, strays) == (True, ["0.json"])


def cycle(traces, at_s, steps, **members):
    trace = traces.holding(GIB, at_s * SECOND_US, **members)
    for n, step in enumerate(steps):
        at = at_s * SECOND_US + 1000 * n
        trace.add("user_annotation", f"ProfilerStep#{step}", at, 1000)
        trace.add("user_annotation", "layer#0", at + 1, 50)
    return trace


@pytest.mark.parametrize("members", [{}, {"host_name": "node"}, of_job(3, 8)], ids=range(3))
def test_steps_that_start_again_are_a_rerun(report, traces, saved, refused, members):
    day_s = 86_400
    runs = [(10, [2, 3]), (20, [7]), (day_s, [2, 3]), (day_s + 10, [7]), (2 * day_s, [12, 13])]
    paths = saved(cycle(traces, *run, **members) for run in runs)
    assert refused(paths)[1] == ["0.json", "1.json"]
    assert refused([paths[1], paths[3]])[1] == ["1.json"]
    found = report(*paths[2:])
    assert len(found["devices"]) == 1
    assert not any("earlier job" in note for note in found["notes"])


@pytest.mark.parametrize(("pause_s", "is_noted"), [(10, False), (86_400, True)])
def test_a_late_cycle_that_may_be_a_rerun_is_named(report, traces, saved, pause_s, is_noted):
    found = report(*saved(cycle(traces, at_s, []) for at_s in (5, 5 + pause_s)))
    assert len(found["devices"]) == 1
    assert any("earlier job" in note for note in found["notes"]) == is_noted


@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        ({"WORLD_SIZE": "3"}, {"WORLD_SIZE": "2"}, "a job of 3 ranks"),
        ({"TORCHELASTIC_RUN_ID": "old"}, {"TORCHELASTIC_RUN_ID": "new"}, "from job old"),
        ({}, {}, " before "),
    ],
)
def test_recorded_ranks_of_an_earlier_job_are_refused(
    record_job, tmp_path, refused, earlier, later, words
):
    for ranks, variables in (("012", earlier), ("01", later)):
        record_job(variables | {"LOCAL_RANK": "0", "RANK": n} for n in ranks)
    reason, strays = refused(sorted(tmp_path.glob("sh.rank?.nostall")))
    assert (words in reason, strays) == (True, ["sh.rank2.nostall"])
