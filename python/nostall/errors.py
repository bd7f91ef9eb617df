"""The package's one exception, and its one way to complain without raising."""

import sys


class NostallError(RuntimeError):
    """Its message is one line that names the cause and the remedy."""


def warn(message: str) -> None:
    # The warnings module would hide a repeat, and under -W error stop the code being profiled.
    print(f"nostall: {message}", file=sys.stderr)
