"""Checks that `make demo` sets itself up from NVIDIA's wheels on a machine with no CUDA toolkit."""

import sys

import pytest

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def demo_output(package_index, run):
    # The set-up is the same, and the optimisers would take most of the time.
    unoptimised = ["CMAKE_BUILD_TYPE=Debug", "NVCC_APPEND_FLAGS=--Ofast-compile=max"]
    return run("env", *unoptimised, "make", "demo")


def test_demo_names_the_line_that_stalls(demo_output, checkout):
    source = (checkout / "examples/pipeline.cu").read_text().splitlines()
    [line] = [number for number, text in enumerate(source, 1) if "cudaFreeHost(" in text]
    assert f"pipeline.cu:{line}" in demo_output


def test_demo_says_when_it_did_not_record(demo_output, checkout):
    recorded = (checkout / "build/demo/pipeline.nostall").exists()
    assert ("There is no GPU" in demo_output) == (not recorded)


def test_recorder_is_built_from_the_wheels(demo_output, checkout):
    assert "site-packages/nvidia/cu13/include" in (checkout / "build/build.ninja").read_text()
    assert (checkout / "build/lib/libnostall-record.so").is_file()


def test_cmake_installs_all_that_the_main_job_needs(demo_output, checkout, run, diagnose, tmp_path):
    prefix = tmp_path / "prefix"
    run(".venv/bin/cmake", "--install", "build", "--prefix", prefix)
    away = checkout.rename(tmp_path / "away")
    try:
        diagnose(prefix / "bin/nostall", sys.executable)
    finally:
        away.rename(checkout)


def test_demo_installs_no_linters(demo_output, checkout):
    installed = {path.name for path in (checkout / ".venv/bin").iterdir()}
    assert "cmake" in installed
    assert not installed & {"clang-format", "clang-tidy", "mypy", "ruff"}


def test_nvcc_from_the_wheels_builds_the_example(demo_output, checkout, run):
    nvcc = run("scripts/find-nvcc").splitlines()[-1]
    assert "/.venv/" in nvcc
    run(nvcc, "-o", "build/pipeline", "examples/pipeline.cu")


def test_missing_headers_are_explained(demo_output, run):
    run("python3", "-m", "venv", "--without-pip", "bare")
    bare_python = "-DPython_EXECUTABLE=bare/bin/python"
    output = run(".venv/bin/cmake", "-S", ".", "-B", "build-bare", bare_python, status=1)
    assert "-DNOSTALL_RECORDER=OFF" in output
