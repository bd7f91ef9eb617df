"""What was right on the recordings from a GPU stays right."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT, RESULTS = HERE.parents[1], HERE / "results"
GIB = 1 << 30


def test_the_savings_are_those_of_the_fixes(nostall):
    score = [sys.executable, ROOT / "bench" / "memory_fixes.py", "--nostall", nostall.path, RESULTS]
    *rows, total = subprocess.check_output(score, text=True).splitlines()
    assert [row for row in rows if not row.startswith("right")] == []
    assert f"within 20% for {total.removesuffix(' are right')}" in " ".join(
        (ROOT / "docs" / "benchmarks.md").read_text().split()
    )


@pytest.mark.parametrize("model", ["llama", "resnet"])
def test_roles_are_the_models_own_sums(memory, model):
    sums = json.loads((RESULTS / f"{model}.json").read_text())
    contents = memory(RESULTS / f"{model}.nostall")["contents"]
    assert contents["largest_batch"] == pytest.approx(sums.pop("largest_batch"), rel=0.1)
    for role, size_bytes in sums.items():
        tolerance = 0.05 if role == "activations_bytes" else 0.01
        assert contents["at_peak"][role] == pytest.approx(size_bytes, rel=tolerance), role


def test_a_failure_names_the_roles_and_the_fixes_that_fit(report):
    failure, *others = report(RESULTS / "llama_out_of_memory.nostall")["findings"]
    assert "2.02 GiB of weights, 4.04 GiB of optimiser state" in failure["detail"]
    assert others[0]["fits"]
    assert any(each["saving_ns"] for each in others)
    fitting = {each["cause"]: each for each in others if each["fits"]}
    assert "gradient_checkpointing_enable" in fitting["stored_activations"]["advice"]
    assert fitting["optimiser_state"]["saving_bytes"] == pytest.approx(0.75 * 4.04 * GIB, rel=0.01)


def test_trades_wait_for_the_memory_command_while_there_is_room(nostall):
    profile = RESULTS / "llama.nostall"
    assert "`nostall memory` has ways to use up to" in nostall("report", profile).stdout
    assert "gradient_checkpointing_enable" not in nostall("report", profile).stdout
    assert "gradient_checkpointing_enable" in nostall("memory", profile).stdout


def test_a_model_that_is_being_converted_does_not_leak(report):
    found = report(RESULTS / "converted_weights.nostall")["findings"]
    assert [each["cause"] for each in found if each["saving_bytes"]] == ["converted_weights"]


def test_two_whole_steps_before_a_failure_are_not_counted_as_their_layers(report):
    assert report(RESULTS / "llama_out_of_memory.nostall")["steps"]["count"] == 2


def test_gradients_that_are_zeroed_in_place_are_in_use(memory):
    found = memory(RESULTS / "llama.nostall")["findings"]
    assert found
    assert all(each["is_trade_off"] for each in found)


def test_a_cache_is_known_by_its_growth(memory):
    """decoder.py was recorded on the CPU, as test_on_cpu.py does it."""
    shown = memory(RESULTS / "decoder.nostall")
    # Keys and values of 37 tokens in eight layers, and the last pair before it is replaced.
    token_bytes = 2 * 1024 * 32 * 4
    assert shown["contents"]["at_peak"]["caches_bytes"] == (8 * 37 + 36) * token_bytes
    assert shown["findings"] == []


def test_a_model_that_goes_back_to_the_host_is_not_being_converted(memory):
    """Lightning moves the model off the GPU when it has finished."""
    found = memory(RESULTS / "lightning.nostall")["findings"]
    assert found
    assert "converted_weights" not in [each["cause"] for each in found]


def test_the_memory_command_says_why_a_step_failed_and_what_leaks(memory):
    failure = memory(RESULTS / "llama_out_of_memory.nostall")["findings"][0]
    assert (failure["kind"], failure["reason"]) == ("out_of_memory", "fragmentation")
    [leak] = [each for each in memory(RESULTS / "kept_graphs.nostall")["findings"] if each["fix"]]
    assert (leak["kind"], leak["fix"]) == ("leak", "kept_graphs")


def test_a_checkpointed_layer_is_run_again_in_its_own_place(report):
    found = report(HERE.parent / "blind" / "results" / "batch16" / "recipe_adapters.nostall")
    for rows in found["contents"]["at_peak"]["layers"], found["gpu_time"]["modules"]:
        assert {row["path"].split(".")[0] for row in rows} == {"PeftModel"}


def test_only_a_loss_over_pairs_grows_with_the_square_of_the_batch(memory):
    # 3 GiB of its 3.2 are pairs, and the GPU has room for 124.
    pairs = memory(ROOT / "tests/blind/results/batch16/wine_spectra_pairs.nostall")
    assert pairs["contents"]["largest_batch_factor"] == pytest.approx((124 / 3) ** 0.5, rel=0.02)
    assert any("the missing pairs" in each["advice"] for each in pairs["findings"])
    # This one has as many images as some layers have channels.
    assert "pairs" not in json.dumps(memory(RESULTS / "lightning.nostall")["findings"])


@pytest.mark.parametrize("loss", ["plain", "pairs"])
def test_a_batch_as_large_as_the_layers_are_wide_grows_like_any_other(memory, loss):
    same, other = (memory(RESULTS / f"widths_{width}_{loss}.nostall") for width in (2048, 2040))
    largest = other["contents"]["largest_batch"]
    assert same["contents"]["largest_batch"] == pytest.approx(largest, rel=0.01)


def test_moving_a_model_once_is_not_the_programs_loop(report):
    result = report(RESULTS / "frozen_weights.nostall")
    assert result["steps"]["count"] <= 5
    assert "model_setup" not in [each["cause"] for each in result["findings"]]


def test_a_large_share_of_each_step_comes_before_the_programs_end(report):
    causes = [each["cause"] for each in report(RESULTS / "lightning.nostall")["findings"]]
    assert causes.index("full_precision") < causes.index("download")


def test_pairs_inside_a_model_grow_with_the_square_of_such_a_batch(memory):
    same, other = (memory(RESULTS / f"towers_{width}.nostall") for width in (1024, 1056))
    largest = other["contents"]["largest_batch"]
    assert same["contents"]["largest_batch"] == pytest.approx(largest, rel=0.02)
