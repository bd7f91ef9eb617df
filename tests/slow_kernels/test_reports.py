"""What the reports of the recorded programs say, besides their savings."""

from pathlib import Path

import pytest

RESULTS = Path(__file__).with_name("results")
BLIND = Path(__file__).parents[1] / "blind" / "results"


def operator_of(result, name, is_backward=False):
    rows = result["gpu_time"]["operators"]
    return next(row for row in rows if (row["name"], row["is_backward"]) == (name, is_backward))


@pytest.mark.parametrize(
    "name", ["torch_sliver_cumsum", "torch_unaligned_odd", "jax_attention_written"]
)
def test_the_last_wait_of_a_run_hides_no_slow_kernel(report, name):
    profile = RESULTS / f"{name}.nostall"
    timed, whole = (report(*flags, profile)["findings"][0] for flags in (["--range=measured"], []))
    assert whole["cause"] == timed["cause"]
    assert whole["saving_ns"] > 0.9 * timed["saving_ns"]


def test_layers_that_launch_the_same_kernels_are_counted_by_their_modules(report):
    result = report("--range=measured", RESULTS / "torch_layout_plain.nostall")
    assert result["steps"]["count"] == 12
    assert report(RESULTS / "torch_layout_plain.nostall")["steps"]["count"] == 12


def test_layers_of_several_types_have_none(report):
    modules = report(RESULTS / "torch_layout_plain.nostall")["gpu_time"]["modules"]
    assert {each["path"]: each["type"] for each in modules}["Sequential.*"] is None


def test_a_rate_is_that_of_the_operator_and_not_of_its_first_copy(report):
    result = report(BLIND / "batch9" / "retina_screening.nostall")
    row, steps = operator_of(result, "conv2d"), result["steps"]["count"]
    operations = 2 * 32 * 3 * 512 * 512 * 41 * 41
    assert row["flops"] == pytest.approx(operations * steps / row["gpu_ns"] * 1e9, rel=0.05)


@pytest.mark.parametrize("is_backward", [False, True])
def test_a_batch_norm_has_the_rate_of_its_images(report, is_backward):
    result = report(RESULTS.parents[1] / "profiles" / "train.nostall")
    row = operator_of(result, "batch_norm", is_backward)
    moved_bytes = (3 if is_backward else 2) * 2 * 256 * 256 * 32 * 32
    calls = row["bytes_per_s"] * row["gpu_ns"] / 1e9 / moved_bytes / result["steps"]["count"]
    # ResNet-50 has four norms of that size.
    assert calls == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(
    "profile",
    [BLIND / "batch14/biopsy_features.nostall", RESULTS / "torch_layout_resnet_inference.nostall"],
    ids=lambda path: path.stem,
)
def test_no_convolution_or_norm_passes_the_peak(report, profile):
    rows = report(profile)["gpu_time"]["operators"]
    shares = [row["peak_share"] for row in rows if row["name"] in ("conv2d", "batch_norm")]
    assert 0 < max(filter(None, shares)) < 1
