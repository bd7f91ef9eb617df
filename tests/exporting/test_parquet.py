"""Checks `nostall export --format parquet`: the zip, and what a failure says and leaves behind."""

import io
import json
import os
import resource
import signal
import subprocess
import sys
import time
import zipfile

import duckdb
import polars
import pyarrow.parquet as pq
import pytest


def test_zip_has_the_tables_the_report_and_a_manifest(package, export, kept, nostall):
    loaded = package.load(kept("trainer"))
    with zipfile.ZipFile(export("parquet", kept("trainer"))) as archive:
        assert archive.testzip() is None
        assert {member.compress_type for member in archive.infolist()} == {zipfile.ZIP_STORED}
        assert json.loads(archive.read("report.json")) == loaded.report
        assert archive.read("report.txt").decode() == f"{loaded}\n"
        manifest = json.loads(archive.read("manifest.json"))
        assert manifest["nostall"] in nostall("--version").stdout.split()
        assert list(manifest["tables"]) == list(loaded)
        for name, table in loaded.items():
            path = f"{name}/all.parquet"
            described = manifest["tables"][name]
            assert described["files"] == [{"path": path, "rank": None, "rows": table.num_rows}]
            assert list(described["columns"]) == table.column_names
            file = pq.ParquetFile(archive.open(path))
            assert file.metadata.row_group(0).column(0).compression == "ZSTD"
            assert file.read().equals(table)


def test_each_rank_has_a_file_that_other_readers_take(export, ranked, tmp_path):
    with zipfile.ZipFile(export("parquet", ranked)) as archive:
        archive.extractall(tmp_path)

    def files(table):
        return {p.stem: pq.read_table(p)["rank"].to_pylist() for p in (tmp_path / table).iterdir()}

    assert files("kernels") == {"rank-0": [0, 0], "rank-5": [5, 5], "no-rank": [None, None]}
    assert files("copies")["rank-0"] == []
    assert files("calls") == {"rank-0": [0, 0], "rank-5": [5, 5]}
    pattern = f"{tmp_path}/kernels/*.parquet"
    query = f"select name, sum(start_ns) from '{pattern}' where rank = 0 group by name"
    assert duckdb.sql(query).fetchall() == [("k", 5)]
    assert sorted(polars.read_parquet(pattern)["start_ns"]) == list(range(6))


def test_load_reads_an_export_back(package, export, ranked):
    direct, back = package.load(ranked), package.load(export("parquet", ranked))
    assert dict(back) == dict(direct)
    assert (back.report, str(back)) == (direct.report, str(direct))


def test_load_names_a_damaged_export(package, export, kept):
    path = export("parquet", kept("free_host"))
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    path.write_bytes(content)
    with pytest.raises(package.NostallError, match=r"is damaged .*; export it again"):
        package.load(path)


@pytest.mark.parametrize("mode", ["pipe", "ab"])
def test_pipes_carry_the_input_and_the_zip(nostall, kept, tmp_path, mode):
    options = {"input": kept("free_host").read_bytes(), "encoding": None}
    with (tmp_path / "out").open("ab") as file:
        stdout = subprocess.PIPE if mode == "pipe" else file
        done = nostall("export", "--format=parquet", "-o-", "-", stdout=stdout, **options)
    with zipfile.ZipFile(io.BytesIO(done.stdout or (tmp_path / "out").read_bytes())) as archive:
        assert archive.testzip() is None
        assert pq.read_table(archive.open("kernels/all.parquet")).num_rows == 41


def test_python3_on_the_path_is_enough(nostall, kept, tmp_path):
    (tmp_path / "zipfile.py").write_text("raise SystemExit('the working folder was imported')")
    env = {"PATH": os.path.dirname(sys.executable), "NOSTALL_PYTHON": "", "PYTHONPATH": ""}
    done = nostall("export", "--format=parquet", "-oout", kept("leak"), env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert zipfile.is_zipfile(tmp_path / "out")


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_standard_stream_does_no_harm(nostall, kept, tmp_path, closed):
    arguments = ("export", "--format=parquet", "-o", tmp_path / "out", kept("leak"))
    assert nostall(*arguments, preexec_fn=lambda: os.close(closed)).returncode == 0
    assert zipfile.is_zipfile(tmp_path / "out")


def test_launcher_lends_its_own_python(package, nostall, kept, tmp_path):
    env = {**os.environ, "PATH": str(nostall.path.parent), "NOSTALL_PYTHON": ""}
    arguments = ["export", "--format", "parquet", "-o", tmp_path / "out", kept("leak")]
    subprocess.run([sys.executable, "-B", "-m", package.__name__, *arguments], env=env, check=True)
    assert zipfile.is_zipfile(tmp_path / "out")


@pytest.fixture
def old(tmp_path):
    """A file that is to be replaced by force, and must be all that is left in its folder."""
    path = tmp_path / "exports" / "old"
    path.parent.mkdir()
    path.write_text("earlier")
    yield path
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "earlier"


def check_refusal(done, status, *words):
    [line] = done.stderr.splitlines()
    assert done.returncode == status
    assert line.startswith("nostall: ")
    assert all(word in line for word in words), line


@pytest.mark.parametrize(
    ("python", "cause"), [("/nowhere/python", "No such file"), ("/bin/true", "could not write")]
)
def test_missing_python_is_reported_before_the_input_is_read(nostall, old, python, cause):
    done = nostall(
        "export", "--format=parquet", "-f", "-o", old, "none", env={"NOSTALL_PYTHON": python}
    )
    check_refusal(done, 1, python, cause, "NOSTALL_PYTHON")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise ImportError('absent')", ["absent", "pip install pyarrow"]),
        ("", ["could not write Parquet", "AttributeError"]),
    ],
)
def test_missing_or_broken_pyarrow_is_one_line(nostall, kept, old, tmp_path, source, words):
    (tmp_path / "pyarrow").mkdir()
    (tmp_path / "pyarrow" / "__init__.py").write_text(source)
    (tmp_path / "pyarrow" / "parquet.py").touch()
    env = {"PYTHONPATH": str(tmp_path)}
    done = nostall("export", "--format=parquet", "-f", "-o", old, kept("generate"), env=env)
    check_refusal(done, 1, *words)


@pytest.mark.parametrize("kind", ["parquet", "perfetto"])
def test_bad_input_gets_the_reports_complaint(nostall, kept, old, tmp_path, kind):
    cut = tmp_path / "cut"
    cut.write_bytes(kept("trainer").read_bytes()[:5000])
    done = nostall("export", "--format", kind, "-f", "-o", old, cut)
    assert (done.returncode, done.stderr) == (1, nostall("report", cut).stderr)


@pytest.mark.parametrize("kind", ["parquet", "perfetto"])
def test_failed_write_keeps_the_earlier_file(nostall, kept, old, kind):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    arguments = ("export", "--format", kind, "-f", "-o", old, kept("trainer"))
    check_refusal(nostall(*arguments, preexec_fn=limit), 1, "cannot write", "large")


@pytest.mark.parametrize("kind", ["parquet", "perfetto"])
def test_interruption_leaves_nothing(nostall, old, kind):
    command = [nostall.path, "export", "--format", kind, "-f", "-o", old, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while len(list(old.parent.iterdir())) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_interruption_leaves_no_copy_of_the_input(nostall, tmp_path):
    command = [nostall.path, "export", "--format", "perfetto", "-o", tmp_path / "new", "-"]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
        process.stdin.write(b"SQLite format 3".ljust(1 << 20, b"\0"))
        process.stdin.flush()
        assert list(tmp_path.glob("nostall-*/input.sqlite"))
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["-o", "new"], "--format"),
        (["--format", "csv", "-o", "new"], "'csv'"),
        (["--format", "parquet"], "-o OUT"),
        (["--format", "perfetto", "-o", "./old"], "overwrite"),
    ],
)
def test_wrong_usage_writes_nothing(nostall, old, options, word):
    check_refusal(nostall("export", *options, "old", cwd=old.parent), 2, word)


def test_a_zip_that_is_named_like_one_table_is_explained(nostall, kept, tmp_path):
    out = tmp_path / "out.parquet"
    done = nostall("export", "--format", "parquet", "-o", out, kept("free_host"))
    assert done.returncode == 0
    assert "is a zip of several Parquet tables" in done.stderr
    assert "nostall.load" in nostall("report", out).stderr
