"""Zoom, drag, hover, selection, search and the keys."""

import re

import pytest


def start_at(shown, point):
    return shown.nanoseconds(shown.tooltip(*point).split(" At ")[1])


def test_lanes_go_by_process_and_gpu(show):
    shown = show("pipeline")
    names = [text.split(" NVTX")[0] for text in shown.texts("#names > :not(.chart)")]
    streams = [f"Stream {number}" for number in range(13, 17)]
    assert names == [
        *("Steps", "pipeline pid 1410", "Main thread"),
        *("GPU 0 NVIDIA H100 80GB HBM3", "Default stream", *streams, "Memory"),
    ]
    assert all(len(shown.boxes(*shown.KERNEL, row=stream)) == 10 for stream in streams)
    shown.click("GPU 0 NVIDIA")
    assert "Stream 13" not in shown.text("#names")
    assert not shown.boxes("kernel-2")


def test_the_wheel_zooms_about_the_pointer(show):
    shown = show("pipeline")
    point = shown.point("Host memory", 0.7)
    span, moment = shown.span_ns(), start_at(shown, point)
    for _ in range(5):
        shown.page.mouse.wheel(0, -200)
    assert shown.span_ns() == pytest.approx(span / 20, rel=0.02)
    assert start_at(shown, (point[0], point[1] + 1)) == pytest.approx(moment, abs=2e6)


def test_keys_and_drags_zoom_and_pan(show):
    shown = show("pipeline")
    shown.press("0")
    assert shown.span_ns() == pytest.approx(1.24e9 * 1.02, rel=0.01)
    shown.press("w", "w", "w", "s")
    span = shown.span_ns()
    assert span == pytest.approx(1.24e9 * 1.02 / 2.25, rel=0.01)
    left, right = shown.point("Host memory", 0.25), shown.point("Host memory", 0.75)
    moment = start_at(shown, right)
    shown.drag(right, left)
    assert start_at(shown, (left[0], left[1] + 1)) == pytest.approx(moment, abs=2e6)
    assert not shown("#dock").is_visible()
    shown.press(*"aaaa")
    assert start_at(shown, right) == pytest.approx(moment, abs=2e6)

    shown.page.keyboard.down("Shift")
    shown.drag(left, right)
    shown.page.keyboard.up("Shift")
    assert shown.nanoseconds(shown.text("#band")) == pytest.approx(span / 2, rel=0.01)
    y = shown("#axis").bounding_box()["y"] + 10
    shown.drag((left[0], y), (right[0], y))
    assert shown.span_ns() == pytest.approx(span / 2, rel=0.01)


def test_a_click_gives_the_stack_and_leads_to_the_launch(show):
    shown = show("pipeline")
    shown.page.mouse.click(*shown.middle(shown.widest(*shown.KERNEL, row="Stream 13")))
    assert shown.text("#dock-head h2") == "decode_frames Kernel"
    assert "Fills 0.8% of the GPU" in shown.text("#dock-body .facts")
    assert "pipeline.cu:65 in decode" in shown.texts("#dock-body .own span")
    shown.click("cudaLaunchKernel")
    assert shown.text("#dock-head h2") == "cudaLaunchKernel CUDA call"
    assert "Started decode_frames" in shown.text("#dock-body .facts")


def test_events_can_be_reached_without_a_mouse(show):
    shown = show("pipeline")
    shown.press("j")
    step = int(re.match(r"Step (\d+)", shown.text("#dock-head h2"))[1])
    shown.press(".", ".", ",")
    assert shown.text("#dock-head h2").startswith(f"Step {step + 1} ")
    shown.press("j")
    assert shown.text("#dock-head h2") == "decode NVTX range"
    shown.press("f")
    assert shown.span_ns() == pytest.approx(3 * 21.6e6, rel=0.05)
    shown.press("Escape")
    assert not shown("#dock").is_visible()


def test_search_counts_dims_and_steps(show):
    shown = show("pipeline")
    assert shown.boxes("blocked")
    shown.press("/")
    shown.page.keyboard.type("DECODE_fr")
    assert shown.text("#found") == "40 matches, 804 ms"
    assert not shown.boxes("blocked")
    assert len(shown.boxes(*shown.KERNEL, row="Stream 13")) == 10
    lanes = []
    for key in ("Enter", "Enter", "Enter", "Shift+Enter"):
        shown.press(key)
        lanes.append(re.search(r"Lane GPU 0, Stream (\d+)", shown.text("#dock-body"))[1])
    assert lanes == ["13", "14", "15", "14"]
    shown.page.keyboard.type("?")
    assert shown.text("#found") == "No match"
    shown.press("Escape")
    assert shown.boxes("blocked")


def test_one_match_shows_among_thousands(show):
    shown = show("churn")
    assert not shown.boxes("allocation")
    shown("#search").fill("train.py:99")
    assert shown.text("#found").startswith("3 matches")
    assert len(shown.boxes("allocation")) == 3


def test_a_crowded_lane_is_as_full_as_the_stream_is_busy(show):
    heights = {}
    for name in ("eager_model", "clean_cuda"):
        shown = show(name)
        shown.press("w")
        lane = shown.texts(".lane")[-1]
        bar = shown.widest(*shown.KERNEL, row=lane)
        heights[name] = (bar["bottom"] - bar["top"]) / shown.row(lane)["height"]
    assert heights["eager_model"] < 0.3
    assert heights["clean_cuda"] > 0.7


def test_every_kernel_arrives_to_the_nanosecond(show, report, profile):
    totals = show("generate").frame.evaluate("""() => {
        const totals = {};
        for (let event = 1; event <= eventCount; event++) {
            if (categoryOf(event) !== 'kernel') continue;
            const total = totals[strings[labels.fullName[events.label[event]]]] ??= [0, 0];
            total[0] += Number(trackOf(linkOf(event)).holds === 'calls');
            total[1] += lengthOf(event);
        }
        return totals;
    }""")
    kernels = report(profile("generate"))["kernels"]
    assert sorted(totals.values()) == sorted([row["count"], row["gpu_ns"]] for row in kernels)


def test_range_narrows_the_page(show, report, profile):
    shown = show("trainer", "--range", "measured")
    wall_ns = report(profile("trainer"), "--range", "measured")["wall_ns"]
    assert " in measured" in shown.text("#verdict")
    shown.press("0")
    assert shown.span_ns() == pytest.approx(1.02 * wall_ns, rel=0.02)


def test_ranges_that_are_never_popped_share_the_last_track(show):
    shown = show("unpopped")
    assert shown.row("Main thread")["height"] < 700
    shown("#search").fill("open 60.")
    shown.press("Enter")
    assert "Duration 40.0 ms, drawn cut short" in shown.text("#dock-body")
