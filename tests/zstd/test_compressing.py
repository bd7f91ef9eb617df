"""What `nostall zstd` compresses, as libzstd reads it."""

import os
import subprocess
from pathlib import Path

import pytest
from zstd_frames import MIB, frames_of, noise, prose, stated_sizes, unpacked

GPU_PIECE_BYTES = 32 * MIB


@pytest.mark.parametrize("words", ["", "--long"])
@pytest.mark.parametrize("content", [b"", prose(5000), noise(MIB), noise(MIB + 1)], ids=len)
def test_a_file_gets_a_frame_that_states_its_size(zstd, folder, words, content):
    folder.write({"a": content, "b": b"next"})
    done = zstd(f"{words} a b")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    files = folder.read()
    assert (files["a"], stated_sizes(files["a.zst"])) == (content, [len(content)])
    assert (unpacked(files["a.zst"]), unpacked(files["b.zst"])) == (content, b"next")


def test_a_large_file_is_one_frame_on_any_number_of_threads(zstd, folder):
    content = noise(4 * MIB).ljust(20 * MIB, b"a") + b"b" * (20 * MIB)
    folder.write({"a": content})
    data = zstd("-c a").stdout
    assert stated_sizes(data) == [len(content)]
    assert unpacked(data) == content
    assert zstd("-c -T5 a").stdout == zstd("-c --single-thread a").stdout == data


@pytest.mark.parametrize("size", [0, 5000, GPU_PIECE_BYTES, GPU_PIECE_BYTES + 5000])
def test_each_device_makes_one_frame(on_device, folder, size):
    content = (prose(3000) + bytes(size))[: size - 2000 * bool(size)] + prose(2000)[:size]
    folder.write({"a": content})
    from_file = on_device("-c", folder.path / "a").stdout
    assert (stated_sizes(from_file), unpacked(from_file)) == ([size], content)
    [from_pipe] = frames_of(on_device("-1", "--no-check", input=content).stdout)
    assert unpacked(from_pipe, size=size) == content
    assert (from_file[4] & 4, from_pipe[4] & 4) == (4, 0)
    assert len(from_file) < 7000


@pytest.mark.parametrize(("full", "route"), [(False, "gpu"), (True, "cpu")])
def test_a_large_file_on_one_core_goes_to_a_gpu_that_has_room(build, fake_gpu, folder, full, route):
    def made_by(device, name):
        command = [build / "bin/zstd_emulated_command", "zstd", "-c1T1", "--device", device, name]
        env = os.environ | fake_gpu | ({"NOSTALL_TEST_FULL_GPU": "1"} if full else {})
        with subprocess.Popen(command, env=env, cwd=folder.path, stdout=subprocess.PIPE) as child:
            start = child.stdout.read(100)
            child.kill()
        return start

    folder.write({"large": prose(5000), "small": prose(5000)})
    os.truncate(folder.path / "large", 400 * MIB)
    assert made_by("auto", "large") == made_by(route, "large") != b""
    assert made_by("auto", "small") == made_by("cpu", "small") != made_by("gpu", "small")


def test_a_pipe_of_unknown_length(zstd):
    content = noise(MIB) * 3
    [frame] = frames_of(zstd("", input=content).stdout)
    assert unpacked(frame, size=len(content)) == content


def test_a_long_stream_takes_the_threads_and_little_memory(nostall):
    command = [nostall.path, "zstd", "-T3", "-o", "/dev/null"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        for _ in range(200):
            child.stdin.write(bytes(MIB))
        lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert (child.returncode, status["Threads"]) == (0, ["4"])
    assert int(status["VmHWM"][0]) < 80_000


def test_levels(zstd):
    content = b"".join(b"%d %d\n" % (i * i % 1009, i % 77) + prose(20, i % 9) for i in range(600))

    def at(words, **options):
        done = zstd(words, input=content, **options)
        assert (done.stderr, unpacked(done.stdout)) == (b"", content)
        return done.stdout

    sizes = [len(at(words)) for words in ("--fast=50", "--fast", "-1", "-19")]
    assert sizes == sorted(set(sizes), reverse=True)
    assert at("") == at("-3") == at("-0") == at("-19 --level 3") == at("--fast -3")
    assert at("-19") == at("-c19T2q") == at("-q22") == at("", env={"ZSTD_CLEVEL": "19"})
    assert at("-19 --fast") == at("--fast=1") == at("--fast", env={"ZSTD_CLEVEL": "19"})
    assert at("--ultra -22") == at("--ultra -q99")
    assert b"level 19, the highest without --ultra" in zstd("-20", input=content).stderr


@pytest.mark.parametrize(("words", "has"), [("", 1), ("--no-check", 0), ("--no-check --check", 1)])
def test_checksums(zstd, words, has):
    assert zstd(words, input=b"content").stdout[4] >> 2 & 1 == has


def test_long_finds_what_is_far_back(zstd, folder):
    content = noise(MIB) + bytes(3 * MIB) + noise(MIB)
    folder.write({"a": content})
    assert len(zstd("-c a").stdout) > 2 * MIB
    assert len(zstd("-c --long=21 a").stdout) > 2 * MIB
    data = zstd("-c --long a").stdout
    assert len(data) < 1.1 * MIB
    assert unpacked(data) == content


@pytest.mark.parametrize("command", ["printf more >> a", "truncate -s 5 a"])
def test_a_file_that_changes_its_size_is_refused(zstd, folder, watched, command):
    folder.write({"a": bytes(2 * MIB), "b": b"next"})
    done = zstd("--rm a b", env=watched(before="read", command=command))
    assert (done.returncode, b"a changed its size while it was read" in done.stderr) == (1, True)
    files = folder.read()
    assert (set(files), unpacked(files["b.zst"])) == ({"a", "b.zst"}, b"next")


def test_a_file_that_states_no_size_is_read_to_its_end(zstd):
    assert unpacked(zstd("-c /proc/version").stdout) == Path("/proc/version").read_bytes()
