"""Python stacks, in every supported interpreter that is installed."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ.get("NOSTALL_BUILD", ROOT / "build")).resolve()
PROBE = BUILD / "lib/libstacks_probe.so"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def setting(python, name):
    return run(python, "-c", f"import sysconfig; print(sysconfig.get_config_var({name!r}))").strip()


@functools.cache
def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [
        *os.environ.get("NOSTALL_TEST_PYTHONS", "").split(":"),
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
    ]
    # The flags mark debug and free-threaded builds. A pyenv shim may refuse to run.
    ask = "import ctypes, sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags)"
    for candidate in filter(None, candidates):
        if (
            subprocess.run([candidate, "-c", ask], capture_output=True, text=True).stdout
            == f"{version}\n"
        ):
            return candidate
    return None


@pytest.fixture(params=VERSIONS)
def python(request):
    found = find_python(request.param)
    if not found:
        pytest.skip(f"no Python {request.param} in PATH, pyenv or NOSTALL_TEST_PYTHONS")
    return found


@pytest.fixture(autouse=True)
def _usable_probe():
    assert PROBE.exists(), "build with -DNOSTALL_TESTS=ON, and set NOSTALL_BUILD to the folder"
    if b"__asan_init" in PROBE.read_bytes():
        pytest.skip("a library built with AddressSanitizer does not load into Python")


def play(python, scenario):
    return run(python, HERE / "scenarios.py", PROBE, scenario)


@pytest.mark.parametrize(
    "scenario",
    [
        "calls",
        "generators",
        "line_tables",
        "names",
        "reused_addresses",
        "defined_once",
        "deep",
        "forked",
        "waiting_thread",
        "garbage_states",
        "busy_and_exiting_threads",
    ],
)
def test_scenario(python, scenario):
    play(python, scenario)


def test_shutdown_with_threads_still_calling(python):
    for _ in range(5):
        assert play(python, "shutdown").split("\t")[1].endswith("__del__")


def test_native_stack_runs_from_outside_the_recorder_to_the_evaluator(python):
    frames = [line.split("\t") for line in play(python, "native_frames").splitlines()]
    assert str(PROBE) not in [module for module, _ in frames]
    places = [run(BUILD / "bin/stacks_resolve", *frame) if frame[0] else "" for frame in frames]
    in_evaluator = ["\t_PyEval_EvalFrameDefault\t" in place for place in places]
    assert in_evaluator == [False] * (len(frames) - 1) + [True]


def test_interpreter_loaded_late_and_privately(python):
    library = Path(setting(python, "LIBDIR"), setting(python, "INSTSONAME"))
    if ".so" not in library.suffixes or not library.exists():
        pytest.skip("this Python has no shared library")
    home = run(python, "-c", "import sys; print(sys.base_prefix)").strip()
    code = "import sys\ndef step():\n  sys.probe()\nstep()"
    output = run(BUILD / "bin/stacks_embed", PROBE, library, code, env={"PYTHONHOME": home})
    assert output == "<string>\tstep\t3\n"


@pytest.mark.parametrize(
    ("version", "symbol", "reason"),
    [
        ("3.13.1", "_Py_DecRefShared", "a free-threaded build"),
        ("3.12.0", "_Py_NegativeRefcount", "a debug build"),
        ("3.9.2", "other", "an unknown version"),
        ("3.15.0", "other", "an unknown version"),
        ("3.12.0", "other", "an unusual build"),
    ],
)
def test_other_builds_are_reported_once(tmp_path, version, symbol, reason):
    source = f'int {symbol}; const char *Py_GetVersion(void) {{ return "{version} (main)"; }}'
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "fake.so", input=source)
    (problem,) = run(BUILD / "bin/stacks_embed", PROBE, tmp_path / "fake.so").splitlines()
    assert problem.startswith(f"Python {version} is {reason}")


def test_no_python_is_no_problem():
    assert run(BUILD / "bin/stacks_embed", PROBE, "libm.so.6") == ""


def test_offsets_match_the_headers(python, tmp_path):
    include = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").strip()
    if not Path(include, "Python.h").exists():
        pytest.skip("this Python's headers are not installed")
    source, program = HERE / "layout_check.c.in", tmp_path / "check"
    run("cc", "-w", "-DNDEBUG", f"-I{include}", f"-I{ROOT}/src", "-xc", source, "-o", program)
    assert run(program) == ""
