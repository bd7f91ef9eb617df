"""The command line of `nostall zstd`: its options, its refusals and its standard streams."""

import os
import shutil
import signal
import subprocess
import tarfile

import pytest
from zstd_frames import MIB, noise, raw_frame, unpacked


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-d", "a.zst"], 1, "a exists already; use -f"),
        (["-d", "a"], 1, "does not end in .zst"),
        (["-d", "-f", "-o", "a.zst", "a.zst"], 1, "is the input itself"),
        (["-d", "missing.zst"], 1, "No such file"),
        (["-d", "."], 1, "is a folder"),
        (["-d", "-o", "/dev/full", "a.zst"], 1, "No space left"),
        (["-d", "-o", "no/where", "a.zst"], 1, "cannot write no/where"),
        (["-d", "--device", "gpu", "a.zst"], 1, "or use --device cpu"),
        (["-dx", "a.zst"], 2, "unknown option '-dx'"),
        (["a"], 1, "a.zst exists already; use -f"),
        (["-f", "--rm", "a", "-o", "a"], 1, "is the input itself"),
        (["/dev/zero"], 1, "is a device"),
        (["a", "-o", "/dev/full"], 1, "No space left"),
        (["-T1", "a", "-o", "/dev/full"], 1, "No space left"),
        (["-c", "--device", "gpu", "a"], 1, "or use --device cpu"),
        (["-c", "--device", "gpu", "--long", "a"], 1, "the GPU cannot compress with --long"),
        (["-c", "--device", "gpu", "-10", "a"], 1, "cannot compress with a level above 9"),
        (["-r", ".", "-o", "b"], 1, "-o takes one input"),
        (["-D", "missing", "a.zst"], 1, "cannot read missing"),
        (["-D", ".", "a.zst"], 1, "Is a directory"),
        (["-D", "a", "-f", "--rm", "a"], 1, "a is needed for decoding"),
        (["--patch-from", "a", "-f", "a.zst", "-o", "a"], 1, "a is needed for decoding"),
        (["-l"], 1, "name a regular file"),
        (["-l", "-o", "b", "a.zst"], 2, "-o does not go with -l"),
        (["-D", "a", "--patch-from", "a"], 2, "-D does not go with --patch-from"),
        (["--fast=0", "a"], 2, "--fast takes a whole number"),
        (["--long=32", "a"], 2, "--long takes a whole number from 10 to 31"),
        (["--level=3c", "a"], 2, "--level takes a whole number"),
        (["-T", "a"], 2, "--threads takes a whole number"),
        (["-3x", "a"], 2, "unknown option '-3x'"),
        (["-#", "a"], 2, "unknown option '-#'"),
        (["-d", "--memory=1", "a.zst"], 2, "--memory takes a size of at least 1K"),
        (["--format=gzip", "a"], 2, "only --format=zstd"),
        (["--adapt=fast", "a"], 2, "--adapt takes min=N,max=N"),
        (["--auto-threads=all", "a"], 2, "physical or logical"),
        (["--stream-size=1", "-o", "b"], 1, "does not have the 1 bytes of --stream-size"),
        (["-c", "--device", "gpu", "--rsyncable", "a"], 1, "cannot compress with --rsyncable"),
        (["--filelist", "/dev/null"], 1, "names no file"),
        (["--filelist", "a.zst"], 1, "has a NUL"),
        (["--filelist", "."], 1, "Is a directory"),
        (["--output-dir-flat", "no", "a"], 1, "cannot write no/a.zst"),
        (["-o=", "a"], 2, "--output needs its OUT"),
        (["-d", "-o", "b", "a.zst", "a.zst"], 2, "-o takes one input"),
        (["-d", "--device", "tpu", "a.zst"], 2, "auto, gpu or cpu"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(nostall, tmp_path, arguments, status, words):
    before = {"a.zst": raw_frame(b"new"), "a": b"old"}
    for name, content in before.items():
        (tmp_path / name).write_bytes(content)
    done = nostall("zstd", *arguments, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    [line] = done.stderr.splitlines()
    assert (done.returncode, words in line) == (status, True), line
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("words", ["-dc", "-cdq", "-dkfo -", "-dqo-"])
def test_short_options_share_a_dash(nostall, words):
    done = nostall("zstd", *words.split(), input=raw_frame(b"content"), encoding=None)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"content", b"")


def test_a_named_file_is_not_taken_for_a_closed_standard_input(nostall, tmp_path):
    (tmp_path / "a.zst").write_bytes(raw_frame(b"content"))
    (tmp_path / "a.zst").chmod(0o600)
    done = nostall("zstd", "-d", "a.zst", cwd=tmp_path, preexec_fn=lambda: os.close(0))
    assert (done.returncode, done.stdout) == (0, "")
    assert ((tmp_path / "a").read_text(), (tmp_path / "a").stat().st_mode & 0o777) == (
        "content",
        0o600,
    )


def test_the_later_of_two_opposites_counts(zstd, folder):
    folder.write({"a": b"content"})
    assert zstd("-d -z --rm -k a").returncode == 0
    assert set(folder.read()) == {"a", "a.zst"}
    assert zstd("-z -d -k --rm a.zst -o b").returncode == 0
    assert folder.read() == {"a": b"content", "b": b"content"}


AS_IN_ZSTD = [
    ("a -o=o.zst", "a b.zst o.zst"),
    ("a -qo=o.zst", "a b.zst o.zst"),
    ("a -o =o.zst", "=o.zst a b.zst"),
    ("-d -D=a b.zst", "a b b.zst"),
    ("-t -d b.zst", "a b b.zst"),
    ("-l -d b.zst", "a b b.zst"),
    ("-d -t b.zst", "a b.zst"),
    ("-t -z a", "a a.zst b.zst"),
    ("-c a -o q.zst", "a b.zst q.zst"),
    ("--rm -c a -o q.zst", "a b.zst q.zst"),
    ("-o q.zst -c a", "a b.zst"),
    ("-t b.zst b.zst -o /dev/null", "a b.zst"),
    ("-t --rm b.zst -o q", "a b.zst"),
    ("--no-check -C -c a", "a b.zst"),
    ("--uncompress b.zst", "a b b.zst"),
    ("--format=zstd --adapt --no-asyncio --asyncio --auto-threads=logical a", "a a.zst b.zst"),
    ("--progress --no-content-size a", "a a.zst b.zst"),
    ("--no-content-size --content-size --stream-size=99 a", "a a.zst b.zst"),
    ("--output-dir-mirror m ./a", "a b.zst m/a.zst"),
    ("--output-dir-flat m a -o q", "a b.zst q"),
]


@pytest.mark.parametrize(("words", "names"), AS_IN_ZSTD)
def test_words_mean_what_they_do_in_zstd(zstd, folder, tmp_path, words, names):
    files = {"a": b"content", "b.zst": raw_frame(b"other")}
    folder.write(files)
    done = zstd(words)
    ours = folder.read()
    assert (done.returncode, sorted(ours)) == (0, names.split()), done.stderr
    if shutil.which("zstd"):
        shutil.rmtree(tmp_path)
        folder.write(files)
        output = subprocess.check_output(["zstd", *words.split()], cwd=tmp_path)
        assert (done.stdout, ours) == (output, folder.read())


@pytest.mark.skipif(not shutil.which("zstd"), reason="zstd is not installed")
@pytest.mark.parametrize(
    "words", ["--rsyncable -B1M", "-B1M", "--size-hint=1000", f"--stream-size={4 * MIB}"]
)
def test_tuning_gives_the_bytes_that_zstd_gives(zstd, words):
    content = bytes(byte & 15 for byte in noise(MIB // 2)) * 8
    made = zstd(f"-T2 {words}", input=content).stdout
    assert made != zstd("-T2", input=content).stdout
    assert made == subprocess.check_output(["zstd", "-T2", *words.split()], input=content)


@pytest.mark.parametrize(("words", "level"), [("--adapt=min=7,max=9", 7), ("-9 --adapt=max=1", 1)])
def test_the_level_stays_within_the_bounds_of_adapt(zstd, words, level):
    content = bytes(byte & 3 for byte in noise(MIB // 8))
    assert zstd(words, input=content).stdout == zstd(f"-{level}", input=content).stdout


def test_the_version_is_nostalls(zstd, nostall):
    version = nostall("--version").stdout.encode()
    assert zstd("--version").stdout == zstd("-V missing").stdout == version
    assert b"nostall " + zstd("-qV").stdout == version


def test_only_verbose_speaks_of_success(zstd, folder):
    folder.write({"a.zst": raw_frame(b"content")})
    assert zstd("-dv a.zst").stderr == b"nostall: a.zst: 16 B to 7 B in a\n"
    assert zstd("-tvq a.zst").stderr == b""


def test_a_terminal_gets_compressed_data_only_by_force(zstd):
    reader, terminal = os.openpty()
    done = zstd("", input=b"content", stdout=terminal)
    assert (done.returncode, b"standard output is a terminal" in done.stderr) == (1, True)
    assert b"standard input is a terminal" in zstd("", stdin=terminal).stderr
    assert zstd("-f", input=b"content", stdout=terminal).returncode == 0
    assert os.read(reader, 4) == bytes.fromhex("28b52ffd")
    os.close(terminal)
    os.close(reader)


def test_a_file_is_not_appended_to_itself(zstd, folder, tmp_path):
    files = folder.write({"a": b"content"})
    with open(tmp_path / "a", "ab") as out:
        assert b"standard output is the input itself" in zstd("-c a", stdout=out).stderr
    assert folder.read() == files


def test_a_reader_that_leaves_ends_the_command_quietly(zstd):
    reader, writer = os.pipe()
    os.close(reader)
    done = zstd("-T8", input=noise(MIB), stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_tar_can_use_it(nostall, folder, tmp_path):
    folder.write({"data/a": b"content"})
    tar = ["tar", "-I", f"'{nostall.path}' zstd"]
    subprocess.run([*tar, "-cf", "data.tzst", "data"], cwd=tmp_path, check=True)
    folder.write({"data.tar": unpacked(folder.read()["data.tzst"])})
    assert tarfile.is_tarfile(tmp_path / "data.tar")
    assert subprocess.check_output([*tar, "-xOf", "data.tzst"], cwd=tmp_path) == b"content"
