"""Installs the build, so that these tests see only what users get."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def cmake():
    found = shutil.which("cmake", path=Path(sys.executable).parent) or shutil.which("cmake")
    return found or pytest.skip("cmake is not installed")


@pytest.fixture(scope="session")
def prefix(build, cmake, tmp_path_factory):
    """Where nostall is installed. It is moved there afterwards, as packages are."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([cmake, "--install", build, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved")
