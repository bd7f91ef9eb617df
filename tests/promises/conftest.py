"""Compares what this build offers with what releases have promised, in recorded/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RECORD = "NOSTALL_RECORD_PROMISES"


@pytest.fixture
def keeps():
    """keeps(name, offered) checks a set of lines, each one fact, against recorded/NAME.txt.

    A compatible change only adds lines. `implied` has lines that still hold, though they would no
    longer be written, such as the earlier size of a struct that may grow.
    """

    def check(name, offered, implied=(), folder=HERE / "recorded"):
        path = folder / f"{name}.txt"
        promised = set(path.read_text().splitlines())
        broken, added = promised - {*offered, *implied}, set(offered) - promised
        changes = "".join(
            f"\n{sign} {line}"
            for sign, lines in (("-", broken), ("+", added))
            for line in sorted(lines)
        )
        if broken:
            advice = "Keep what is marked -, and offer the new form beside it."
            pytest.fail(f"This breaks a promise in {path.name}. {advice}{changes}", pytrace=False)
        if added and os.environ.get(RECORD) != "1":
            advice = f"If it is to stay for good, run `{RECORD}=1 pytest tests/promises`."
            pytest.fail(f"This is not in {path.name} yet. {advice}{changes}", pytrace=False)
        if added:
            path.write_text("".join(f"{line}\n" for line in sorted(promised | added)))

    return check


@pytest.fixture(scope="session")
def python(nostall, fake_gpu):
    """python(*arguments) gives the lines that it prints, with the checkout's package and build."""
    settings = {
        "PATH": f"{nostall.path.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(HERE.parents[1] / "python"),
    }

    def run(*arguments):
        command, environment = [sys.executable, "-B", *arguments], os.environ | fake_gpu | settings
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    return run


@pytest.fixture(scope="session")
def every_table():
    """A profile with a row in every table. It was constructed, and then saved by release 0.1."""
    return HERE / "profiles" / "0.1-recorded.nostall"
