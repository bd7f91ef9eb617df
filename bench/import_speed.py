"""Times nostall and Holistic Trace Analysis on one large PyTorch trace, side by side.

    python bench/import_speed.py TRACE.json.gz --hta-python VENV/bin/python

The large trace is the given one, repeated with later times and new ids. Each tool loads it and
works out how much communication is hidden; nostall also does the rest of its report. The two
overlap figures must agree. VENV needs `pip install HolisticTraceAnalysis`.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HTA = """
import logging, sys
logging.disable(logging.CRITICAL)
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
print(analysis.get_comm_comp_overlap(visualize=False).iloc[0]["comp_comm_overlap_pctg"])
"""
TIME = r'"ts": ?'
ID = r'"(?:id|correlation|External id)": ?'
STEP = r"ProfilerStep#"


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float
    printed: str


def repeat(source: Path, target: Path, megabytes: int) -> None:
    """Works on the text, so that the result is laid out as the original is."""
    opener = gzip.open if source.suffix == ".gz" else open
    with opener(source, "rt") as file:
        text = file.read()
    start = text.index("[", text.index('"traceEvents"')) + 1
    _, end = json.JSONDecoder().raw_decode(text, start - 1)
    parts = re.split(rf"({TIME}|{ID}|{STEP})(\d+)", text[start : end - 1].rstrip())
    kinds = ["time" if "ts" in key else "step" if "#" in key else "id" for key in parts[1::3]]
    numbers = [int(number) for number in parts[2::3]]
    strides = {}
    for kind in set(kinds):
        values = [number for number, its in zip(numbers, kinds, strict=True) if its == kind]
        strides[kind] = max(values) - min(values) + 1
    with target.open("w") as out:
        out.write(text[:start])
        copy = 0
        while out.tell() < megabytes * 1e6:
            pairs = zip(numbers, kinds, strict=True)
            parts[2::3] = [str(number + copy * strides[kind]) for number, kind in pairs]
            out.write("," * (copy > 0) + "".join(parts))
            copy += 1
        out.write(text[end - 1 :])


def measure(command: list[str]) -> Cost:
    """The peak is that of the largest process. GNU time keeps this script's own out of it."""
    with tempfile.NamedTemporaryFile("r") as used:
        start = time.perf_counter()
        timed = ["time", "-o", used.name, "-f", "%U %S %M", *command]
        done = subprocess.run(timed, check=True, stdout=subprocess.PIPE, text=True)
        wall_s = time.perf_counter() - start
        user_s, system_s, peak_kib = map(float, used.read().split())
    return Cost(wall_s, user_s + system_s, peak_kib / 1024, done.stdout)


def middle(costs: list[Cost]) -> list[float]:
    fields = ("wall_s", "cpu_s", "peak_mib")
    return [statistics.median(getattr(cost, field) for cost in costs) for field in fields]


def compare(trace: Path, nostall: str, hta_python: str, rounds: int) -> bool:
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(measure([nostall, "report", "--json", os.fspath(trace)]))
        theirs.append(measure([hta_python, "-c", HTA, os.fspath(trace.parent)]))
    (device,) = json.loads(ours[0].printed)["devices"]
    hidden = [100 * device["comm_hidden_ns"] / device["comm_ns"], float(theirs[0].printed)]
    print(f"{trace.name}, {trace.stat().st_size / 1e6:.0f} MB; medians of {rounds}")
    print(f"{'':10}{'wall s':>10}{'CPU s':>10}{'peak MiB':>10}{'hidden %':>10}")
    ratios = [slow / fast for slow, fast in zip(middle(theirs), middle(ours), strict=True)]
    rows = {"nostall": [*middle(ours), hidden[0]], "HTA": [*middle(theirs), hidden[1]]}
    for name, row in (rows | {"ratio": ratios}).items():
        print(f"{name:10}" + "".join(f"{value:10.2f}" for value in row), flush=True)
    # HTA rounds each kernel to whole microseconds.
    return abs(hidden[0] - hidden[1]) < 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace", type=Path, help="a real trace of one GPU, with NCCL kernels")
    parser.add_argument("--hta-python", required=True, help="a Python that has HTA")
    parser.add_argument("--nostall", default="build/bin/nostall")
    parser.add_argument("--megabytes", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gzip", action="store_true", help="time the gzipped trace instead")
    options = parser.parse_args()
    if not shutil.which("time"):
        sys.exit("GNU time is missing; install it (time on Debian)")
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        repeat(options.trace, trace, options.megabytes)
        if options.gzip:
            subprocess.run(["gzip", trace], check=True)
            trace = trace.with_name("trace.json.gz")
        if not compare(trace, options.nostall, options.hta_python, options.rounds):
            sys.exit("the two tools disagree about the overlap")


if __name__ == "__main__":
    main()
