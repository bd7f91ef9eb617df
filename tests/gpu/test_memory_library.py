"""The C tests of tests/memory on the real driver, with kernels that write and check patterns."""

import os
import subprocess
from pathlib import Path

import pytest

KERNEL = Path(__file__).parents[1] / "memory" / "use.cu"
PROGRAMS = ["resources", "pool", "surroundings", "graphs", "peer_bugs", "frameworks", "stress"]


@pytest.fixture(scope="module")
def environment(compile_cuda):
    compiled = compile_cuda(KERNEL, "-cubin")
    # Streams that share a hardware queue would wait for each other's endless kernels.
    settings = {"NOSTALL_TEST_KERNELS": str(compiled), "CUDA_DEVICE_MAX_CONNECTIONS": "32"}
    return os.environ | settings


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_case_passes(build, environment, program):
    command = [build / "bin" / f"memory_{program}"]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.startswith("ok")
