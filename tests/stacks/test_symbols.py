"""Symbols and lines of a C++ program, with each kind of addr2line and of debug information."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("NOSTALL_BUILD", HERE.parent.parent / "build")).resolve()
SOURCE = (HERE / "inlined.cpp.in").read_text()
LINES = {text.partition("// ")[2]: i for i, text in enumerate(SOURCE.splitlines(), 1)}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def need(tool):
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def build(folder, *flags, compiler="c++"):
    # The folder's name would trip a shell, or a parser that splits at the first colon.
    folder = folder / ("plain" if compiler == "nvcc" else "a b:1 $(c)")
    folder.mkdir(exist_ok=True)
    source = folder / ("app.cu" if compiler == "nvcc" else "app.cpp")
    source.write_text(SOURCE)
    position_independent = [] if compiler == "nvcc" else ["-fPIE", "-pie", "-Wl,--build-id"]
    run(need(compiler), "-O2", *position_independent, *flags, source, "-o", folder / "app")
    return folder / "app", str(source), run(folder / "app").stdout.split()


def resolve(program, addresses, **environment):
    done = run(BUILD / "bin/stacks_resolve", program, *addresses, env=os.environ | environment)
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    return [(function, file, int(line)) for _, function, file, line in rows], done.stderr


def check_lines(places, source):
    # A static function has no linkage name, which is where its namespace would come from.
    assert places[2][0] in ("hidden", "app::hidden")
    assert places == [
        ("app::step", source, LINES["in step"]),
        ("app::train", source, LINES["calls step"]),
        (places[2][0], source, LINES["in hidden"]),
        ("app::train", source, LINES["calls hidden"]),
    ]


def write_tool(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("tool", ["addr2line", "llvm-addr2line", "eu-addr2line"])
def test_inlined_frames(tmp_path, tool):
    (tmp_path / tool).symlink_to(need(tool))
    program, source, addresses = build(tmp_path, "-g")
    places, note = resolve(program, addresses, PATH=str(tmp_path))
    check_lines(places, source)
    assert not note


def test_inlined_frames_from_nvcc(tmp_path):
    program, source, addresses = build(tmp_path, "-g", "-lineinfo", compiler="nvcc")
    check_lines(resolve(program, addresses)[0], source)


def test_separate_debug_file_only_of_the_same_build(tmp_path):
    program, source, addresses = build(tmp_path, "-g")
    debug, stripped = program.with_suffix(".debug"), program.with_suffix(".stripped")
    run(need("objcopy"), "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, stripped)
    check_lines(resolve(stripped, addresses)[0], source)

    build(tmp_path, "-g", "-O1")
    run("objcopy", "--only-keep-debug", program, debug)
    assert resolve(stripped, addresses) == ([], "")


def test_no_tool_is_needed_without_line_tables(tmp_path):
    program, _, addresses = build(tmp_path)
    assert resolve(program, addresses, PATH=str(tmp_path)) == ([("app::train", "", 0)] * 2, "")


def test_stripped_function_is_not_named_after_its_neighbour(tmp_path):
    program, _, addresses = build(tmp_path, "-rdynamic")
    symbols = run(need("nm"), program).stdout.splitlines()
    (static,) = [f"0x{line.split()[0]}" for line in symbols if "report" in line]
    run(need("strip"), program)
    assert resolve(program, [static, addresses[0]]) == ([("app::train", "", 0)], "")


def test_tool_that_dies_keeps_its_whole_answers(tmp_path):
    program, _, addresses = build(tmp_path, "-g")
    answer = r"0x1\nf\nx.c:3 (discriminator 2)\n0x2\ninner\nx.c:9\nouter\nx."
    write_tool(tmp_path / "addr2line", f"printf '{answer}'; exit 1")
    places, note = resolve(program, addresses, PATH=str(tmp_path))
    assert places == [("app::train", "x.c", 3), ("app::train", "", 0)]
    assert "addr2line failed" in note


def test_tool_is_not_told_of_debug_servers(tmp_path):
    program, _, addresses = build(tmp_path, "-g")
    write_tool(tmp_path / "addr2line", r'printf "0x1\nf\n${DEBUGINFOD_URLS-unset}:1\n"')
    places, _ = resolve(program, addresses[:1], PATH=str(tmp_path), DEBUGINFOD_URLS="set")
    assert places == [("app::train", "unset", 1)]
