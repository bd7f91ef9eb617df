"""Replaces this Python process by the real `nostall`, leaving no trace for the recorded program."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

COMMAND = Path(__file__).parent / "bin" / "nostall"


def restore_signals() -> None:
    """Python ignores these when it starts, and an ignored signal stays ignored across exec."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE (PEP 538). The kernel still has the original."""
    try:
        original = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return
    os.environb.pop(b"LC_CTYPE", None)
    for entry in original:
        name, _, value = entry.partition(b"=")
        if name == b"LC_CTYPE":
            os.environb[name] = value


def main() -> NoReturn:
    restore_signals()
    restore_locale()
    try:
        os.execv(COMMAND, [str(COMMAND), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"nostall: cannot run {COMMAND}: {error.strerror}; reinstall the package")
