"""A reader can work out each share in a report from the figures beside it."""

import re
from pathlib import Path

import pytest

PROFILES = sorted((Path(__file__).parents[1] / "profiles").glob("*.nostall"))
BLIND = Path(__file__).parents[1] / "blind" / "results"
TIME = r"(?:[\d.]+ (?:us|ms|s)|0)"


def seconds_after(words, text):
    found = re.search(f"{words}({TIME})", text)
    if not found:
        return None
    number, _, unit = found[1].partition(" ")
    return float(number) * {"us": 1e-6, "ms": 1e-3, "s": 1, "": 0}[unit]


def check_share(percent, part, whole):
    """The share is rounded to a whole percent, and each time to three digits."""
    assert float(percent) == pytest.approx(100 * part / whole, abs=0.5 + 1.5 * part / whole)
    assert part <= whole


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_shares_follow_from_the_times_shown(nostall, path):
    summary = nostall("report", path).stdout.split("\nDevices")[0]
    verdict, *findings = (" ".join(part.split()) for part in re.split(r"\n\n\d+\. ", summary))
    wall, step = seconds_after("^", verdict), seconds_after("steps? of ", verdict)
    if busy := re.search(r"GPU busy ([\d.]+)%", verdict):
        check_share(busy[1], seconds_after(r"of the time \(", verdict), step or wall)
    step = seconds_after(f"shares of (?={TIME} a step)", verdict) or step
    whole = seconds_after(f"(?:shares of|a step or) (?={TIME} in all)", verdict)
    total = 0
    for finding in findings:
        share = re.search(r"\(([\d.]+)%( a step)?", finding)
        if not share:
            continue
        total += seconds_after("saves about ", finding)
        if share[2]:
            check_share(share[1], seconds_after("That saves about ", finding), step)
        else:
            check_share(share[1], seconds_after("saves about ", finding), whole or wall)
    assert total <= wall


def test_the_tokens_of_a_generation_are_its_steps(report, kept):
    """Four requests decode 63 tokens each. The three before them, from another line, warm up."""
    for flags in [], ["--range", "measured"]:
        assert report(*flags, kept("generate"))["steps"]["count"] == 4 * 63


@pytest.mark.parametrize(
    ("name", "count"),
    [("clean_cuda", 200), ("tuning_xla", 40), ("tuning_xla_new_shapes", 6)],
)
def test_only_steps_that_compile_or_tune_are_start_up(report, kept, name, count):
    assert report(kept(name))["steps"]["count"] == count


def test_waits_for_a_full_queue_are_not_the_hosts_work(report):
    """On an H200 these steps took 0.723 s, and 0.144 s with TF32."""
    profile = Path(__file__).with_name("profiles") / "full_queue.nostall"
    first = report("--range", "measured", profile)["findings"][0]
    assert first["saving_ns"] / 1e9 == pytest.approx(0.723 - 0.144, rel=0.05)


def test_a_wait_for_the_loader_is_idle_for_data(report, kept):
    idle = report(kept("trainer"))["gpu_time"]["idle_for_phases"]
    assert idle["data_ns"] > 0.9 * sum(idle.values())


def test_rare_work_in_a_model_that_trains_is_no_evaluation(report, kept):
    assert report(kept("real_ranks_ddp"))["gpu_time"]["phases"]["evaluation_ns"] == 0


def test_a_call_that_hung_is_no_cost_of_its_line(report, kept):
    found = report(kept("real_ranks_skipped"))
    [wait] = [finding for finding in found["findings"] if finding["kind"] == "host_sync"]
    assert wait["blocked_ns"] < 1e9
    assert max(line["launch_ns"] + line["wait_ns"] for line in found["lines"]) < 3e9


def test_one_brief_wait_is_not_blamed_for_the_sleep_of_other_threads(report, kept):
    causes = [finding["cause"] for finding in report(kept("jax_recompiles"))["findings"]]
    assert causes == ["compiling"]


@pytest.mark.parametrize("name", ["slow_loader", "trainer"])
def test_a_range_has_the_backward_pass_that_its_thread_waited_for(report, kept, name):
    found = report("--range", "measured", kept(name))
    [measured] = [row for row in found["ranges"] if row["range"] == "measured"]
    assert measured["gpu_ns"] == pytest.approx(sum(row["gpu_ns"] for row in found["lines"]), 0.01)


def test_a_saving_is_on_top_of_only_those_above_it(nostall):
    text = " ".join(nostall("report", BLIND / "batch16" / "bearing_hum.nostall").stdout.split())
    assert re.findall(r"on top of fix (\d+)", text) == ["1"]


def test_a_run_that_fails_in_its_first_step_gets_no_advice_on_speed(report):
    found = report(BLIND / "batch16" / "orchard_blight.nostall")["findings"]
    assert {finding["kind"] for finding in found} == {"out_of_memory", "memory_use"}


def test_the_hosts_time_in_rare_work_covers_its_saving(report):
    first = report(BLIND / "servers" / "word_suggester.nostall")["findings"][0]
    host_s = seconds_after("took the host ", first["detail"])
    assert host_s == pytest.approx(first["saving_ns"] / 1e9, rel=0.1)


def test_a_saving_that_is_mostly_outside_the_steps_is_a_share_of_the_run(nostall, kept):
    assert "% of the run)" in nostall("report", kept("few_workers")).stdout
