"""Runs Python with the checkout's package, the build's command and the fake driver."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PACKAGE_PARENT = Path(__file__).resolve().parents[2] / "python"
PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def python(nostall, fake_gpu, tmp_path):
    """python(*arguments, env={}, under=[]) runs in tmp_path, and must succeed and tidy up."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    inherited = {name: value for name, value in os.environ.items() if "INJECTION" not in name}
    settings = {
        "PATH": f"{nostall.path.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{PACKAGE_PARENT}{os.pathsep}{PROGRAMS}",
        "TMPDIR": str(temporary),
        "IPYTHONDIR": str(tmp_path / "ipython"),
    }

    def run(*arguments, env=None, under=(), input=""):
        done = subprocess.run(
            [*under, sys.executable, "-B", *arguments],
            cwd=tmp_path,
            env=inherited | fake_gpu | settings | (env or {}),
            input=input,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        assert list(temporary.iterdir()) == []
        return done

    return run


@pytest.fixture
def script(python, tmp_path):
    """script(source, **options) runs the source as the file script.py, as `python` does."""

    def run(source, **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(source).lstrip("\n"))
        return python("script.py", **options)

    return run
