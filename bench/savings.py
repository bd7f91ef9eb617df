"""Holds the savings that nostall predicts against what fixing each example's source really saves.

Each folder has a cases.json of programs that run as `PROGRAM CASE [fixed]`, time the NVTX range
"measured", and mark the line to blame with a CULPRIT comment. Needs a GPU and nvcc.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def seconds_of(command: list[str], repeats: int) -> float:
    """The best of the times that the program prints."""
    times = []
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        printed = re.search(r"seconds=(\S+)", done.stdout)
        if done.returncode or not printed:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-1000:]}")
        times.append(float(printed[1]))
    return min(times)


def command_for(source: Path, scratch: Path) -> list[str]:
    if source.suffix == ".py":
        return [sys.executable, str(source)]
    program = scratch / source.stem
    if not program.exists():
        flags = ["-O2", "-g", "-lineinfo", "-arch=native"]
        subprocess.run(["nvcc", *flags, "-o", program, source], check=True)
    return [str(program)]


def measure(name: str, kinds: list[str], command: list[str], options: argparse.Namespace) -> str:
    """The table's row for the finding whose fix the program's `fixed` form makes."""
    profile = str(options.keep / f"{name}.nostall")
    seconds_of([options.nostall, "run", "-o", profile, "--", *command], 1)
    report = [options.nostall, "report", "--json", "--range", "measured", profile]
    printed = subprocess.run(report, capture_output=True, check=True).stdout
    for rank, finding in enumerate(json.loads(printed)["findings"], 1):
        if finding["kind"] not in kinds:
            continue
        # Only this fix is made, so a saving that rests on other fixes is not the one to check.
        predicted_s = (finding["alone_saving_ns"] or finding["saving_ns"]) / 1e9
        written_s = seconds_of(command, options.repeats)
        saved_s = written_s - seconds_of([*command, "fixed"], options.repeats)
        return (
            f"| `{name}` | `{finding['kind']}` | {rank} | {predicted_s:.3f} | {saved_s:.3f} "
            f"| {predicted_s / saved_s - 1:+.0%} |"
        )
    raise RuntimeError(f"{name}: no {' or '.join(kinds)} finding")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; by default, all")
    parser.add_argument("--nostall", default="nostall", help="the command to use")
    parser.add_argument("--repeats", type=int, default=2, help="timed runs; the best counts")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to leave the profiles")
    options = parser.parse_args()
    print("| Program | Finding | Rank | Predicted, s | Measured, s | Error |")
    print("|---|---|---|---|---|---|")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        options.keep.mkdir(parents=True, exist_ok=True)
        for listing in sorted(EXAMPLES.glob("*/cases.json")):
            for name, case in json.loads(listing.read_text()).items():
                saves_time = case["kinds"] and "saving_gib" not in case and "fails" not in case
                if not saves_time or (options.names and name not in options.names):
                    continue
                command = command_for(listing.parent / case["source"], Path(scratch))
                try:
                    print(measure(name, case["kinds"], [*command, name], options), flush=True)
                except RuntimeError as error:
                    print(error, file=sys.stderr)
                    failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
