"""Records a long job on the fake driver, and checks that memory and disk stay bounded.

    bench/long_run.py BUILD [--events 100e6] [--max-mib 1024] [--sigterm]

BUILD is a build folder with -DNOSTALL_TESTS=ON. With --sigterm the job ignores that signal, which
is sent once the captures are full, and the figure is the time until a profile exists.
"""

import argparse
import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
EVENTS_PER_STEP = 20  # in tests/recording/programs/long_job.c
PEAK_BYTES = 1133 * MIB


@dataclass
class Sample:
    program_bytes: int
    nostall_bytes: int
    disk_bytes: int


def resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
    return 0


def disk_bytes(folder: Path) -> int:
    total = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def watch(nostall_pid: int, program_pid: int, folder: Path) -> list[Sample]:
    samples = []
    while program_bytes := resident_bytes(program_pid):
        samples.append(Sample(program_bytes, resident_bytes(nostall_pid), disk_bytes(folder)))
        time.sleep(0.05)
    return samples


def judge(samples: list[Sample], max_bytes: int) -> bool:
    print("quarter   program MiB   nostall MiB   disk MiB   (the most in each)")
    quarters = []
    for i in range(4):
        part = samples[i * len(samples) // 4 : (i + 1) * len(samples) // 4]
        most = Sample(
            max(s.program_bytes for s in part),
            max(s.nostall_bytes for s in part),
            max(s.disk_bytes for s in part),
        )
        quarters.append(most)
        print(
            f"{i + 1:7} {most.program_bytes / MIB:13.1f} {most.nostall_bytes / MIB:13.1f} "
            f"{most.disk_bytes / MIB:10.1f}"
        )
    second, last = quarters[1], quarters[3]
    return (
        all(most.disk_bytes <= max_bytes for most in quarters)
        and last.program_bytes <= second.program_bytes * 1.1 + 4 * MIB
        and last.nostall_bytes <= second.nostall_bytes * 1.1 + 16 * MIB
    )


def time_sigterm(process: "subprocess.Popen[str]", folder: Path, output: Path) -> bool:
    while not (folder / "history").exists():
        time.sleep(0.05)
    sent = time.monotonic()
    process.terminate()
    while not output.exists():
        time.sleep(0.02)
    seconds = time.monotonic() - sent
    os.killpg(process.pid, signal.SIGKILL)
    print(f"a profile existed {seconds:.1f} s after SIGTERM")
    return seconds < 10


def measure(options: argparse.Namespace, output: Path) -> bool:
    nostall, fake = options.build.resolve() / "bin/nostall", options.build.resolve() / "fake"
    steps = int(options.events / EVENTS_PER_STEP)
    job = ["train_deaf", "0"] if options.sigterm else ["train", str(steps)]
    flags = ["-o", str(output), "--max-size", f"{options.max_mib}M"]
    env = {"LD_LIBRARY_PATH": str(fake), "NOSTALL_CUPTI": str(fake / "libcupti.so.13")}
    began = time.monotonic()
    with subprocess.Popen(
        [str(nostall), "run", *flags, str(fake / "programs/long_job"), *job],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdout
        program_pid = int(process.stdout.readline())
        (folder,) = output.parent.iterdir()
        if options.sigterm:
            passed = time_sigterm(process, folder, output)
        else:
            passed = judge(watch(process.pid, program_pid, folder), options.max_mib * MIB)
        ended = time.monotonic()
    if not options.sigterm:
        most_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{steps * EVENTS_PER_STEP:,} events in {ended - began:.0f} s")
        print(f"packed and analysed in {time.monotonic() - ended:.1f} s and {most_mib:.0f} MiB")
    found = json.loads(subprocess.check_output([nostall, "report", "--json", output]))
    device = found["memory"]["device"]
    print(
        f"profile: {output.stat().st_size / MIB:.1f} MiB, {found['devices'][0]['kernels']:,} "
        f"kernels, {found['dropped_records']} records lost, peak in {device['peak_range']}"
    )
    return passed and device["peak_bytes"] == PEAK_BYTES and not found["dropped_records"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("--events", type=float, default=100e6)
    parser.add_argument("--max-mib", type=int, default=1024)
    parser.add_argument("--sigterm", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        passed = measure(parser.parse_args(), Path(folder) / "long.nostall")
    print("passed" if passed else "FAILED")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
