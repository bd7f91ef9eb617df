"""One cause is one finding with all that it costs, on programs that were recorded on a GPU."""

import re
from pathlib import Path

import pytest

RESULTS = Path(__file__).parents[1] / "blind" / "results"
RESNET = Path(__file__).parents[1] / "memory_use" / "results" / "resnet.nostall"


def titles_of(result):
    return [each["title"] for each in result["findings"]]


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


def test_an_import_is_no_part_of_the_cause_that_sets_it_off(report_of):
    # The first optimiser imports torch._dynamo, which takes 1.3 s.
    findings = report_of("solubility_folds", "--range", "measured")["findings"]
    assert all(each["saving_ns"] < 0.3e9 for each in findings if each["cause"] == "model_setup")


@pytest.mark.parametrize("name", ["crossing_lights", "coral_survey", "reply_drafter"])
def test_a_chance_rise_in_samples_is_no_growth(report_of, name):
    assert "The host's work grows with every step" not in titles_of(report_of(name))


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("climate_emulator", "The GPU idles while the host waits for XLA's own threads"),
        ("film_grain_remover", "The GPU idles while the backward pass runs on the host"),
    ],
)
def test_a_wait_for_a_librarys_thread_is_not_the_users(report_of, name, title):
    assert title in titles_of(report_of(name))


def test_a_log_before_an_upload_prepares_no_input(report_of):
    assert not any("input" in title for title in titles_of(report_of("contract_embedder")))


def test_an_array_that_jax_uploads_on_another_thread_is_input(report_of):
    first = report_of("seabed_depths", "--range", "measured")["findings"][0]
    assert first["title"] == "The GPU idles while the host prepares its input"
    assert "computing in `random_standard_uniform_fill_f`" in first["detail"]


def test_pauses_that_the_gpu_hides_until_another_fix_are_given_too(report_of):
    second = report_of("radio_voices", "--range", "measured")["findings"][1]
    paused_ms = float(re.match(r"The host's pauses took ([\d.]+) ms", second["detail"])[1])
    assert second["saving_ns"] / 1e6 <= paused_ms


def test_stacked_items_take_as_long_as_the_longest(report, kept):
    assert all(each["saving_ns"] < 0.1e9 for each in report(kept("hangs_long_kernel"))["findings"])


def test_layers_before_a_failure_are_no_steps(report_of):
    assert report_of("bird_species")["steps"] is None


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("patent_index", "host_work"),  # cuDNN plans attention in the first step
        ("leaf_diagnosis", "convolution_planning"),
        ("road_segmenter", "small_batch"),  # a batch norm has a block for each channel
    ],
)
def test_advice_that_would_change_nothing_is_not_given(report_of, name, cause):
    assert cause not in [each["cause"] for each in report_of(name)["findings"]]


def test_an_operator_of_cupys_gets_cupys_switch(report_of):
    assert any("CUPY_TF32=1" in each["advice"] for each in report_of("mineral_spectra")["findings"])


def test_a_thread_that_computes_is_not_said_to_wait(report_of):
    assert not any("waits for something" in title for title in titles_of(report_of("folk_tunes")))


@pytest.mark.parametrize("name", ["dqn_learner", "click_model", "fraud_detector", "photo_upscaler"])
def test_a_graph_takes_the_upkeep_of_autograd_and_the_optimiser_with_it(report_of, name):
    found = {each["cause"]: each for each in report_of(name)["findings"]}
    rest = found.get("host_work", {"title": "", "saving_ns": 0})
    assert "backward pass" not in rest["title"]
    assert found["launch_bound"]["saving_ns"] > 2 * rest["saving_ns"]


@pytest.mark.parametrize("name", ["film_grain_remover", "folk_tunes"])
def test_the_wait_of_autograds_thread_is_at_the_line_that_hands_over(report_of, name):
    [found] = (each for each in report_of(name)["findings"] if each["cause"] == "host_work")
    assert "backward()" in found["sites"][0]["text"]


@pytest.mark.parametrize("name", ["dqn_learner", "review_sentiment", "kerbside_scenes"])
def test_a_pause_on_the_way_to_a_launch_is_no_finding_of_its_own(report_of, name):
    assert "host_work" not in [each["cause"] for each in report_of(name)["findings"]]


def test_building_a_model_is_not_offered_a_graph(report_of):
    _, found = report_of("allotment_maps")["findings"]
    assert [site["line"] for site in found["sites"]] == [40]


def test_short_waits_are_at_the_lines_that_read(report_of):
    first = report_of("dairy_herds")["findings"][0]
    assert [site["line"] for site in first["sites"] if site["cost_ns"]][:2] == [50, 48]


def test_a_round_trip_inside_a_package_names_its_function(report_of):
    [found] = report_of("pollinator_links")["findings"]
    assert found["advice"].startswith("`negative_sampling` in torch_geometric/")
    assert "in place of .cpu()" in report_of("allotment_maps")["findings"][0]["advice"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("borehole_traces", "computing in libtriton.so."), ("almanac_model", "in `crc32_16bytes` of")],
)
def test_only_a_hot_spot_is_named(report_of, name, words):
    assert words in report_of(name)["findings"][0]["detail"]


def test_a_request_whose_answers_are_looped_over_is_still_a_step(report_of):
    result = report_of("cockpit_transcripts")
    assert result["steps"]["count"] == 13
    assert not any("planning" in each["cause"] for each in result["findings"])


def test_what_is_left_of_a_frameworks_upkeep_has_a_fix(report_of):
    [found] = (
        each for each in report_of("reply_drafter")["findings"] if each["cause"] == "host_work"
    )
    assert "larger batch" in found["advice"]


def test_the_waits_for_a_jax_servers_answers_stay_in_the_replay(report_of):
    """They take over a third of the time, and removing them would seem to save all of that."""
    result = report_of("next_video", "--range", "measured")
    saved_ns = [
        each["alone_saving_ns"] for each in result["findings"] if each["kind"] == "host_sync"
    ]
    assert sum(saved_ns) < result["unrecorded_ns"] / 10


@pytest.mark.parametrize("flags", [[], ["--range", "measured"]])
@pytest.mark.parametrize("name", ["next_video", "passage_reranker", "word_suggester"])
def test_a_server_is_not_told_to_put_off_its_answers_or_those_of_its_warm_up(
    report_of, name, flags
):
    assert "blocking_call" not in [each["cause"] for each in report_of(name, *flags)["findings"]]


@pytest.mark.parametrize(
    ("name", "words"),
    [("photo_upscaler", "reduce it first"), ("wind_farm_wakes", "loss.detach().clone()")],
)
def test_a_tensor_that_is_stored_detached_is_not_told_to_detach(report_of, name, words):
    [found] = [each for each in report_of(name)["findings"] if each["cause"] == "kept_graphs"]
    assert found["title"].startswith("One tensor")
    assert words in found["advice"]


@pytest.mark.parametrize(
    ("name", "waits_inside"), [("one_frame", True), ("real_ranks_fsdp", False)]
)
def test_a_graph_is_ruled_out_by_a_wait_inside_a_call_and_not_by_each_ranks_last(
    report, kept, name, waits_inside
):
    [found] = [each for each in report(kept(name))["findings"] if each["cause"] == "launch_bound"]
    assert ("change or wait for results" in found["advice"]) == waits_inside


def test_what_a_fix_saves_in_the_first_step_does_not_put_it_first(report):
    causes = [each["cause"] for each in report(RESNET)["findings"]]
    assert causes.index("changed_layout") < causes.index("host_work")


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("aquifer_drawdown", ["compiling"]),
        ("footbridge_sway", ["tensor_loop", "host_work"]),
        ("phage_hosts", ["list_conversion"]),
        ("planning_objections", ["offloading", "host_work", "converted_weights"]),
    ],
)
def test_nothing_else_is_blamed(report_of, name, causes):
    assert [each["cause"] for each in report_of(name)["findings"]] == causes


@pytest.mark.parametrize("name", ["phage_hosts", "restored_forecaster"])
def test_a_cause_takes_the_host_no_longer_than_the_run(report_of, name):
    result = report_of(name, "--range", "measured")
    figure, unit = re.match(
        r"This took the host (\S+) (m?s)", result["findings"][0]["detail"]
    ).groups()
    assert float(figure) * {"s": 1e9, "ms": 1e6}[unit] <= result["wall_ns"]
