"""Holds the savings that nostall predicts against what fixing each example's source really saves.

Each folder has a cases.json of programs that run as `PROGRAM CASE [fixed]`, time the NVTX range
"measured", and mark the line to blame with a CULPRIT comment. Needs a GPU and nvcc.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def seconds_of(command: list[str]) -> float:
    """The time that the program prints."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    printed = re.search(r"seconds=(\S+)", done.stdout)
    if done.returncode or not printed:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-1000:]}")
    return float(printed[1])


def command_for(source: Path, scratch: Path) -> list[str]:
    if source.suffix == ".py":
        return [sys.executable, str(source)]
    program = scratch / source.stem
    if not program.exists():
        flags = ["-O2", "-g", "-lineinfo", "-arch=native"]
        subprocess.run(["nvcc", *flags, "-o", program, source], check=True)
    return [str(program)]


def predict(profile: Path, kinds: list[str], nostall: str) -> tuple[str, int, float]:
    """The kind, rank and seconds of the finding whose fix the program's `fixed` form makes."""
    report = [nostall, "report", "--json", "--range", "measured", str(profile)]
    printed = subprocess.run(report, capture_output=True, check=True).stdout
    for rank, finding in enumerate(json.loads(printed)["findings"], 1):
        if finding["kind"] in kinds:
            # Only this fix is made, so a saving that rests on other fixes is not the one to check.
            return finding["kind"], rank, (finding["alone_saving_ns"] or finding["saving_ns"]) / 1e9
    raise RuntimeError(f"{profile.stem}: no {' or '.join(kinds)} finding")


def measure(name: str, kinds: list[str], command: list[str], options: argparse.Namespace) -> str:
    """A row of the table.

    The host's speed drifts, so the recorded and the plain runs take turns, and both give medians.
    """
    profile = options.keep / f"{name}.nostall"
    predictions, savings_s = [], []
    for _ in range(options.repeats):
        seconds_of([options.nostall, "run", "-o", str(profile), "--", *command])
        predictions.append(predict(profile, kinds, options.nostall))
        savings_s.append(seconds_of(command) - seconds_of([*command, "fixed"]))
    kind, rank, _ = predictions[-1]
    predicted_s = statistics.median(seconds for _, _, seconds in predictions)
    saved_s = statistics.median(savings_s)
    return (
        f"| `{name}` | `{kind}` | {rank} | {predicted_s:.3f} | {saved_s:.3f} "
        f"| {predicted_s / saved_s - 1:+.0%} | {min(savings_s):.3f} to {max(savings_s):.3f} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; by default, all")
    parser.add_argument("--nostall", default="nostall", help="the command to use")
    parser.add_argument("--repeats", type=int, default=3, help="rounds; the median counts")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to leave the profiles")
    options = parser.parse_args()
    print("| Program | Finding | Rank | Predicted, s | Measured, s | Error | Range, s |")
    print("|---|---|---|---|---|---|---|")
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
