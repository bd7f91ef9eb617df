"""Causes that are found by their shape, with no knowledge of the library."""

import pytest


@pytest.fixture
def causes(record):
    def find(scenario):
        # That cause is the test machine's own, and hides the program's.
        for _ in range(5):
            found = {f["cause"]: f for f in record("causes.py", scenario).report["findings"]}
            if not found.pop("crowded_cores", None):
                break
        return found

    return find


@pytest.fixture
def only_cause(causes):
    def find(scenario):
        # A virtual machine that stands still for some milliseconds looks like work on the host.
        for _ in range(5):
            if len(found := causes(scenario)) == 1:
                break
        assert len(found) == 1, {cause: each["detail"] for cause, each in found.items()}
        return found.popitem()

    return find


@pytest.fixture
def has_line(line_of):
    def look(finding, mark, **wanted):
        line = line_of("causes.py", mark)
        sites = [site for site in finding["sites"][:3] if wanted.items() <= site.items()]
        return line in [site["line"] for site in sites]

    return look


def test_a_loops_launches_and_waits_are_one_finding(only_cause, has_line):
    cause, finding = only_cause("reads_each_item")
    assert (cause, finding["kind"]) == ("element_loop", "host_sync")
    assert has_line(finding, "read_item")
    assert has_line(finding, "item_loop", is_loop=True)
    assert "Vectorise" in finding["advice"]


def test_a_loop_over_items_is_merged_and_one_over_layers_is_not(causes, only_cause, has_line):
    assert has_line(causes("updates_each_item")["tensor_loop"], "update_item")
    cause, finding = only_cause("runs_layers")
    assert cause == "launch_bound"
    assert "cudaStreamBeginCapture" in finding["advice"]


def test_no_graph_is_offered_where_a_wait_steers_the_launches(causes):
    assert "cudaStreamBeginCapture" not in causes("iterates_until_done")["launch_bound"]["advice"]


def test_a_constant_is_told_from_batches_that_come_round_again(causes, has_line):
    finding = causes("uploads_a_constant")["constant_upload"]
    assert has_line(finding, "upload_table")
    assert has_line(finding, "make_table")
    assert "constant_upload" not in causes("uploads_batches")


def test_host_work_belongs_to_a_download_only_if_it_uses_the_data(causes, only_cause, has_line):
    cause, finding = only_cause("smooths_on_the_host")
    assert cause == "round_trip"
    assert has_line(finding, "smooth")
    assert has_line(finding, "download")
    assert "round_trip" not in causes("prepares_after_a_download")


def test_a_loop_takes_its_part_of_the_backward_pass(causes, has_line, line_of):
    finding = causes("trains_on_each_item")["tensor_loop"]
    assert has_line(finding, "item_loss")
    counts = {site["line"]: site["count"] for site in finding["sites"]}
    forward, backward = (counts[line_of("causes.py", mark)] for mark in ("item_loss", "backward"))
    assert backward == pytest.approx(2 * forward, rel=0.05)
    assert not has_line(
        causes("trains_then_updates_each_item")["tensor_loop"], "unrelated_backward"
    )


def test_only_a_join_that_grows_is_blamed(causes, has_line):
    finding = causes("joins_results")["growing_array"]
    assert has_line(finding, "join_results")
    assert not has_line(finding, "join_parts")
    assert "concatenate them once" in finding["advice"]


def test_a_loop_is_found_between_the_calls_of_another_cause(causes, has_line):
    found = causes("joins_then_updates_each_item")
    assert "growing_array" in found
    assert has_line(found["tensor_loop"], "update_after_join")


def test_a_growing_sequence_is_told_from_a_cache_and_from_sorted_batches(causes, has_line):
    assert has_line(causes("generates")["repeated_prefix"], "generate")
    assert "repeated_prefix" not in causes("generates_with_a_cache")
    found = causes("scores_sorted_batches")
    assert not {"repeated_prefix", "growing_array"} & set(found)
    assert not any("running total" in finding["advice"] for finding in found.values())


def test_saving_takes_the_download_that_feeds_it_and_no_other(causes, has_line):
    found = causes("saves_each_frame")
    assert not {"round_trip", "download", "blocking_call"} & set(found)
    finding = found["writing_files"]
    assert has_line(finding, "save_frame")
    assert has_line(finding, "download_frame")
    assert not has_line(causes("saves_beside_a_download")["writing_files"], "other_download")
    assert not has_line(causes("saves_some_frames")["writing_files"], "download_every_frame")


def test_plotting_does_not_take_the_kernels_that_make_its_data(record):
    report = record("causes.py", "plots_a_filtered_frame").report
    [finding] = [f for f in report["findings"] if f["cause"] == "plotting"]
    assert report["wall_ns"] - finding["saving_ns"] > 12 * 20e6


def test_unknown_host_work_gets_a_fix_only_for_what_its_shape_shows(causes, has_line):
    finding = causes("loops_on_the_host")["host_work"]
    assert has_line(finding, "host_loop", is_loop=True)
    assert "Vectorise" in finding["advice"]
    finding = causes("sums_its_history")["host_work"]
    assert has_line(finding, "history")
    assert "running total" in finding["advice"]
    assert causes("computes_on_the_host")["host_work"]["advice"].startswith("The time goes to")


def test_making_an_input_and_uploading_it_are_one_finding(causes, has_line):
    found = causes("makes_each_batch")
    assert "upload" not in found
    finding = found["host_input"]
    assert has_line(finding, "make_batch")
    assert has_line(finding, "upload_batch")
