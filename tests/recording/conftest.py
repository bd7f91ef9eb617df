"""Records the programs in programs/ against the fake driver, through the real command."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent / "programs"


class Recording:
    """A finished `nostall run`, and what the other commands say of its profile."""

    def __init__(self, nostall, report, path, done):
        self.nostall, self.read_report, self.path, self.done = nostall, report, path, done

    @cached_property
    def report(self):
        return self.read_report(self.path)

    @cached_property
    def memory(self):
        return json.loads(self.text("memory", "--json"))

    def text(self, command, *options):
        done = self.nostall(command, *options, self.path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def csv(self, *options):
        """The rows of `memory --csv`, with every column but the range as a number."""
        output = self.path.with_suffix(".csv")
        self.text("memory", "--csv", output, *options)
        with output.open(newline="", encoding="utf-8") as file:
            return [
                {name: cell if name == "nvtx_range" else int(cell) for name, cell in row.items()}
                for row in csv.DictReader(file, strict=True)
            ]

    def peak(self, kind="device"):
        return self.report["memory"][kind]["peak_bytes"]

    def peak_range(self, kind="device"):
        return self.report["memory"][kind]["peak_range"]

    def live(self, kind="device"):
        return self.report["memory"][kind]["live_at_exit_bytes"]

    def kernels(self):
        """How many each process ran on each GPU, fewest first."""
        return sorted(device["kernels"] for device in self.report["devices"])

    def findings(self, kind):
        return [finding for finding in self.report["findings"] if finding["kind"] == kind]


@pytest.fixture(scope="session")
def program(build):
    """program(name, *arguments) is the command line of one of the programs."""

    def command(name, *arguments):
        if name.endswith(".py"):
            return [sys.executable, "-B", SOURCES / name, *arguments]
        return [build / "fake" / "programs" / name, *arguments]

    return command


@pytest.fixture(scope="session")
def record_command(nostall, report, fake_gpu, tmp_path_factory):
    """record_command(command, status=0, env={}, flags=[]) gives a Recording in a new folder."""

    def run(command, status=0, env=None, flags=(), **options):
        path = tmp_path_factory.mktemp("recording") / "out.nostall"
        env = fake_gpu | (env or {})
        done = nostall("run", "-o", path, *flags, "--", *command, env=env, **options)
        assert done.returncode == status, done.stderr
        return Recording(nostall, report, path, done)

    return run


@pytest.fixture(scope="session")
def record(program, record_command):
    """record(name, scenario, argument) records one of the programs, as record_command does."""
    return lambda *words, **options: record_command(program(*words), **options)


@pytest.fixture
def start(nostall, program, fake_gpu):
    """start(output, name, ...) gives a running `nostall run` in a process group of its own.

    It returns once the program has printed its pid, which becomes `.program_pid`. `flags` are
    options of `nostall run`, and `wrapper` is a command to start it through.
    """
    started = []

    def run(output, *words, flags=(), wrapper=(), **options):
        parts = (*wrapper, nostall.path, "run", "-o", output, *flags, *program(*words))
        command = [str(part) for part in parts]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            command,
            env=os.environ | fake_gpu,
            text=True,
            start_new_session=True,
            **(pipes | options),
        )
        started.append(process)
        process.program_pid = int(process.stdout.readline())
        return process

    yield run
    for process in started:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def line_of():
    """line_of(file, word) is the number of the line of a program that ends with [word]."""

    def find(file, word):
        lines = (SOURCES / file).read_text().splitlines()
        (number,) = (at for at, line in enumerate(lines, 1) if line.endswith(f" [{word}]"))
        return number

    return find


@pytest.fixture(scope="session")
def only_line():
    """only_line(text) checks that nostall's standard error is a single message, and gives it."""

    def check(text):
        assert text.startswith("nostall: "), text
        assert text.count("\n") == 1, text
        return text

    return check
