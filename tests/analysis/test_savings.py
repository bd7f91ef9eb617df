"""Holds the findings on real profiles to what fixing each program's source saved on the same GPU.

profiles/measured.json has those savings, and examples/*/cases.json the finding to expect.
"""

import json
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
MEASURED_S = json.loads((TESTS / "profiles" / "measured.json").read_text())
CASES = {
    name: case
    for listing in sorted(TESTS.parent.glob("examples/*/cases.json"))
    for name, case in json.loads(listing.read_text()).items()
}
HEALTHY = [name for name, case in CASES.items() if not case["kinds"]]
GIB = 1 << 30


def blames_culprit(finding, name):
    mark = f"CULPRIT {CASES[name].get('culprit', name)}"
    lines = [site["text"] or "" for site in finding["sites"][:3]]
    return finding["kind"] in CASES[name]["kinds"] and any(line.endswith(mark) for line in lines)


def test_every_case_that_saves_time_was_measured():
    other = {"leak", "split_pools_oom", *HEALTHY}
    assert set(MEASURED_S) == set(CASES) - other


@pytest.mark.parametrize("name", MEASURED_S)
def test_the_top_finding_names_the_line_and_the_saving(report, kept, name):
    result = report("--range", "measured", kept(name))
    top = result["findings"][0]
    assert blames_culprit(top, name)

    assert top["saving_ns"] / 1e9 == pytest.approx(MEASURED_S[name], rel=0.2)
    assert result["replayed_ns"] == pytest.approx(result["wall_ns"], rel=0.02)
    assert sum(f["saving_ns"] or 0 for f in result["findings"]) < result["unrecorded_ns"]


@pytest.mark.parametrize("name", MEASURED_S)
def test_it_comes_first_without_being_told_the_range(report, kept, name):
    result = report(kept(name))
    assert blames_culprit(result["findings"][0], name)
    assert len(result["findings"]) <= 3


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_gets_a_short_report_that_explains_its_waits(nostall, kept, name):
    summary = nostall("report", kept(name)).stdout.split("\nDevices")[0]
    assert "No stall found" in summary
    assert "that fill 100% of the GPU" in " ".join(summary.split())
    assert len(summary.splitlines()) <= 12


@pytest.mark.parametrize(
    ("name", "steps"),
    [("free_host", 40), ("item_sync", 200), ("optimizer_reads", 16), ("flax_train", 60)],
)
def test_the_step_is_found_without_nvtx(report, kept, name, steps):
    result = report(kept(name))
    assert result["steps"]["count"] == pytest.approx(steps, abs=3)
    measured_ns = report("--range", "measured", kept(name))["wall_ns"]
    assert result["steps"]["step_ns"] == pytest.approx(measured_ns / steps, rel=0.1)
    top = result["findings"][0]
    assert top["step_saving_ns"] == pytest.approx(MEASURED_S[name] * 1e9 / steps, rel=0.25)


@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [
        ("free_host", "blocking_free", "pinned buffers"),
        ("scratch_free", "blocking_free", "cudaFreeAsync"),
        ("unpooled", "no_pool", "cupy.cuda.set_allocator"),
        ("empty_cache", "empty_cache", "torch.cuda.empty_cache()"),
        ("async_pool", "release_threshold", "cudaMemPoolAttrReleaseThreshold"),
        ("default_stream", "barrier", "cudaStreamNonBlocking"),
        ("shared_default", "shared_by_threads", "--default-stream per-thread"),
        ("pageable_copy", "download", "cudaMallocHost"),
        ("pageable_upload", "upload", "pin_memory=True"),
        ("cupyx_scipy", "download", "cupyx.empty_pinned"),
        ("item_sync", "value_read", ".item()"),
        ("mask_sync", "data_dependent_shape", "torch.where"),
        ("flax_train", "blocking_call", "JAX arrays"),
        ("generate", "launch_bound", "static cache"),
        ("trainer", "data_loading", "dataloader_num_workers"),
    ],
)
def test_the_advice_fits_the_cause_and_the_library(report, kept, name, cause, advice):
    top = report("--range", "measured", kept(name))["findings"][0]
    assert top["cause"] == cause
    assert advice in top["advice"]


def test_a_small_batch_says_what_would_fill_the_gpu(report, kept):
    top = report(kept("small_batch"))["findings"][0]
    assert top["batch_size"] == 132 * 32  # multiprocessors, times the blocks that each holds
    assert "independent" in top["assumption"]


def test_a_leak_is_growth_from_step_to_step(report, kept):
    [leak] = [f for f in report(kept("leak"))["findings"] if f["kind"] == "leak"]
    assert blames_culprit(leak, "leak")
    assert leak["saving_bytes"] == pytest.approx(6.25 * GIB, rel=0.05)
    assert leak["saving_ns"] is None


def test_running_out_of_memory_names_who_asked_and_who_held(report, kept):
    first = report(kept("split_pools_oom"))["findings"][0]
    assert (first["kind"], first["cause"]) == ("out_of_memory", "fatal")
    asked, held = first["sites"][:2]
    assert "torch.ones" in asked["text"]
    assert "cp.ones" in held["text"]
    assert "Several libraries" in first["advice"]


@pytest.mark.parametrize("window", [[], ["--range", "measured"]])
def test_split_pools_save_what_emptying_them_does(report, kept, window):
    findings = report(*window, kept("split_pools"))["findings"]
    [idle] = [finding for finding in findings if finding["kind"] == "idle_pool"]
    assert idle["saving_bytes"] == pytest.approx(20 << 30, rel=0.01)
    assert ["CULPRIT split_pools" in site["text"] for site in idle["sites"]] == [True, True]
    assert report(kept("split_pools_oom_inside"))["findings"][0]["reason"] == "hoard"


def test_autograds_work_goes_to_the_backward_that_caused_it(report, kept):
    lines = report("--range", "measured", kept("optimizer_reads"))["lines"]
    assert lines[0]["text"] == "loss.backward()" or lines[1]["text"] == "loss.backward()"
    assert all(line["line"] for line in lines)


def test_a_site_deep_in_a_framework_names_the_library_frame_too(report, kept):
    site = report(kept("trainer"))["findings"][0]["sites"][0]
    assert site["library"]["file"].endswith("torch/utils/data/dataloader.py")


def test_one_threads_free_is_seen_to_hold_up_the_others(report, kept):
    waits = report(kept("worker_threads"))["waits"]
    assert any("another thread's cudaFree" in wait["reason"] for wait in waits)


def test_a_training_profile_takes_under_20_bytes_an_event(report, kept):
    profile = kept("optimizer_reads")
    assert profile.stat().st_size < 20 * report(profile)["events"]


def test_the_line_that_swapped_the_allocator_is_named(report, kept):
    sites = report(kept("swapped_allocator"))["findings"][0]["sites"]
    [swap] = [site for site in sites if site["is_swap"]]
    assert (Path(swap["file"]).name, swap["line"]) == ("dataframes.py", 6)


def test_a_thread_that_waits_for_anothers_free_is_not_waiting_for_the_gpu(report, kept):
    findings = report("--range", "measured", kept("nvcomp_threads"))["findings"]
    assert [finding["kind"] for finding in findings] == ["allocator", "small_batch"]


def test_a_program_that_never_waits_for_its_last_work_gains_from_faster_kernels(report):
    found = report(TESTS / "memory_use" / "results" / "large_batch.nostall")
    first = found["findings"][0]
    assert first["cause"] == "no_tensor_cores"
    assert first["step_saving_ns"] > found["steps"]["step_ns"] / 2


@pytest.mark.parametrize(
    ("name", "added_ns"),
    [
        ("launch", 1887),
        ("memset", 1634),
        ("idle_sync", 820),
        ("range", 401),
        ("small_allocation_and_free", 3003),
        ("pooled_allocation_and_free", 3010),
    ],
)
def test_the_replay_takes_out_what_recording_added_to_each_call(report, kept, name, added_ns):
    """The figures are what bench/call_costs.cu printed, less those of the run just before it."""
    result = report("--range", name, kept("call_costs"))
    taken_out_ns = (result["replayed_ns"] - result["unrecorded_ns"]) / 2000
    assert taken_out_ns == pytest.approx(added_ns, rel=0.2)
