"""Reads speedscope exports by the rules of speedscope's schema and importer, and checks the sums of
the flame graphs that they share with the page."""

import json
from collections import Counter

import pytest

MS = 10**6
LAUNCH, STREAM_SYNC = 3, 12
RUNNING, SLEEPING = 1, 4
WAITING = "Waiting for the GPU in "
PACKAGES = "/env/lib/python3.12/site-packages"


class Graphs:
    """graphs[name] has, for each stack of that profile, the time that is its innermost's own."""

    def __init__(self, path):
        self.file = json.loads(path.read_bytes().decode())
        assert self.file["$schema"] == "https://www.speedscope.app/file-format-schema.json"
        assert isinstance(self.file.get("name", ""), str)
        self.frames = self.file["shared"]["frames"]
        types = {"name": str, "file": str, "line": int}
        for frame in self.frames:
            assert frame["name"]
            assert all(isinstance(value, types[key]) for key, value in frame.items())
        self.profiles = {each["name"]: self.read(each) for each in self.file["profiles"]}
        self.first = self.file["profiles"][self.file["activeProfileIndex"]]["name"]

    def read(self, profile):
        assert set(profile) == {"type", "name", "unit", "startValue", "endValue", "events"}
        assert (profile["type"], profile["unit"]) == ("evented", "nanoseconds")
        times, stack, now = Counter(), [], profile["startValue"]
        for event in profile["events"]:
            assert event["at"] >= now
            assert 0 <= event["frame"] < len(self.frames)
            if event["at"] > now:
                assert stack
                times[tuple(self.frames[frame]["name"] for frame in stack)] += event["at"] - now
            now = event["at"]
            if event["type"] == "O":
                stack.append(event["frame"])
            else:
                assert (event["type"], event["frame"]) == ("C", stack.pop())
        assert (stack, now) == ([], profile["endValue"])
        return times

    def __getitem__(self, name):
        return self.profiles[name]

    def by_place(self, name, place):
        sums = Counter()
        for stack, ns in self[name].items():
            sums[stack[place]] += ns
        return sums


@pytest.fixture
def graphs_of(export):
    return lambda *paths: Graphs(export("speedscope", *paths))


def python_frame(function, file="/home/u/train.py", line=1):
    return {"function": function, "file": file, "line": line, "is_python": 1}


def launch(start_ns, **columns):
    call = {"start_ns": start_ns, "end_ns": start_ns + 10, "thread": 1, "name": "cuLaunchKernel"}
    return call | {"kind": LAUNCH, "device": 1, "stream": 1} | columns


def kernel(start_ns, length_ns, call):
    work = {"start_ns": start_ns, "end_ns": start_ns + length_ns}
    return work | {"call": call, "stream": 1, "kernel": 1}


GEMM = [{"name": "void gemm<float>(float*)", "short_name": "gemm"}]


def check_sums(graphs, figures):
    def total(key):
        return sum(line[key] for line in figures["lines"])

    kernels = Counter()
    for row in figures["kernels"]:
        kernels[row["short_name"]] += row["gpu_ns"]
    for name in "GPU time: Whole run", "GPU time: Whole run, all frames":
        leaves = graphs.by_place(name, -1)
        assert leaves.total() == total("gpu_ns")
        assert {name: leaves[name] for name in kernels} == kernels
    leaves = graphs.by_place("Host time: Whole run", -1)
    assert sum(ns for name, ns in leaves.items() if name.startswith(WAITING)) == total("wait_ns")
    leaves = graphs.by_place("Host time: Whole run, all frames", -1)
    in_calls = sum(ns for name, ns in leaves.items() if name.startswith("cu") and " " not in name)
    assert in_calls == total("launch_ns")


@pytest.mark.parametrize("name", ["item_sync", "free_host", "jax_steps", "worker_threads"])
def test_the_sums_are_the_reports(graphs_of, kept, report, name):
    graphs, figures = graphs_of(kept(name)), report(kept(name))
    check_sums(graphs, figures)
    assert graphs.first == "GPU time: Typical step"
    threads = graphs.by_place("Host time: Steady state", 0)
    assert threads["Main thread"] == figures["steps"]["steady_ns"] == max(threads.values())


def test_an_imported_trace_is_stacked_by_its_operators(graphs_of, traces, report):
    path = traces / "item_sync.json.gz"
    graphs = graphs_of(path)
    check_sums(graphs, report(path))
    waiting = ("Main thread", "aten::item", f"{WAITING}cudaStreamSynchronize")
    assert 2 * MS < graphs["Host time: Typical step"][waiting] < 3 * MS


def test_the_typical_step_is_of_median_length_and_has_its_own_work(graphs_of, made_up):
    """Each step launches one kernel of a tenth of its length, which runs after all the steps."""
    lengths = [9 * MS, 2 * MS, 30 * MS, 4 * MS, 3 * MS, MS]
    starts = [MS + sum(lengths[:i]) for i in range(len(lengths))]
    steps = list(enumerate(zip(starts, lengths, strict=True)))
    graphs = graphs_of(
        made_up(
            runs=[{"duration_ns": 200 * MS, "ended": 1}],
            ranges=[
                {"start_ns": at, "end_ns": at + ns, "thread": 1, "name": f"ProfilerStep#{i}"}
                for i, (at, ns) in steps
            ],
            kernels=GEMM,
            calls=[launch(at) for at in starts],
            work=[kernel((100 + 5 * i) * MS, ns // 10, i + 1) for i, (_, ns) in steps],
        )
    )
    assert graphs["GPU time: Typical step"] == {("No stack was recorded", "gemm"): 4 * MS // 10}
    assert graphs["Host time: Typical step"].total() == 4 * MS
    assert graphs["GPU time: Steady state"].total() == sum(lengths) // 10
    assert {"name": "gemm", "file": GEMM[0]["name"]} in graphs.frames


def test_each_moment_of_a_thread_is_counted_once(graphs_of, made_up):
    sync = {"name": "cuStreamSynchronize", "kind": STREAM_SYNC, "stack": 3, "end_ns": 9050}
    sample = {"thread": 1, "stack": 2}
    graphs = graphs_of(
        made_up(
            processes=[{"pid": 71, "start_ns": 100, "end_ns": 10_000}],
            frames=[python_frame(name) for name in ("launch", "load", "read")],
            stacks=[{"frame": i} for i in (1, 2, 3)],
            kernels=GEMM,
            calls=[launch(1000, stack=1), launch(6000, asleep_us=2, **sync)],
            work=[kernel(2000, 7000, 1)],
            samples=[
                {**sample, "start_ns": 700, "end_ns": 1200, "state": RUNNING},  # across the launch
                {**sample, "start_ns": 4000, "end_ns": 4500, "state": SLEEPING},
            ],
        )
    )
    launching, loading, reading = (f"train.py:1 in {name}" for name in ("launch", "load", "read"))
    assert {stack[1:]: ns for stack, ns in graphs["Host time: Whole run"].items()} == {
        (launching, "Before the call"): 600,
        (launching, "cuLaunchKernel"): 10,
        (loading,): 490,
        (loading, "Sleeping"): 500,
        (reading, "Off the CPU before the call"): 1810,
        (reading, "Before the call"): 2490,
        (reading, f"{WAITING}cuStreamSynchronize"): 3000,
        (reading, "cuStreamSynchronize"): 50,
        ("After the last call",): 950,
    }
    # With no steps it opens on the steady state, which has the kernel that begins it.
    assert graphs.first == "GPU time: Steady state"
    assert graphs[graphs.first] == {(launching, "gemm"): 7000}


def test_all_but_the_busiest_threads_share_a_cell(graphs_of, made_up):
    """Thread N makes N calls, one straight after another."""
    threads = range(1, 41)
    graphs = graphs_of(
        made_up(
            threads=[{"process": 1, "tid": 100 + i} for i in threads],
            calls=[launch(10 * k, thread=i) for k in range(40) for i in threads if k < i],
        )
    )
    expected = {f"Thread {100 + i}": 10 * i for i in threads[8:]} | {"Other threads": 360}
    assert graphs.by_place("Host time: Whole run", 0) == expected


def test_a_huge_tree_keeps_its_sum_and_its_largest(graphs_of, made_up):
    """1,000 lines each reach one kernel through the same 500 frames, and the last takes longest."""
    lines, depth = 1000, 500
    stacks = []
    for line in range(lines):
        stacks += [{"parent": 0, "frame": 2 + line}]
        stacks += [{"parent": len(stacks) + i, "frame": 1} for i in range(depth)]
    lengths = [1 + i % 7 for i in range(lines - 1)] + [9000]
    graphs = graphs_of(
        made_up(
            frames=[python_frame("_inner", f"{PACKAGES}/deep.py")]
            + [python_frame("main", line=1 + i) for i in range(lines)],
            stacks=stacks,
            kernels=GEMM,
            calls=[launch(20 * i, stack=(i + 1) * (depth + 1)) for i in range(lines)],
            work=[kernel(20 * i + 10, ns, i + 1) for i, ns in enumerate(lengths)],
        )
    )
    outermost = graphs.by_place("GPU time: Whole run, all frames", 0)
    assert (outermost.total(), outermost["train.py:1000 in main"]) == (sum(lengths), 9000)
    assert "Smaller ones, merged" in outermost
    assert len(outermost) * depth <= 50_000
    assert len(graphs["GPU time: Whole run"]) == lines


def test_library_frames_fold_to_what_says_something(graphs_of, made_up):
    module = f"{PACKAGES}/torch/nn/modules/module.py"
    native = f"{PACKAGES}/torch/lib/libtorch.so"
    frames = [
        python_frame("main", line=9),
        python_frame("Module._call_impl", module),
        python_frame("Net.forward", line=4),
        python_frame("Module.__call__", module),
        python_frame("Model.forward", f"{PACKAGES}/transformers/model.py"),
        python_frame("Layer.forward", f"{PACKAGES}/transformers/model.py"),
        python_frame("Attention.forward", f"{PACKAGES}/transformers/model.py"),
        python_frame("wraps.<locals>.wrapper", module),
        python_frame("Linear.forward", module),
        {"function": "c10::impl::wrap::call", "module": native},
        {"function": "at::native::linear", "module": native},
        {"function": "at::native::addmm", "module": native},
        {"function": "cudaLaunchKernel", "module": "/usr/lib/libcudart.so"},
    ]
    graphs = graphs_of(
        made_up(
            frames=frames,
            stacks=[{"parent": i, "frame": i + 1} for i in range(len(frames))],
            kernels=GEMM,
            calls=[launch(0, stack=len(frames))],
            work=[kernel(20, 500, 1)],
        )
    )
    own = ("train.py:9 in main", "train.py:4 in Net.forward")
    folded = (*own, "Model.forward", "Attention.forward", "Linear.forward", "linear")
    assert graphs["GPU time: Whole run"] == {(*folded, "gemm"): 500}
    assert graphs["Host time: Whole run"] == {("main, tid 71", *folded, "cudaLaunchKernel"): 10}
    [stack] = graphs["GPU time: Whole run, all frames"]
    assert len(stack) == len(frames) + 1
    assert stack[1] == "torch/nn/modules/module.py:1 in Module._call_impl"


def test_a_launch_is_stacked_under_its_line_and_not_the_kernels_definition(graphs_of, kept):
    line = ("Main thread", "stalls.cu:175 in main", "stalls.cu:123 in clean")
    stacks = set(graphs_of(kept("clean_cuda"))["Host time: Typical step"])
    assert stacks == {(*line, "cudaLaunchKernel"), (*line, "Before the call")}


def test_names_come_back_as_they_were_but_for_secrets(graphs_of, made_up):
    name = '"}],\\\n</script>\x1b[2J\u2028'
    graphs = graphs_of(
        made_up(
            runs=[{"duration_ns": MS, "ended": 1, "command": "train --token=FAKE-0000"}],
            kernels=[{"name": name.encode() + b"\xff", "short_name": name}],
            calls=[launch(0)],
            work=[kernel(20, 500, 1)],
        )
    )
    assert graphs.file["name"] == "train --token=***"
    assert {"name": name, "file": f"{name}\ufffd"} in graphs.frames


def test_senseless_profiles_give_valid_files(nostall, senseless, tmp_path):
    written = 0
    for path in senseless[:20]:
        done = nostall("export", "--format", "speedscope", "-o", tmp_path / "out", path)
        assert done.returncode == 0 or "no CUDA calls and no GPU work" in done.stderr
        written += not done.returncode and bool(Graphs(tmp_path / "out").profiles)
    assert written >= 5


def test_a_log_of_memory_is_refused(nostall, raft_csv, tmp_path):
    done = nostall("export", "--format", "speedscope", "-o", tmp_path / "out", raft_csv)
    assert (done.returncode, (tmp_path / "out").exists()) == (1, False)
    assert "no CUDA calls and no GPU work" in done.stderr
