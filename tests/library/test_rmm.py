"""<nostall/rmm.hpp> against the real RMM: on the fake driver, and on a GPU where there is one."""

import csv
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def package_folder(name):
    spec = importlib.util.find_spec(name)
    if not spec:
        pytest.skip(f"{name} is not installed; run `scripts/setup rmm`")
    return Path(next(iter(spec.submodule_search_locations)))


@pytest.fixture(scope="module")
def bridge(prefix, tmp_path_factory):
    rmm, logger = package_folder("librmm"), package_folder("rapids_logger")
    nvcc = shutil.which("nvcc") or pytest.skip("nvcc is not on PATH, so neither is CUDA's runtime")
    cuda = Path(nvcc).resolve().parents[1]
    program = tmp_path_factory.mktemp("bridge") / "rmm_bridge"
    includes = [rmm / "include", rmm / "include" / "rapids", logger / "include", cuda / "include"]
    folders = [prefix / "lib", rmm / "lib64", logger / "lib64"]
    command = [
        *("c++", "-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{prefix / 'include'}"),
        *(f"-isystem{folder}" for folder in includes),
        *(Path(__file__).with_name("rmm_bridge.cpp"), "-o", program, "-Wl,--disable-new-dtags"),
        *(f"-L{folder}" for folder in (*folders, cuda / "lib64", cuda / "lib")),
        *(f"-Wl,-rpath,{folder}" for folder in folders),
        *("-lnostall", "-lrmm", "-lrapids_logger", "-lcudart_static", "-ldl", "-lrt", "-pthread"),
    ]
    subprocess.run(command, check=True)
    return program


def test_resources_and_errors_cross_both_ways(bridge, fake_gpu):
    subprocess.run([bridge, "counting"], env=os.environ | fake_gpu, check=True)


def test_rmms_buffers_live_in_the_pool(need_gpu, bridge):
    need_gpu()
    subprocess.run([bridge, "buffers"], check=True)


def test_a_program_on_rmms_pool_is_tracked(need_gpu, bridge):
    need_gpu()
    rows = csv.DictReader(subprocess.check_output([bridge, "tracked_pool"], text=True).splitlines())
    peak = max(rows, key=lambda row: int(row["device_peak"]))
    assert (peak["device_peak"], peak["nvtx_range"]) == ("1000000", "trip")
