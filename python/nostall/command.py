"""Finds and runs the `nostall` executable, which does all the analysis."""

import functools
import shutil
import subprocess
from pathlib import Path

from nostall.errors import NostallError

PACKAGE = Path(__file__).resolve().parent
COMMAND = Path("bin/nostall")
RECORDER = Path("lib/libnostall-record.so")


@functools.cache
def prefix() -> Path:
    """The folder of bin/ and lib/: the package, or for a checkout that of the command on PATH."""
    if (PACKAGE / RECORDER).is_file():
        return PACKAGE
    if on_path := shutil.which(COMMAND.name):
        folder = Path(on_path).resolve().parent.parent
        if (folder / RECORDER).is_file():
            return folder
    raise NostallError(
        f"{RECORDER.name} is missing; install nostall with pip, or put a build's bin/ on PATH"
    )


def run(*arguments: str | Path, folder: Path) -> str:
    """Runs the command in that working folder, and gives its output."""
    path = prefix() / COMMAND
    try:
        done = subprocess.run(
            [path, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise NostallError(f"cannot run {path}: {error.strerror}; reinstall nostall") from None
    if done.returncode:
        complaint = done.stderr.strip().rpartition("\n")[2].removeprefix("nostall: ")
        raise NostallError(complaint or f"{path} ended with status {done.returncode}")
    return done.stdout
