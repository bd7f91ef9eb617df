"""A library's trials of its own kernels are start-up, unless they go on all through the run."""

import pytest

STEPS = 40


@pytest.fixture
def report_of(report, profile_of):
    return lambda case, module: report(profile_of(f"tuning.py {case}", "done", module))


@pytest.mark.parametrize(
    ("case", "module"),
    [("xla", "jax"), ("inductor", "torch"), ("cudnn", "torch")],
)
def test_tuning_once_is_neither_the_step_nor_a_stall(report_of, case, module):
    result = report_of(case, module)
    assert result["steps"]["count"] == pytest.approx(STEPS, abs=2)
    # Its convolutions do spend a third of each step on converting layouts.
    expected = ["changed_layout", "tuning_scratch"] if case == "cudnn" else []
    assert [finding["cause"] for finding in result["findings"]] == expected
    assert all(wait["count"] < STEPS for wait in result["waits"])


def test_nor_are_the_trials_of_tritons_autotuner(report, profile_of):
    result = report(profile_of("tuned.py", "2.0", "triton"))
    assert result["steps"]["count"] == pytest.approx(100, abs=2)
    assert result["findings"] == []


@pytest.mark.parametrize(
    ("case", "module", "steps", "cause", "advice"),
    [
        ("cudnn_new_shapes", "torch", STEPS, "tuning", "cudnn.benchmark = False"),
        ("xla_new_shapes", "jax", 6, "compiling", "Pad the inputs"),
    ],
)
def test_a_new_shape_in_every_step_is_one_finding(report_of, case, module, steps, cause, advice):
    result = report_of(case, module)
    assert result["steps"]["count"] == pytest.approx(steps, abs=1)
    found, *others = result["findings"]
    assert [each["cause"] for each in others] == (["tuning_scratch"] if cause == "tuning" else [])
    assert (found["kind"], found["cause"]) == ("host_bound", cause)
    assert advice in found["advice"]
    assert found["step_saving_ns"] > result["steps"]["step_ns"] / 2


@pytest.mark.parametrize("case", ["cudnn", "cudnn_new_shapes"])
def test_a_tuners_scratch_is_a_workspace_that_the_program_does_not_need(report_of, case):
    result = report_of(case, "torch")
    [found] = [each for each in result["findings"] if each["kind"] == "memory_use"]
    assert found["cause"] == "tuning_scratch"
    assert "cudnn.benchmark = True" in found["sites"][1]["text"]
    contents = result["contents"]
    assert contents["at_peak"]["workspaces_bytes"] >= found["saving_bytes"] > 1 << 30
    # The batches, two results, and a workspace of twice that for changing the layout.
    widest_bytes = 16 * 128 * 128 * (128 + STEPS) * 4
    assert contents["needed_bytes"] <= (STEPS + 4) * widest_bytes


def test_tritons_scratch_is_needed_however_little_is_free(report, profile_of):
    contents = report(profile_of("tuned.py", "2.0", "triton"))["contents"]
    # Two arrays, and what the tuner writes between its trials to clear the GPU's cache.
    assert contents["at_peak"]["workspaces_bytes"] == 256 << 20
    assert contents["needed_bytes"] == (2 * 512 + 256) << 20


def test_compiling_with_no_loop_is_cured_by_a_cache(report_of):
    [found] = report_of("no_loop", "cupy")["findings"]
    assert found["cause"] == "compiling"
    assert "CUPY_CACHE_DIR" in found["advice"]
