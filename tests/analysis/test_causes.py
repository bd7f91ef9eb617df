"""One cause is one finding with all that it costs, on programs that were recorded on a GPU."""

from pathlib import Path

import pytest

RESULTS = Path(__file__).parents[1] / "blind" / "results"


@pytest.fixture
def report_of(report):
    def find(name, *flags):
        [profile] = RESULTS.glob(f"*/{name}.nostall")
        return report(*flags, profile)

    return find


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bid_scorer", "graph_building"),
        ("jet_tagger", "evaluating"),
        ("leaf_diagnosis", "model_setup"),
        ("machine_replacement", "value_read"),
        ("neural_field_fit", "nan_checks"),
        ("sonar_filter", "serial_copies"),
        ("weather_downscaler", "logging"),
    ],
)
def test_a_cause_takes_what_comes_with_it(report_of, name, cause):
    first, *others = report_of(name, "--range", "measured")["findings"]
    assert first["cause"] == cause
    assert first["saving_ns"] > 4 * sum(other["saving_ns"] for other in others)


@pytest.mark.parametrize(
    ("name", "how_often"),
    [("leaf_diagnosis", "at every step"), ("barley_yield_folds", "again and again")],
)
def test_a_title_claims_every_step_only_where_that_was_seen(report_of, name, how_often):
    [found] = (each for each in report_of(name)["findings"] if each["cause"] == "model_setup")
    assert found["title"].endswith(how_often)


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("patch_mixer", "blocking_launch", "CUDA_LAUNCH_BLOCKING"),
        ("gesture_clips", "data_loading", "transforms on the GPU"),
        ("radar_integrator", "page_migration", "cudaMemPrefetchAsync"),
    ],
)
def test_the_first_finding_has_the_fix(report_of, name, cause, words):
    first = report_of(name)["findings"][0]
    assert first["cause"] == cause
    assert words in first["advice"]


def test_a_loop_of_compiled_calls_is_bound_by_its_launches(report_of):
    findings = report_of("example_influence", "--range", "measured")["findings"]
    costliest = max(findings, key=lambda finding: finding["saving_ns"])
    assert costliest["cause"] == "launch_bound"
    assert "jax.vmap" in costliest["advice"]


def test_a_copy_and_its_sync_are_one_wait(report_of):
    result = report_of("machine_replacement", "--range", "measured")
    assert result["findings"][0]["count"] == result["steps"]["count"]


def test_an_import_in_the_first_round_is_no_stall(report_of):
    first, *others = report_of("factor_exposures")["findings"]
    assert first["cause"] == "item_loop"
    assert all(other["saving_ns"] < first["saving_ns"] / 10 for other in others)


def test_overlapping_copies_leaves_the_last_wait(report_of):
    timed, whole = (
        report_of("sonar_filter", *flags)["findings"][0]["saving_ns"]
        for flags in (["--range", "measured"], [])
    )
    # The whole run has 308 chunks, and the range 300 of them.
    assert whole == pytest.approx(timed * 308 / 300, rel=0.02)
