"""`nostall zstd`: zstd's habits, on the CPU, on the emulated GPU and on any real one."""

import hashlib
import os
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared" / "zstd"
OPENING = bytes.fromhex("28b52ffd0038")  # no size, and a window of 128 KiB
BLOCK_BYTES = 128 << 10


def block(kind, size, last=False):
    return struct.pack("<I", last | kind << 1 | size << 3)[:3]


def raw_frame(content):
    return OPENING + block(0, len(content), last=True) + content


def frame_of_sevens(blocks):
    return OPENING + (block(1, BLOCK_BYTES) + b"7") * blocks + block(0, 0, last=True)


@pytest.fixture(scope="module")
def samples(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    subprocess.run([build / "bin" / "zstd_seeds", folder, "mixed"], check=True)
    return [
        (path, path.with_suffix(".plain").read_bytes()) for path in sorted(folder.glob("*.zst"))
    ]


@pytest.fixture(params=["cpu", "emulated", "gpu"])
def decode(request, build, fake_gpu, need_gpu):
    """decode(*arguments, **options) runs `nostall zstd -d` on one of the devices, with bytes."""
    if request.param == "gpu":
        need_gpu()
    emulated = request.param == "emulated"
    program = build / "bin" / ("zstd_emulated_command" if emulated else "nostall")
    command = [program, "zstd", "-d", "--device", "gpu" if emulated else request.param]
    environment = os.environ | (fake_gpu if emulated else {})

    def run(*arguments, input=b""):
        return subprocess.run(
            [*command, *arguments], input=input, env=environment, capture_output=True
        )

    run.device = request.param
    return run


def test_files_and_standard_input_decode(decode, samples):
    whole = b"".join(plain for _, plain in samples)
    assert decode("-c", *[path for path, _ in samples]).stdout == whole
    done = decode(input=b"".join(path.read_bytes() for path, _ in samples))
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == whole


@pytest.fixture(scope="module")
def flushed_frame(build, tmp_path_factory):
    """More blocks than one piece takes, since each could be of 128 KiB."""
    folder = tmp_path_factory.mktemp("flushed")
    subprocess.run([build / "bin" / "zstd_seeds", folder, "flushed"], check=True)
    return (folder / "0.zst").read_bytes(), (folder / "0.plain").read_bytes()


def test_a_frame_goes_on_from_piece_to_piece(decode, flushed_frame):
    frame, plain = flushed_frame
    done = decode(input=frame)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == plain


def test_faults_in_a_streamed_frame_are_noticed(decode):
    blocks = (block(1, BLOCK_BYTES) + b"7") * 9 + block(0, 0, last=True)
    with_checksum = bytes.fromhex("28b52ffd0438") + blocks + b"1234"
    assert b"the checksum does not match" in decode("-t", input=with_checksum).stderr
    too_long = bytes.fromhex("28b52ffd8038") + struct.pack("<I", 9 * BLOCK_BYTES - 1) + blocks
    assert b"the data is corrupt" in decode("-t", input=too_long).stderr


def test_the_formats_corner_cases(decode):
    if not SHARED.exists():
        pytest.skip(f"{SHARED} is missing")
    if decode.device == "cpu":
        pytest.skip("libzstd before 1.5.7 gets these wrong")
    sums = [line.split() for line in (SHARED / "valid.sha256").read_text().splitlines()]
    assert len(sums) >= 4
    for expected, name in sums:
        done = decode("-c", SHARED / "valid" / (Path(name).stem + ".zst"))
        assert (done.returncode, hashlib.sha256(done.stdout).hexdigest()) == (0, expected), name
    invalid = sorted((SHARED / "invalid").iterdir())
    assert len(invalid) >= 3
    assert decode("-t", *invalid).stderr.count(b"the data is corrupt") == len(invalid)


def test_a_bad_file_is_named_and_leaves_nothing(decode, tmp_path):
    good = raw_frame(b"good")
    faults = {
        "empty": (b"", "byte 0: the data is cut short"),
        "cut": (good + good[:-1], "byte 13: the data is cut short"),
        "trailing": (good + b"junk", "byte 13: the data is not in the Zstandard format"),
        "dictionary": (bytes.fromhex("28b52ffd010007010000"), "dictionary; decode it with zstd -D"),
        "sum": (good + bytes.fromhex("28b52ffd0438010000") + b"1234", "13: the checksum does not"),
    }
    for name, (content, _) in faults.items():
        (tmp_path / f"{name}.zst").write_bytes(content)
    (tmp_path / "good.zst").write_bytes(good)
    (tmp_path / "cut").write_text("precious")
    done = decode("-f", *[tmp_path / f"{name}.zst" for name in [*faults, "good"]])
    assert done.returncode == 1
    for line, (name, (_, words)) in zip(
        done.stderr.decode().splitlines(), faults.items(), strict=True
    ):
        assert f"{name}.zst" in line
        assert words in line
    left = {path.name: path.read_text() for path in tmp_path.iterdir() if path.suffix != ".zst"}
    assert left == {"cut": "precious", "good": "good"}


def test_more_frames_than_a_batch_takes(nostall):
    frames = b"".join(raw_frame(b"%d," % i) for i in range(70_000))
    done = nostall("zstd", "-d", input=frames, encoding=None)
    assert done.stdout == b"".join(b"%d," % i for i in range(70_000))


def test_an_output_is_named_after_its_input_and_inherits_from_it(nostall, tmp_path):
    for name in ("a b.txt.zst", "c.tzst"):
        (tmp_path / name).write_bytes(raw_frame(b"secret"))
        (tmp_path / name).chmod(0o600)
        os.utime(tmp_path / name, (1e9, 1e9))
    assert nostall("zstd", "-d", "a b.txt.zst", "c.tzst", cwd=tmp_path).returncode == 0
    assert len(list(tmp_path.iterdir())) == 4
    for made in (tmp_path / "a b.txt", tmp_path / "c.tar"):
        assert (made.read_text(), made.stat().st_mode & 0o777, made.stat().st_mtime) == (
            "secret",
            0o600,
            1e9,
        )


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
        (["a.zst"], 2, "needs -d or -t"),
        (["-d", "-c", "-o", "b", "a.zst"], 2, "-o does not go with -c"),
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


def test_an_output_has_its_inputs_group(nostall, tmp_path):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user has one group only")
    (tmp_path / "a.zst").write_bytes(raw_frame(b"secret"))
    os.chown(tmp_path / "a.zst", -1, min(groups))
    (tmp_path / "a.zst").chmod(0o640)
    assert nostall("zstd", "-d", "a.zst", cwd=tmp_path).returncode == 0
    made = (tmp_path / "a").stat()
    assert (made.st_gid, made.st_mode & 0o777) == (min(groups), 0o640)


def test_force_replaces_the_output_of_a_read_only_input(nostall):
    # Root may write to any file, and another user cannot enter pytest's folders.
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        program = shutil.copy(nostall.path, folder)
        for content in (b"old", b"new"):
            (folder / "a.zst").unlink(missing_ok=True)
            (folder / "a.zst").write_bytes(raw_frame(content))
            (folder / "a.zst").chmod(0o444)
            subprocess.run([program, "zstd", "-d", "-f", "a.zst"], cwd=folder, check=True, **user)
            assert (folder / "a").read_bytes() == content


def test_a_window_that_libzstd_cannot_stream_is_not_called_corrupt(nostall):
    over_2_gib = bytes.fromhex("28b52ffd00a9") + frame_of_sevens(9)[len(OPENING) :]
    done = nostall("zstd", "-t", input=over_2_gib, encoding=None)
    assert b"its window is too large; compress it with" in done.stderr


def test_a_full_gpu_leaves_a_large_frame_to_the_cpu(build, fake_gpu, tmp_path):
    """Many sequences, and a long file after them, make the GPU worth starting."""
    matches = block(2, 9) + struct.pack("<BBH5B", 0, 255, 43690 - 0x7F00, 0x54, 0, 0, 0, 1)
    frame = OPENING + block(1, 8) + b"7" + matches * 20 + block(0, 0, last=True)
    (tmp_path / "a.zst").write_bytes(frame + bytes(1 << 20))
    command = [build / "bin" / "zstd_emulated_command", "zstd", "-d", "-c", tmp_path / "a.zst"]
    environment = os.environ | fake_gpu | {"NOSTALL_TEST_FULL_GPU": "1"}
    done = subprocess.run(command, env=environment, capture_output=True)
    assert b"byte %d: the data is not in the Zstandard format" % len(frame) in done.stderr
    assert done.stdout == b"7" * (8 + 20 * 3 * 43690)
    done = subprocess.run([*command, "--device", "gpu"], env=environment, capture_output=True)
    assert b"out of memory" in done.stderr


def test_testing_writes_nothing(nostall, tmp_path):
    (tmp_path / "a.zst").write_bytes(raw_frame(b"content"))
    done = nostall("zstd", "-t", "a.zst", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_huge_frame_takes_little_memory(nostall, tmp_path):
    path = tmp_path / "sevens.zst"
    path.write_bytes(raw_frame(b"first") + frame_of_sevens(10_000) + raw_frame(b"last"))
    with subprocess.Popen(
        [nostall.path, "zstd", "-d", "-c", path], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.read(5) == b"first"
        for _ in range(9_000):
            assert child.stdout.read(BLOCK_BYTES) == b"7" * BLOCK_BYTES
        status = Path(f"/proc/{child.pid}/status").read_text()
        assert child.stdout.read() == b"7" * BLOCK_BYTES * 1_000 + b"last"
    assert child.returncode == 0
    assert int(status.split("VmHWM:")[1].split()[0]) < 50_000


def test_a_cut_in_a_streamed_frame_is_noticed(nostall):
    content = OPENING + (block(0, BLOCK_BYTES) + bytes(BLOCK_BYTES)) * 600
    done = nostall("zstd", "-t", input=content, encoding=None)
    assert done.returncode == 1
    assert b"cut short" in done.stderr


def test_an_interruption_leaves_no_file(nostall, tmp_path):
    command = [nostall.path, "zstd", "-d", "-o", tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        while not any(tmp_path.iterdir()) and child.poll() is None:
            time.sleep(0.01)
        child.terminate()
        assert child.wait() == -signal.SIGTERM
    assert not any(tmp_path.iterdir())
