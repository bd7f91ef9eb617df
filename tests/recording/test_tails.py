"""The cause of a server's tail comes first, with its line and the p99 after its fix."""

import pytest

# The longest request that loses nothing has 3.5 ms of kernels, and 0.7 ms on the host.
FIXED_P99_NS = 4.4e6


@pytest.fixture
def serve(record):
    """serve(holds, *arguments) is the first of a few recordings whose report `holds`, or the last.

    A busy machine adds a tail of its own, which is then rightly in the prediction.
    """

    def run(holds, *arguments):
        for _ in range(4):
            recording = record("server.py", *arguments)
            if holds(recording.report):
                break
        return recording

    return run


def is_near_the_fix(report):
    after_ns = report["findings"] and report["findings"][0]["p99_after_ns"]
    return bool(after_ns) and abs(after_ns / FIXED_P99_NS - 1) < 0.3


def has_no_tail(report):
    return all(finding["p99_after_ns"] is None for finding in report["findings"])


@pytest.mark.parametrize(
    ("arguments", "cause", "marks", "words"),
    [
        ("compiles", "compiling", ["compile"], "warm up with each shape"),
        ("collects", "garbage_collection", ["collect"], "gc.freeze()"),
        ("empties", "empty_cache", ["empty"], "out of the loop"),
        ("loads", "rare_upload", ["load"], "Keep that data on the GPU"),
        ("refills", "rare_work", ["refill", "branch"], "They come from `model`"),
        ("waits", "rare_work", ["housekeeping"], "hold its lock for less time"),
        (
            "rebuilds unmarked",
            "rare_work",
            ["rebuild"],
            "`compute` in arrays.py, in `rebuild_index`",
        ),
    ],
)
def test_the_cause_is_first(serve, report, line_of, arguments, cause, marks, words):
    recording = serve(is_near_the_fix, *arguments.split())
    ranges = [] if "unmarked" in arguments else ["measured", "request"]
    for found in [recording.report, *(report("--range", name, recording.path) for name in ranges)]:
        first, *others = found["findings"]
        assert first["cause"] == cause
        lines = [site["line"] for site in first["sites"][:3]]
        assert {line_of("server.py", mark) for mark in marks} <= set(lines)
        assert words in first["advice"]
        assert len(first["advice"]) <= 400
        assert is_near_the_fix(found)
        assert has_no_tail({"findings": others})
    assert "This fix alone takes p99 from" in " ".join(recording.done.stderr.split())


def test_the_worse_of_two_causes_leaves_the_other_as_the_tail(serve):
    def is_clean(report):
        return 40e6 < (report["findings"][0]["p99_after_ns"] or 0) < 55e6

    report = serve(is_clean, "both").report
    first, second = report["findings"][:2]
    assert (first["cause"], is_clean(report)) == ("compiling", True)
    assert (second["cause"], second["p99_after_ns"]) == ("rare_work", None)


def test_large_requests_and_the_wait_for_an_answer_are_no_fault(serve):
    report = serve(has_no_tail, "large").report
    [requests] = report["distributions"]
    assert requests["p99_ns"] > 5 * requests["median_ns"]
    assert has_no_tail(report)
    assert "host_sync" not in [finding["kind"] for finding in report["findings"]]


def test_the_programs_own_calls_open_and_close_the_window(record):
    report = record("server.py", "profiles", flags=["--cuda-profiler"]).report
    assert report["complete"]
    assert report["distributions"][0]["count"] == 3 * 15
    assert report["devices"][0]["kernels"] == 3 * 15 * 3
    assert record("server.py", "profiles").report["distributions"][0]["count"] == 120


@pytest.mark.parametrize("other", ["--delay 1", "--duration 1", "--toggle USR1"])
def test_only_one_thing_chooses_the_window(nostall, only_line, other):
    done = nostall("run", "--cuda-profiler", *other.split(), "true")
    assert done.returncode == 2
    assert "--cuda-profiler" in only_line(done.stderr)
