"""Jobs of many ranks: overlap, clocks, the straggler, and one profile for each rank."""

import os
import random
from pathlib import Path

import pytest

KEPT = Path(__file__).parents[1] / "profiles"


@pytest.fixture
def job(traces, tmp_path):
    """job(*options) gives the trace of each rank, from its options for traces.rank."""
    return lambda *all_options: [
        traces.rank(number, **options).save(tmp_path / f"rank{number}.json")
        for number, options in enumerate(all_options)
    ]


@pytest.mark.parametrize("seed", range(30))
def test_the_sweep_equals_a_brute_force_count(report, traces, tmp_path, seed):
    draw, trace = random.Random(seed), traces.Torch()
    names = {"all_reduce": "ncclKernel_AllReduce", "broadcast": "ncclKernel_Broadcast", "": "gemm"}
    moments = {name: set() for name in [*names, "window"]}
    for name in [*draw.choices(list(moments), k=draw.randint(1, 60)), "window", "all_reduce"]:
        start, length = draw.randrange(300), draw.randint(1, draw.choice([3, 30, 200]))
        moments[name] |= set(range(start, start + length))
        if name == "window":
            trace.add("user_annotation", name, start, length)
        else:
            trace.work("kernel", names[name], start, length, stream=draw.randrange(4))
    window = moments["window"] if seed % 2 else set(range(1000))
    found = report(*["--range", "window"] * (seed % 2), trace.save(tmp_path / "trace"))
    comm, compute = (moments["all_reduce"] | moments["broadcast"]) & window, moments[""] & window
    want = {"busy_ns": comm | compute, "comm_ns": comm, "compute_ns": compute}
    want |= {"comm_hidden_ns": comm & compute, "comm_exposed_ns": comm - compute}
    for field, inside in want.items():
        assert sum(device[field] for device in found["devices"]) == 1000 * len(inside), field
    own = {name: moments[name] & window for name in ("all_reduce", "broadcast")}
    assert {
        row["name"]: (row["comm_ns"], row["comm_hidden_ns"]) for row in found["collectives"]
    } == {
        name: (1000 * len(inside), 1000 * len(inside & compute))
        for name, inside in own.items()
        if inside
    }


def test_a_planted_skew_and_straggler_are_found(nostall, report, job, tmp_path):
    skews = [0, 37_000, -2_500_000, 1234]
    paths = job(
        *[
            {"skew_us": skew, "extra_us": 1500 * (n == 2), "slowest_us": 1500, "jitter_us": 8}
            for n, skew in enumerate(skews)
        ]
    )
    done = nostall("combine", "-o", tmp_path / "job", *paths)
    assert (done.returncode, done.stdout) == (0, "")
    assert "by their shared collectives" in done.stderr
    found = report(tmp_path / "job")
    assert found == report(*paths)
    assert [file["skew_ns"] / 1000 for file in found["files"]] == pytest.approx(skews, abs=8)
    assert (found["straggler"]["rank"], found["straggler"]["count"]) == (2, 20)
    waits = [device["comm_wait_ns"] / 20_000 for device in found["devices"]]
    assert waits == pytest.approx([1500, 1500, 0, 1500], abs=16)
    finding = found["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("exposed_comm", "straggler")
    assert "rank 2" in finding["title"]
    assert finding["step_saving_ns"] == pytest.approx(2_000_000, rel=0.1)
    (collective,) = found["collectives"]
    assert (collective["name"], collective["count"], collective["comm_bytes"]) == (
        "all_reduce",
        80,
        80 << 22,
    )


def test_even_ranks_have_no_straggler(report, job):
    found = report(*job(*[{"jitter_us": 8}] * 4))
    (finding,) = found["findings"]
    assert (found["straggler"], finding["kind"], finding["cause"]) == (
        None,
        "exposed_comm",
        "not_overlapped",
    )
    assert finding["step_saving_ns"] == pytest.approx(500_000, rel=0.1)
    assert found["collectives"][0]["bytes_per_second"] == pytest.approx(
        (4 << 20) / 500e-6, rel=0.01
    )


def test_hidden_communication_is_no_finding(report, traces, tmp_path):
    trace = traces.Torch()
    for step in range(20):
        trace.launch("gemm", 20 * step, 10 + 1000 * step, 999)
        trace.launch(
            traces.ALL_REDUCE, 20 * step + 8, 1009 + 1000 * step, 600 if step < 19 else 1, stream=20
        )
    assert report(trace.save(tmp_path / "trace"))["findings"] == []


def test_kernels_alone_are_enough(report, traces, tmp_path):
    for number in range(2):
        trace = traces.rank(number, extra_us=900 * number, slowest_us=900)
        trace.events = [event for event in trace.events if event["cat"] == "kernel"]
        trace.save(tmp_path / f"{number}.json")
    (finding,) = report(*tmp_path.iterdir())["findings"]
    assert "rank 1" in finding["title"]


def test_traces_that_begin_and_end_at_different_steps(report, job):
    found = report(
        *job(
            {"first": 7, "steps": 60},
            {"skew_us": 9000, "steps": 41},
            {"skew_us": -80_000, "first": 30, "steps": 70},
        )
    )
    assert [file["skew_ns"] for file in found["files"]] == [0, 9_000_000, -80_000_000]


def test_without_collectives_the_wall_clock_is_used(nostall, report, traces, tmp_path):
    first, second = traces.item_loop(), traces.item_loop()
    second.members["baseTimeNanoseconds"] += 5_000_000
    paths = first.save(tmp_path / "a"), second.save(tmp_path / "b")
    found = report(*paths)
    assert [(file["aligned_by"], file["skew_ns"]) for file in found["files"]] == [
        ("wall_clock", None)
    ] * 2
    assert found["wall_ns"] == report(paths[0])["wall_ns"] + 5_000_000
    assert "by the wall clock" in nostall("report", *paths).stdout


def test_hosts_do_not_share_gpus_or_processes(report, traces, tmp_path):
    for number in range(2):
        trace = traces.rank(number, host_name=f"node{number}")
        trace.memory(5_000_001, 100, 0x10, 100, 1000 + number)
        trace.save(tmp_path / f"{number}.json")
    found = report(*sorted(tmp_path.iterdir()))
    places = [
        (row["host"], row["process"], row["device"], row["kernels"]) for row in found["devices"]
    ]
    assert places == [("node0", 100, 0, 40), ("node1", 100, 0, 40)]
    assert found["memory"]["device"]["peak_bytes"] == 1001


def test_hundreds_of_ranks_give_a_short_report(nostall, job):
    options = [
        {"steps": 8, "skew_us": 97 * n, "extra_us": 900 * (n == 211), "slowest_us": 900}
        for n in range(300)
    ]
    text = nostall("report", *job(*options)).stdout
    assert "The other ranks wait for rank 211" in text
    assert len(text.splitlines()) < 80


def test_recorded_profiles_keep_their_figures_when_combined(report):
    paths = [KEPT / "jax_steps.nostall", KEPT / "item_sync.nostall"]
    whole, parts = report(*paths), [report(path) for path in paths]
    assert whole["devices"] == parts[0]["devices"] + parts[1]["devices"]
    assert whole["xla_modules"] == parts[0]["xla_modules"]
    assert whole["events"] == sum(part["events"] for part in parts)


@pytest.mark.parametrize("name", ["jax_steps", "flax_train"])
def test_xla_modules_of_real_programs_agree_with_their_ranges(report, name):
    found = report(KEPT / f"{name}.nostall")
    module = found["xla_modules"][0]
    ending = f"hlo_module={module['name']},program_id={module['program_id']}#"
    ranges = [row for row in found["ranges"] if row["range"].endswith(ending)]
    assert module["count"] == sum(row["count"] for row in ranges) >= 20
    assert module["gpu_ns"] == pytest.approx(sum(row["gpu_ns"] for row in ranges), rel=0.02)
    assert module["gpu_ns"] == pytest.approx(
        sum(thunk["gpu_ns"] for thunk in module["thunks"]), rel=0.02
    )
    assert module["compile_ns"] > 100_000_000


def test_combine_refuses_mistakes(nostall, job, tmp_path):
    first, second = job({}, {})
    before = first.read_bytes()
    assert nostall("combine", first, second).returncode == 2
    assert nostall("combine", "-o", first, first, second).returncode == 2
    assert nostall("report", "--save", first, first).returncode == 2
    for other, words in ((first, "the same recording"), (tmp_path / "missing", "missing")):
        done = nostall("combine", "-o", tmp_path / "out", first, other)
        assert (done.returncode, words in done.stderr) == (1, True)
    assert (first.read_bytes(), (tmp_path / "out").exists()) == (before, False)


@pytest.mark.parametrize("variable", ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"])
@pytest.mark.parametrize(("flags", "stem"), [([], "sh"), (["-o", "out.nostall"], "out")])
def test_ranks_never_overwrite_each_other(record_job, report, tmp_path, variable, flags, stem):
    record_job([{variable: n} for n in "012"], *flags)
    assert sorted(os.listdir(tmp_path)) == [f"{stem}.rank{n}.nostall" for n in range(3)]
    assert len(report(*tmp_path.iterdir())["devices"]) == 3


@pytest.mark.parametrize(
    ("output", "env", "written"),
    [
        ("out-%q{RANK}-1", {"RANK": "4"}, "out-4-1"),
        ("out.4.nostall", {"RANK": "4"}, "out.4.nostall"),
        ("run4_1", {"RANK": "4"}, "run4_1.rank4"),
        ("out", {"RANK": "0", "WORLD_SIZE": "1"}, "out"),
        ("out", {"SLURM_PROCID": "0", "SLURM_JOB_ID": "9"}, "out"),
        ("out", {"SLURM_PROCID": "1", "RANK": "9", "LOCAL_RANK": "1"}, "out.rank9"),
        ("out", {"RANK": "1", "OMPI_COMM_WORLD_RANK": "9"}, "out.rank9"),
    ],
)
def test_the_name_inside_a_launcher(nostall, fake_gpu, tmp_path, output, env, written):
    assert nostall("run", "-o", output, "true", env=fake_gpu | env, cwd=tmp_path).returncode == 0
    assert os.listdir(tmp_path) == [written]


@pytest.fixture
def record_rank(nostall, build, fake_gpu, tmp_path):
    """record_rank(output, rank, **variables) records one process to its end, in tmp_path."""

    def run(output, rank, *prefix, **variables):
        env = fake_gpu | variables | ({} if rank is None else {"RANK": str(rank)})
        command = [*prefix, build / "fake" / "programs" / "work", "launches"]
        assert nostall("run", "-o", output, *command, env=env, cwd=tmp_path).returncode == 0
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    return run


@pytest.mark.parametrize("prefix", [[], ["env", "-u", "RANK"]], ids=["ranked", "unranked"])
def test_ranks_in_turn_keep_their_profiles_under_a_name_of_the_job(record_rank, prefix):
    before = {}
    for rank in (0, 1, 2, 1, 0, 2):
        after = record_rank("job.%q{JOB}.nostall", rank, *prefix, JOB="5")
        changed = [name for name in after if after[name] != before.get(name)]
        assert changed == [f"job.5.rank{rank}.nostall" if rank else "job.5.nostall"]
        before = after


def test_ranks_at_once_are_all_read_under_a_name_of_the_job(record_job, report, tmp_path):
    job = [{"RANK": n, "WORLD_SIZE": "4", "JOB": "5"} for n in "0123"]
    for _ in range(2):
        record_job(job, "-o", "job.%q{JOB}.nostall")
        assert [path.suffix for path in tmp_path.iterdir()] == [".nostall"] * 4
        assert sorted(row["rank"] for row in report(tmp_path)["devices"]) == [0, 1, 2, 3]


def test_a_number_in_a_shared_name_is_not_the_rank(record_job, record_rank, tmp_path):
    earlier = record_rank("exp1.nostall", None)["exp1.nostall"]
    record_job([{"RANK": n} for n in "012"], "-o", "exp1.nostall")
    assert (tmp_path / "exp1.nostall").read_bytes() == earlier
    assert set(os.listdir(tmp_path)) == {"exp1.nostall"} | {f"exp1.rank{n}.nostall" for n in "012"}


@pytest.mark.parametrize("output", ["run.1.nostall", "run.%q{LOCAL_RANK}.nostall"])
@pytest.mark.parametrize("earlier_rank", [None, 9])
def test_a_ranks_own_name_holds_and_spares_another_jobs_profile(record_rank, output, earlier_rank):
    earlier = record_rank("run.%q{N}.nostall", earlier_rank, **torchrun("old"), N="1")
    for _ in range(2):
        files = record_rank(output, 1, **torchrun("new"))
        assert sorted(files) == ["run.1.nostall", "run.1.nostall.old"]
        assert files["run.1.nostall.old"] == earlier["run.1.nostall"]


def torchrun(job):
    return {"LOCAL_RANK": "1", "TORCHELASTIC_RUN_ID": job}
