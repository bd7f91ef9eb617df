"""`nostall diff`, on real profiles of one training step with a stall and without."""

import json
from pathlib import Path

import pytest

MEASURED = ("--range", "measured")


@pytest.fixture
def diff(nostall, kept):
    return lambda before, after, *options: nostall("diff", *options, kept(before), kept(after))


def test_json_has_both_sides_of_each_figure(diff, report, kept):
    result = json.loads(diff("item_sync", "clean_python", "--json", *MEASURED).stdout)
    before, after = (report(*MEASURED, kept(name)) for name in ("item_sync", "clean_python"))
    assert result["wall_ns"] == {"before": before["wall_ns"], "after": after["wall_ns"]}
    assert result["step_ns"]["after"] == after["steps"]["step_ns"]
    peak = result["memory"]["device"]["peak_bytes"]
    assert peak["before"] == before["memory"]["device"]["peak_bytes"]
    assert result["ranges"][0]["range"] == "measured"
    assert result["kernels"][0]["name"] == before["kernels"][0]["name"]
    assert result["kernels"][0]["count"] == {"before": 400, "after": 400}
    assert result["regression"] is None


def test_findings_are_gone_new_or_remaining(diff):
    def kinds(before, after):
        findings = json.loads(diff(before, after, "--json", *MEASURED).stdout)["findings"]
        return {fate: [finding["kind"] for finding in rows] for fate, rows in findings.items()}

    assert kinds("free_host", "default_stream") == {
        "gone": ["allocator"],
        "new": ["default_stream"],
        "remaining": ["small_batch"],
    }


def test_text_says_what_is_gone(diff):
    done = diff("item_sync", "clean_python", *MEASURED)
    assert done.returncode == 0
    assert "gone   host_sync" in done.stdout
    assert "stalls.py:" in done.stdout


@pytest.mark.parametrize(
    ("before", "after", "percent", "reason"),
    [
        ("item_sync", "item_sync", "0", None),
        ("item_sync", "clean_python", "5", None),
        ("clean_python", "item_sync", "200", None),
        ("clean_python", "item_sync", "5%", "the time grew"),
        ("item_sync", "leak", "5", "the device peak grew"),
    ],
)
def test_the_gate_fails_only_on_a_regression(diff, before, after, percent, reason):
    done = diff(before, after, "--fail-over", percent, *MEASURED)
    assert done.returncode == (1 if reason else 0)
    assert len(done.stderr.splitlines()) == (1 if reason else 0)
    assert (reason or "") in done.stderr


def test_a_run_that_failed_does_not_pass_for_being_quick(diff):
    done = diff("item_sync", "split_pools_oom", "--fail-over", "1e9")
    assert done.returncode == 1
    assert "the later command failed" in done.stderr


@pytest.mark.parametrize("percent", ["-1", "nan", "five", ""])
def test_a_bad_percentage_is_wrong_usage(diff, percent):
    assert diff("item_sync", "item_sync", "--fail-over", percent).returncode == 2


def test_an_error_names_the_file_that_it_is_about(diff):
    done = diff("item_sync", "every_call", *MEASURED)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "every_call.nostall" in line


def test_another_cause_in_another_function_is_another_finding(nostall):
    servers = Path(__file__).parents[1] / "blind" / "results" / "servers"
    profiles = servers / "ticket_router.nostall", servers / "product_search.nostall"
    findings = json.loads(nostall("diff", "--json", *profiles).stdout)["findings"]
    assert "garbage_collection" in [finding["cause"] for finding in findings["new"]]


def test_runs_of_unlike_lengths_are_said_to_be_so(diff):
    assert "The runs have 200 and 30 steps" in diff("item_sync", "slow_loader", *MEASURED).stdout
