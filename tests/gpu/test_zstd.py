"""The C tests of tests/zstd on a real GPU, with ten times the data, and under compute-sanitizer."""

import os
import shutil
import subprocess

import pytest


@pytest.fixture
def run(need_gpu):
    need_gpu()

    def run(*command, scale=1):
        environment = os.environ | {"NOSTALL_TEST_ON_GPU": "1", "NOSTALL_TEST_SCALE": str(scale)}
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stdout
        assert "ok " in done.stdout
        assert "it needs a GPU" not in done.stdout
        return done.stdout

    return run


@pytest.mark.parametrize("program", ["calls", "dictionaries", "lz4", "refusals", "verdicts"])
def test_every_case_passes(run, build, program):
    run(build / "bin" / f"zstd_{program}")


def test_decoding_matches_libzstd(run, build):
    assert "10000 mutations" in run(build / "bin" / "zstd_decoding", scale=10)


def test_encoding_gives_the_bytes_of_the_emulator(run, build):
    assert "ok an_input_over_4_gib" in run(build / "bin" / "zstd_encoding", scale=10)


@pytest.mark.parametrize(
    ("program", "case"),
    [
        ("decoding", "small_samples"),
        ("encoding", "every_form_is_used"),
        ("lz4", "blocks_of_every_shape"),
        ("verdicts", "inputs_from_the_host_need_no_verdict_stream"),
    ],
)
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_the_sanitizer_finds_nothing(run, build, tool, program, case):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on PATH")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    assert " 0 errors" in run(*sanitizer, build / "bin" / f"zstd_{program}", case).replace("(", " ")
