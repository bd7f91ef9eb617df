"""Records on this machine's GPU. With `profile_of`, a test also runs on a profile kept from one."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
KEPT = Path(__file__).parents[1] / "profiles"


def profile_name(program):
    name, *arguments = program.split()
    return "_".join([Path(name).stem, *arguments]) + ".nostall"


@pytest.fixture(scope="session")
def with_the_package(nostall):
    """The environment in which Python finds the checkout's package and the build's command."""
    first = {"PYTHONPATH": Path(__file__).parents[2] / "python", "PATH": nostall.path.parent}
    joined = {name: f"{folder}:{os.environ.get(name, '')}" for name, folder in first.items()}
    return os.environ | {name: value.rstrip(":") for name, value in joined.items()}


@pytest.fixture(scope="session")
def keep():
    """keep(profile) copies it to the folder that NOSTALL_KEEP names, if that is set."""
    folder = os.environ.get("NOSTALL_KEEP")
    return lambda profile: folder and shutil.copy(profile, folder)


@pytest.fixture(scope="session")
def compile_cuda(need_gpu, tmp_path_factory):
    """compile_cuda(source, *flags) gives what nvcc builds from it for this machine's GPU."""

    @functools.cache
    def compile_once(source, *flags):
        need_gpu()
        if not shutil.which("nvcc"):
            pytest.skip("nvcc is not on PATH")
        built = tmp_path_factory.mktemp("compiled") / source.stem
        subprocess.run(["nvcc", "-arch=native", *flags, "-o", built, source], check=True)
        return built

    return compile_once


@pytest.fixture(scope="session")
def record_on_gpu(nostall, need_gpu, compile_cuda, keep, tmp_path_factory):
    """record_on_gpu(program, *modules) gives its profile and output.

    `program` is a file of PROGRAMS, and may be followed by arguments.
    """
    folder = tmp_path_factory.mktemp("gpu")
    recorded = {}

    def command_for(source):
        if source.suffix == ".py":
            return [sys.executable, source]
        return [compile_cuda(source, "-O2", "-g")]

    def record(program, *modules):
        need_gpu(*modules)
        if program not in recorded:
            name, *arguments = program.split()
            profile = folder / profile_name(program)
            done = nostall("run", "-o", profile, "--", *command_for(PROGRAMS / name), *arguments)
            assert done.returncode == 0, done.stderr
            keep(profile)
            recorded[program] = profile, done.stdout
        return recorded[program]

    return record


@pytest.fixture(params=["kept", "live"])
def profile_of(request, record_on_gpu):
    """profile_of(program, output, *modules); a live run must print `output`."""

    def find(program, output, *modules):
        if request.param == "kept":
            return KEPT / profile_name(program)
        profile, printed = record_on_gpu(program, *modules)
        assert output in printed
        return profile

    return find
