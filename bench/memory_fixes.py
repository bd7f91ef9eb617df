"""Holds the savings of `memory_use` against the fixes of tests/memory_use/programs.py.

With --record, on a GPU, the cases that the results' folder lacks are first run in both forms.
"""

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[1] / "tests" / "memory_use" / "programs.py"
TOLERANCE = 0.2
MIB = 1 << 20


def record(nostall: str, profile: Path) -> None:
    program = [sys.executable, str(PROGRAMS), profile.stem]
    commands = {
        "written": [nostall, "run", "-f", "-o", str(profile), "--", *program],
        "fixed": [*program, "fixed"],
    }
    peaks = {
        form: int(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        for form, command in commands.items()
    }
    profile.with_suffix(".json").write_text(json.dumps(peaks) + "\n")


def judge(nostall: str, profile: Path) -> tuple[bool, str]:
    peaks = json.loads(profile.with_suffix(".json").read_text())
    saved = peaks["written"] - peaks["fixed"]
    findings = json.loads(subprocess.check_output([nostall, "memory", "--json", profile]))[
        "findings"
    ]
    savings = (
        each["saving_bytes"]
        for each in findings
        if profile.stem.startswith(each["fix"] or each["cause"])
    )
    predicted = next(savings, 0)
    figures = (
        f"of {peaks['written'] // MIB} MiB, saved {saved // MIB}, predicted {predicted // MIB}"
    )
    return abs(predicted - saved) <= TOLERANCE * saved, figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder of the profiles and peaks")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--nostall", default="nostall", help="the command to use")
    parser.add_argument("--jobs", type=int, default=4, help="programs that run side by side")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    names = re.findall(r"^def (\w+)\(fixed\)", PROGRAMS.read_text(), re.MULTILINE)
    profiles = [options.results / f"{name}.nostall" for name in names]
    missing = [
        each for each in profiles if options.record and not each.with_suffix(".json").exists()
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda profile: record(options.nostall, profile), missing))
    right, profiles = 0, [each for each in profiles if each.with_suffix(".json").exists()]
    for profile in profiles:
        is_right, figures = judge(options.nostall, profile)
        right += is_right
        print(f"{'right' if is_right else 'wrong':6} {profile.stem:32} {figures}")
    print(f"{right} of {len(profiles)} are right")


if __name__ == "__main__":
    main()
