"""The examples build outside the tree against the installed library, from C and from C++."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def output_of(*command, env=None):
    return subprocess.check_output(command, env=os.environ | (env or {}), text=True)


@pytest.fixture(params=["find_package", "pkg-config"])
def examples(request, prefix, cmake, tmp_path):
    source, built = tmp_path / "source", tmp_path / "built"
    shutil.copytree(ROOT / "examples" / "library", source)
    if request.param == "find_package":
        output_of(cmake, "-S", source, "-B", built, f"-DCMAKE_PREFIX_PATH={prefix}")
        output_of(cmake, "--build", built)
        return built
    if not shutil.which("pkg-config"):
        pytest.skip("pkg-config is not installed")
    search = {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "nostall", env=search))
    flags += ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-Wl,-rpath,{prefix / 'lib'}"]
    built.mkdir()
    output_of("cc", "-std=c99", source / "tracking.c", "-o", built / "tracking", *flags)
    output_of("c++", "-std=c++17", source / "workspace.cpp", "-o", built / "workspace", *flags)
    return built


def test_the_examples_build_and_run(examples, fake_gpu, nostall):
    table = output_of(examples / "tracking")
    rows = list(csv.DictReader(table.splitlines()))
    assert (rows[0]["host_peak"], rows[0]["nvtx_range"]) == (str(1 << 20), "build")
    assert (rows[-1]["host_current"], rows[-1]["host_total_freed"]) == ("0", str(1 << 20))
    assert "1.00 MiB" in nostall("memory", "-", input=table).stdout

    assert output_of(examples / "workspace", env=fake_gpu).splitlines() == [
        "over the limit on device memory: asked for 256 MiB, in use 0 B, limit 64.0 MiB",
        f"4 allocations, peak {64 << 20}",
    ]


def test_the_library_exports_what_its_headers_declare_and_needs_only_libc(prefix):
    library = prefix / "lib" / "libnostall.so"
    headers = "".join(path.read_text() for path in (prefix / "include" / "nostall").glob("*.h"))
    declared = set(re.findall(r"^NOSTALL_API [^(]*?(nostall_\w+)\(", headers, re.M))
    symbols = output_of("nm", "-D", "--defined-only", library)
    assert len(declared) > 30
    private = re.findall(r" [^A] (nostall_private_\w+)@@NOSTALL_PRIVATE$", symbols, re.M)
    assert set(re.findall(r" [^A] (\w+)", symbols)) - set(private) == declared
    needed = re.findall(r"NEEDED.*\[(.*?)[.]so", output_of("readelf", "-d", library))
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64"}


def test_every_part_has_the_same_version(prefix, cmake, tmp_path):
    version = output_of(prefix / "bin" / "nostall", "--version").removeprefix("nostall ").strip()
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)

    script = """if True:
        import ctypes, nostall.library
        in_library = nostall.library.function("nostall_version", ctypes.c_char_p)()
        print(nostall.__version__, in_library.decode())
    """
    package = {"PYTHONPATH": str(prefix / "lib" / "nostall" / "python")}
    assert output_of(sys.executable, "-Bc", script, env=package).split() == [version, version]

    assert f"\nVersion: {version}\n" in (prefix / "lib" / "pkgconfig" / "nostall.pc").read_text()
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user NONE)\n"
        f"find_package(nostall {version} EXACT REQUIRED)\n"
    )
    output_of(cmake, "-S", tmp_path, "-B", tmp_path / "built", f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_licence_is_installed(prefix):
    text = (prefix / "share" / "doc" / "nostall" / "LICENSE").read_text()
    assert text.split()[:4] == ["Apache", "License", "Version", "2.0,"]
