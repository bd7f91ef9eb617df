"""Gives the packaging tests a fresh copy of the source and a machine with no CUDA toolkit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = [".gitignore", "CMakeLists.txt", "LICENSE", "Makefile", "README.md", "pyproject.toml"]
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

    def run(*command, status=0, env=environment, cwd=checkout):
        done = subprocess.run(
            command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = done.stdout.decode(errors="replace")
        assert done.returncode == status, output
        return output

    return run


@pytest.fixture
def diagnose(run, build, fake_gpu, tmp_path):
    """diagnose(command, python) does the main job with an installed command, far from any source.

    It records a C and a Python program on the fake driver, and each report must blame the line
    that frees pinned memory.
    """
    sources = ROOT / "tests/recording/programs"
    outside = {"env": {"PATH": "/usr/bin:/bin", **fake_gpu}, "cwd": tmp_path}

    def diagnose(command, python):
        programs = {
            "stalls.c": [build / "fake/programs/stalls"],
            "pipeline.py": [python, "-B", sources / "pipeline.py"],
        }
        for source, program in programs.items():
            said = run(command, "run", "-o", "out.nostall", "--", *program, "free_host", **outside)
            report = json.loads(run(command, "report", "--json", "out.nostall", **outside))
            assert (report["complete"], report["notes"]) == (True, [])
            finding = report["findings"][0]
            site = finding["sites"][0]
            assert (finding["kind"], Path(site["file"]).name) == ("allocator", source)
            assert site["text"].endswith("[free_host]")
            assert f"{source}:{site['line']}" in said

    return diagnose
