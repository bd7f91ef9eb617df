"""Nothing holds the environment, and nothing unfinished is open to other users."""

import io
import signal
import stat
import sys
import zipfile
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

KILL = signal.SIGKILL.value
NAMED = Path(__file__).with_name("programs") / "named.py"
UMASKS = [0, 0o777]


def body_of(profile):
    frame = pyarrow.BufferReader(profile.read_bytes()[24:])
    return pyarrow.CompressedInputStream(frame, "zstd").read()


def text_of_parquet(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return b"".join(
        repr(parquet.read_table(io.BytesIO(content)).to_pydict()).encode()
        if name.endswith(".parquet")
        else content
        for name, content in members.items()
    )


def test_no_output_holds_an_environment_variable(nostall, build, fake_gpu, interrupt, tmp_path):
    env = fake_gpu | {"CONFIDENTIAL_NAME": "confidential-value", "NOSTALL_PYTHON": sys.executable}
    program = [sys.executable, "-B", NAMED, "~public", build / "lib" / "libnostall.so"]

    def run(*words, status=0, more=None):
        done = nostall(*words, env=env | (more or {}), cwd=tmp_path, encoding=None)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    run("run", "-o", "profile", *program, status=-KILL, more=interrupt("rename", 1, KILL))
    (captures,) = tmp_path.glob("profile.captures-*")
    outputs = {
        "captures": b"".join(path.read_bytes() for path in captures.iterdir()),
        "text": run("report", "--save", "profile", captures),
        "profile": body_of(tmp_path / "profile"),
        "json": run("report", "--json", "profile"),
        "html": run("report", "--html", "-", "profile"),
        "perfetto": run("export", "--format", "perfetto", "-o", "-", "profile"),
        "parquet": text_of_parquet(
            io.BytesIO(run("export", "--format", "parquet", "-o", "-", "profile"))
        ),
    }
    for name, content in outputs.items():
        # What is meant to be there shows that the search can see into it.
        assert b"kernel~public" in content, name
        assert b"confidential" not in content.lower(), name


def modes_under(folder):
    return {path.name: stat.filemode(path.lstat().st_mode) for path in folder.rglob("*")}


def check_private(modes):
    assert set(modes.values()) <= {"drwx------", "-rw-------"}, modes


@pytest.mark.parametrize("umask", UMASKS, ids=oct)
def test_captures_are_private(steps, interrupt, umask):
    # Enough steps to be folded, and a pause, so that there is every kind of file.
    flags = ["--max-size", "16M", "--delay", "3600"]
    steps.program = steps.program.with_name("work")
    done = steps.run("long_run", 5000, flags=flags, env=interrupt("fsync", 1, KILL), umask=umask)
    assert done.returncode == -KILL, done.stderr
    modes = modes_under(steps.output.parent)
    assert {"run", "switches", "history"} < set(modes)
    assert any(name.startswith(".nostall-") for name in modes)
    check_private(modes)


def test_an_unfinished_file_is_private(nostall, interrupt, inputs, writer, tmp_path):
    env = interrupt("fsync", 1, KILL)
    assert nostall(*writer(tmp_path / "out"), env=env, cwd=inputs, umask=0).returncode == -KILL
    assert list(modes_under(tmp_path).values()) == ["-rw-------"]


@pytest.mark.parametrize(("umask", "mode"), [(0o002, "-rw-rw-r--"), (0o077, "-rw-------")])
def test_a_finished_file_follows_the_umask(steps, umask, mode):
    assert steps.run("plain", 1, umask=umask).returncode == 0
    assert modes_under(steps.output.parent) == {steps.output.name: mode}


@pytest.mark.parametrize("umask", UMASKS, ids=oct)
def test_a_scratch_file_is_private(nostall, interrupt, inputs, tmp_path, umask):
    env = interrupt("fwrite", 1, KILL) | {"TMPDIR": str(tmp_path)}
    assert nostall("report", inputs / "database.gz", env=env, umask=umask).returncode == -KILL
    modes = modes_under(tmp_path)
    assert len(modes) == 2
    check_private(modes)
