"""Gives the packaging tests a fresh copy of the source and a machine with no CUDA toolkit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ["CMakeLists.txt", "Makefile", "README.md", "pyproject.toml"]
FOLDERS = ["cmake", "examples", "include", "python", "scripts", "src"]


@pytest.fixture(scope="session")
def package_index():
    probe = ["install", "--dry-run", "--ignore-installed", "--retries=0", "--timeout=10", "ninja"]
    if subprocess.run([sys.executable, "-m", "pip", *probe], capture_output=True).returncode:
        pytest.skip("pip cannot reach a package index")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    # The space is on purpose: it breaks any script that forgets its quotes.
    folder = tmp_path_factory.mktemp("fresh checkout")
    for name in SOURCES:
        shutil.copy(ROOT / name, folder)
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name)
    yield folder
    shutil.rmtree(folder)  # pytest would keep it, with half a gigabyte of wheels.


@pytest.fixture(scope="module")
def run(checkout, tmp_path_factory):
    """Runs a command in the checkout with the toolkit hidden, and returns its output."""
    inherited = ("BUILD", "CPATH", "CUDA", "C_INCLUDE", "MAKE", "NOSTALL", "PYTHON")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
    environment["CUDA_HOME"] = str(tmp_path_factory.mktemp("no-toolkit"))
    environment["PYTHON"] = sys.executable

    def run(*command, status=0, env=environment):
        done = subprocess.run(
            command, cwd=checkout, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = done.stdout.decode(errors="replace")
        assert done.returncode == status, output
        return output

    return run
