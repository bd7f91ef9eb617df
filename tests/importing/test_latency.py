"""Distributions, kinds of step and the gate on a percentile, on traces whose times are exact."""

import json

import pytest

US = 1000
MODEL = "torch/nn/modules/module.py(1779): _call_impl"


def serve(host, count=200, delays=None, sizes=None, name="request", idle_us=0):
    """A request takes its kernel's time and 14 us. `delays` and `sizes` are by number, in us."""
    for number in range(count):
        with host.inside(name):
            if number in (delays or {}):
                with host.inside("app.py(7): rebuild", "python_function"):
                    host.at += delays[number]
            host.launch("lookup", (sizes or {}).get(number, 1000 + number % 5 * 100))
            host.wait()
        host.at += idle_us * (number % 3)


def every_25th(length_us):
    return dict.fromkeys(range(20, 200, 25), length_us)


def tail_of(found):
    return [finding for finding in found["findings"] if finding["p99_after_ns"] is not None]


def test_percentiles_are_exact_and_leave_out_the_warm_up(host, saved, report):
    serve(host, 3, sizes={0: 900_000})
    with host.inside("measured"):
        serve(host, sizes={number: 1000 + 10 * number for number in range(200)}, idle_us=7000)
    path = saved()
    for flags in [], ["--range", "measured"], ["--range", "request"]:
        [found] = report(*flags, path)["distributions"]
        assert (found["of"], found["range"], found["count"]) == ("request", "request", 200)
        times = [found[f"{name}_ns"] // US - 14 for name in ("median", "p90", "p99", "max")]
        assert times == [1990, 2790, 2970, 2990]
        assert [slow["number"] for slow in found["slowest"]] == [200, 199, 198, 197, 196]


def test_any_range_that_repeats_has_a_distribution(host, saved, report, nostall):
    name = "<b>\x1b[31mframe"
    serve(host, 30, name=name)
    path = saved()
    assert report("--range", name, path)["distributions"][0]["range"] == name
    assert [row["count"] for row in report(path)["distributions"] if row["range"] == name] == [30]
    text = nostall("report", path).stdout
    assert "frame`" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("idle_us", [0, 300_000])
def test_a_tail_comes_first_however_little_it_adds_up_to(host, saved, report, idle_us):
    serve(host, delays=every_25th(20_000), idle_us=idle_us)
    found = report(saved())
    [first] = tail_of(found)
    assert first == found["findings"][0]
    assert first["cause"] == "rare_work"
    assert (first["sites"][0]["function"], first["sites"][0]["line"]) == ("rebuild", 7)
    assert first["p99_after_ns"] == pytest.approx(1414 * US, rel=0.02)
    slowest = found["distributions"][0]["slowest"][0]
    assert (slowest["cause"], slowest["line"]) == ("rare_work", 7)
    assert slowest["extra_ns"] == pytest.approx(20_000 * US, rel=0.02)


def test_large_requests_are_no_fault_and_stay_in_the_prediction(traces, tmp_path, report):
    large = dict.fromkeys(range(15, 200, 25), 9000)
    healthy, faulty = traces.Host(), traces.Host()
    serve(healthy, sizes=large)
    serve(faulty, sizes=large, delays=every_25th(50_000))
    found = report(healthy.trace.save(tmp_path / "healthy.json"))
    assert tail_of(found) == []
    assert {slow["cause"] for slow in found["distributions"][0]["slowest"]} == {"more_work"}
    [first] = tail_of(report(faulty.trace.save(tmp_path / "faulty.json")))
    assert first["p99_after_ns"] == pytest.approx(found["distributions"][0]["p99_ns"], rel=0.02)


def test_the_request_after_a_delay_is_not_the_new_tail(host, saved, report):
    delays = every_25th(50_000)
    serve(host, delays=delays, sizes={number + 1: 1900 for number in delays})
    [first] = tail_of(report(saved()))
    assert first["p99_after_ns"] == pytest.approx(1414 * US, rel=0.02)


def test_a_faults_milder_requests_are_not_the_new_tail(host, saved, report):
    delays = every_25th(20_000) | dict.fromkeys(range(14, 200, 25), 900)
    for number in range(200):
        with host.inside("request"):
            if number in delays:
                with host.inside("app.py(7): rebuild", "python_function"):
                    host.at += delays[number]
                    host.wait()
            host.launch("lookup", 1000 + number % 5 * 100)
            host.wait()
    [first] = tail_of(report(saved()))
    assert first["p99_after_ns"] == pytest.approx(1414 * US, rel=0.02)


def test_slow_first_requests_are_no_tail(host, saved, report):
    serve(host, delays=dict.fromkeys(range(1, 6), 50_000))
    assert tail_of(report(saved())) == []


@pytest.mark.parametrize(
    ("prefill", "decode"),
    [
        ("step[EXTEND bs=1 toks=512]", "step[DECODE bs=4]"),
        ("execute_context_2(900)_generation_3(3)", "execute_context_0(0)_generation_5(5)"),
    ],
)
def test_prefill_and_decode_are_apart(host, saved, report, prefill, decode):
    for _ in range(8):
        serve(host, 1, sizes={0: 30_000}, name=prefill)
        serve(host, 15, name=decode)
    found = report(saved())
    kinds = [(row["kind"], row["count"], row["max_ns"] // US) for row in found["distributions"]]
    assert kinds == [("decode", 120, 1414), ("prefill", 8, 30_014)]
    assert tail_of(found) == []


def run_model(host, line, length_us):
    with (
        host.inside(f"app.py({line}): main", "python_function"),
        host.inside(MODEL, "python_function"),
    ):
        host.launch("gemm", length_us)


def test_training_and_evaluation_are_apart(host, saved, report):
    for number in range(40):
        with host.inside(f"ProfilerStep#{number}"):
            run_model(host, 10, 500)
            with host.inside("torch/autograd/__init__.py(354): backward", "python_function"):
                host.launch("gemm", 1000)
            if number % 10 == 9:
                run_model(host, 20, 30_000)
            host.wait()
    training, evaluation = report(saved())["distributions"]
    assert [(row["kind"], row["count"]) for row in (training, evaluation)] == [
        ("training", 36),
        ("evaluation", 4),
    ]
    assert training["max_ns"] < 2000 * US < evaluation["median_ns"]


def test_steps_that_run_a_model_from_a_rare_line_are_of_another_kind(host, saved, report):
    for number in range(200):
        with host.inside(f"ProfilerStep#{number}"):
            run_model(host, *((20, 30_000) if number % 20 == 15 else (10, 1000)))
            host.wait()
    found = report(saved())
    kinds = [(row["kind"], row["count"]) for row in found["distributions"]]
    assert (kinds, tail_of(found)) == ([(None, 190), ("other", 10)], [])


def test_a_step_that_is_queued_counts_from_the_end_of_the_one_before(host, saved, report):
    for number in range(50):
        with host.inside(f"ProfilerStep#{number}"):
            host.launch(length=2000)
    [found] = report(saved())["distributions"]
    assert found["median_ns"] == 2001 * US
    assert found["max_ns"] < 2020 * US


def test_the_gate_on_a_percentile(traces, tmp_path, nostall):
    def write(file, **options):
        host = traces.Host()
        serve(host, **options)
        return host.trace.save(tmp_path / f"{file}.json")

    before, idle = write("before"), write("idle", idle_us=9000)
    tail, other = write("tail", delays=every_25th(2000)), write("other", name="anything")

    def gate(after, *options):
        done = nostall("diff", "--fail-over", "20", *options, before, after)
        return done.returncode, done.stderr

    assert gate(tail) == gate(tail, "--percentile", "90") == (0, "")
    assert gate(idle, "--percentile", "99.9") == (0, "")
    status, message = gate(tail, "--percentile", "p99")
    assert (status, "p99 grew from 1.41 ms to 3.0" in message) == (1, True)
    status, message = gate(other, "--percentile", "99")
    assert (status, "no steps or requests of one kind in both" in message) == (1, True)
    assert "p99 request" in nostall("diff", before, tail).stdout
    changes = json.loads(nostall("diff", "--json", before, tail).stdout)
    assert changes["p99_ns"] == {"before": 1414 * US, "after": 3016 * US}


@pytest.mark.parametrize("value", ["0", "101", "nan", "p", "99x"])
def test_a_bad_percentile_is_wrong_usage(nostall, value):
    done = nostall("diff", "--fail-over", "5", "--percentile", value, "a", "b")
    assert (done.returncode, "--percentile takes" in done.stderr) == (2, True)


def test_a_percentile_needs_a_limit(nostall):
    done = nostall("diff", "--percentile", "99", "a", "b")
    assert (done.returncode, "needs --fail-over" in done.stderr) == (2, True)
