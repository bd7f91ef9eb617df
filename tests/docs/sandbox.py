"""Runs a block of the manual in a folder of its own, between a case's set-up and its checks."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import samples
from pages import ROOT

COMPILED = {"c": "program.c", "cpp": "program.cpp", "cuda": "program.cu"}

_IN_IPYTHON = """
from IPython.core.interactiveshell import InteractiveShell
for cell in {!r}:
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
"""


@dataclass(frozen=True)
class Case:
    """What goes around a block. The code is in the block's language, or for SQL in Python."""

    before: str = ""
    after: str = ""
    files: dict = field(default_factory=dict)  # by name; they replace samples
    prints: tuple = ()  # patterns that its output must have
    finding: str = ""  # the program is recorded, and must get a finding of this kind
    needs: tuple = ()  # Python modules, and "nvcc"
    stand_ins: str = ""  # without a GPU: the folder in tests/ that has the frameworks
    moves_bytes: bool = False  # without a GPU: it needs the driver of tests/zarr


def program_of(block, case):
    before, after = textwrap.dedent(case.before), textwrap.dedent(case.after)
    if block.language == "ipython":
        return _IN_IPYTHON.format([before, block.text, after])
    if block.language == "sql":
        return f"{before}\nimport duckdb\nrows = duckdb.sql({block.text!r}).fetchall()\n{after}"
    return f"{before}\n{block.text}\n{after}"


def require(needs):
    for name in needs:
        if not (shutil.which(name) if name == "nvcc" else importlib.util.find_spec(name)):
            pytest.skip(f"{name} is not installed")


def _outputs_of(script):
    """The files that a shell block says it writes, as patterns."""
    named = re.findall(r"(?:(?<!\S)(?:-o|--html|--csv|>)|# writes) '?([\w.%]+)", script)
    return {re.sub("%.", "*", name) for name in named}


def _rmm_flags():
    """To compile, and to link."""
    rmm, logger = (
        Path(importlib.util.find_spec(name).submodule_search_locations[0])
        for name in ("librmm", "rapids_logger")
    )
    cuda = Path(shutil.which("nvcc")).resolve().parents[1]
    includes = [rmm / "include", rmm / "include" / "rapids", logger / "include", cuda / "include"]
    folders = [rmm / "lib64", logger / "lib64", cuda / "lib64", cuda / "lib"]
    return ["-std=c++20", *(f"-isystem{folder}" for folder in includes)], [
        *(f"-L{folder}" for folder in folders),
        *(f"-Wl,-rpath,{folder}" for folder in folders),
        *("-Wl,--disable-new-dtags", "-lrmm", "-lrapids_logger", "-lcudart_static"),
        *("-ldl", "-lrt", "-pthread"),
    ]


class Sandbox:
    """A folder that looks like a built checkout, where `nostall` and `python` are on PATH."""

    def __init__(self, folder, build, report):
        self.folder, self.build, self.report = folder, build, report
        self.libraries = []
        for path in ("examples", "python", "tests/python/programs/fake_work.py"):
            (folder / Path(path).name).symlink_to(ROOT / path)
        (folder / "build").symlink_to(build)
        # A link to the interpreter would lose its virtual environment.
        python = folder / "bin" / "python"
        python.parent.mkdir()
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o755)
        self.env = {name: value for name, value in os.environ.items() if "INJECTION" not in name}
        self.env |= {"IPYTHONDIR": str(folder / "ipython"), "NOSTALL_PYTHON": sys.executable}
        self.prepend("PATH", build / "bin", python.parent)
        self.prepend("PYTHONPATH", ROOT / "python")

    def prepend(self, variable, *folders):
        self.env[variable] = ":".join(map(str, filter(None, [*folders, self.env.get(variable)])))

    def call(self, *command, may_fail=False):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert may_fail or done.returncode == 0, done.stdout
        return done.stdout

    def compile(self, language, program, *, link=True):
        """C++ is for RMM. C is compiled with no CUDA header, unless it includes one."""
        source = COMPILED[language]
        (self.folder / source).write_text(program)
        flags = [f"-I{ROOT / 'include'}", source, "-o", "program"]
        linking = [f"-L{self.build / 'lib'}", "-lnostall", *self.libraries]
        self.prepend("LD_LIBRARY_PATH", self.build / "lib")
        if language == "cpp":
            compiling, rmm = _rmm_flags()
            self.call("c++", *compiling, *flags, *(linking + rmm if link else ["-fsyntax-only"]))
        elif language == "cuda" or "cuda_runtime" in program:
            self.call("nvcc", *flags, *(["-g", "-arch=native", *linking] if link else ["-ptx"]))
        else:
            self.call("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", *flags, *linking)

    def _command_for(self, language, program):
        if language == "sh":
            return ["bash", "-euo", "pipefail", "-c", program]
        if language in COMPILED:
            self.compile(language, program)
            return ["./program"]
        (self.folder / "program.py").write_text(program)
        return ["python", "program.py"]

    def check(self, block, case):
        require(case.needs)
        program = program_of(block, case)
        outputs = _outputs_of(program) if block.language == "sh" else set()
        inputs = set(re.findall(r"[\w.*]+", program)) - outputs - set(case.files)
        for name in inputs & set(samples.MAKERS):
            samples.MAKERS[name](self.folder / name)
        for name, text in case.files.items():
            (self.folder / name).write_text(textwrap.dedent(text))

        command = self._command_for(block.language, program)
        recorder = ["nostall", "run", "-o", "case.nostall"] if case.finding else []
        printed = self.call(*recorder, *command, may_fail=case.finding == "out_of_memory")

        assert not re.findall("^nostall: .*", printed, re.M)
        for pattern in case.prints:
            assert re.search(pattern, printed), printed
        for pattern in outputs:
            assert any(path.stat().st_size for path in self.folder.glob(pattern)), pattern
        if case.finding:
            findings = self.report(self.folder / "case.nostall")["findings"]
            assert case.finding in [finding["kind"] for finding in findings], printed
