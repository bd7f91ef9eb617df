"""What `nostall zstd` does to files: their names and rights, folders, --rm, and crashes."""

import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from zstd_frames import raw_frame, unpacked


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


def test_an_interruption_leaves_no_file(nostall, tmp_path):
    command = [nostall.path, "zstd", "-d", "-o", tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        while not any(tmp_path.iterdir()) and child.poll() is None:
            time.sleep(0.01)
        child.terminate()
        assert child.wait() == -signal.SIGTERM
    assert not any(tmp_path.iterdir())


def test_a_link_that_leads_nowhere_is_not_replaced(zstd, folder, tmp_path):
    folder.write({"a": b"content"})
    (tmp_path / "a.zst").symlink_to("nowhere")
    assert b"a.zst exists already" in zstd("a").stderr
    assert (tmp_path / "a.zst").is_symlink()


def test_a_file_that_appears_meanwhile_is_not_replaced(zstd, folder, watched):
    folder.write({"a": b"content"})
    done = zstd("--rm a", env=watched(before="read", command="printf other > a.zst"))
    assert (done.returncode, b"a.zst exists already" in done.stderr) == (1, True)
    assert folder.read() == {"a": b"content", "a.zst": b"other"}


# ---- Folders and links ----


def test_a_tree_goes_there_and_back(zstd, folder, tmp_path):
    files = folder.write({"d/a": b"1", "d/.hidden": b"", "d/e/b.zst": b"2", "outside/c": b"3"})
    os.mkfifo(tmp_path / "d/pipe")
    (tmp_path / "d/away").symlink_to("../outside")
    assert zstd("-rf --rm d").returncode == 0
    assert set(folder.read()) == {"d/a.zst", "d/.hidden.zst", "d/e/b.zst.zst", "outside/c"}
    assert zstd("-dr --rm d").returncode == 0
    assert folder.read() == files


def test_other_files_in_a_tree_are_named_and_stop_nothing(zstd, folder):
    folder.write({"d/a.txt": b"plain", "d/b.zst": raw_frame(b"content")})
    done = zstd("-dr d")
    assert (done.returncode, b"d/a.txt does not end in .zst" in done.stderr) == (1, True)
    assert folder.read()["d/b"] == b"content"


def test_a_tree_is_mirrored_with_its_rights(zstd, folder, tmp_path):
    files = folder.write({"d/a": b"1", "d/e/a": b"2"})
    (tmp_path / "d/e").chmod(0o700)
    assert zstd("-r --rm --output-dir-mirror m d").returncode == 0
    assert set(folder.read()) == {"m/d/a.zst", "m/d/e/a.zst"}
    assert (tmp_path / "m/d/e").stat().st_mode & 0o777 == 0o700
    assert zstd("-dr --rm --output-dir-mirror=n m").returncode == 0
    assert folder.read() == {f"n/m/{name}": content for name, content in files.items()}


def test_nothing_leaves_a_mirror(zstd, folder):
    files = folder.write({"d/a": b"1"})
    assert b"would lie outside m" in zstd("--output-dir-mirror m d/../d/a").stderr
    assert folder.read() == files


def test_two_inputs_never_share_an_output(zstd, folder):
    folder.write({"d/a.zst": raw_frame(b"1"), "e/a.zst": raw_frame(b"2"), "flat/a": b"old"})
    done = zstd("-dfr --rm --output-dir-flat flat d e")
    assert (done.returncode, b"flat/a is the output of an earlier" in done.stderr) == (1, True)
    assert folder.read() == {"flat/a": b"1", "e/a.zst": raw_frame(b"2")}


def test_lists_name_more_inputs(zstd, folder):
    files = folder.write({"a b": b"", "c": b"", "d/e": b"", "one": b"a b\n\nc", "two": b"d\n"})
    done = zstd("-r --filelist one --filelist=two", input=b"not read")
    assert (done.returncode, done.stdout) == (0, b"")
    assert set(folder.read()) == {*files, "a b.zst", "c.zst", "d/e.zst"}


def test_compressed_files_are_left_out_on_request(zstd, folder):
    files = folder.write({"d/a": b"1", "d/b.zst": b"2", "c.tar.gz": b"3"})
    assert zstd("-r --exclude-compressed d c.tar.gz").returncode == 0
    assert set(folder.read()) == {*files, "d/a.zst"}


@pytest.mark.parametrize(("words", "status"), [("d/link", 1), ("d/link b", 0), ("-r d", 0)])
def test_a_link_is_compressed_only_by_force(zstd, folder, tmp_path, words, status):
    folder.write({"a": b"content", "b": b""})
    (tmp_path / "d").mkdir()
    (tmp_path / "d/link").symlink_to("../a")
    done = zstd(words)
    assert (done.returncode, b"d/link is a symbolic link" in done.stderr) == (status, True)
    assert "d/link.zst" not in folder.read()
    assert zstd(f"-f --rm {words}").returncode == 0
    files = folder.read()
    assert (unpacked(files["d/link.zst"]), files["a"]) == (b"content", b"content")


def test_a_link_is_decoded(zstd, folder, tmp_path):
    folder.write({"blob": raw_frame(b"content")})
    (tmp_path / "a.zst").symlink_to("blob")
    assert zstd("-d a.zst").returncode == 0
    assert folder.read()["a"] == b"content"


@pytest.mark.parametrize(
    ("words", "link"), [("-df a.zst", "a"), ("-f b", "b.zst"), ("-df --rm a.zst -o c", "c")]
)
def test_force_replaces_a_link_and_spares_its_file(zstd, folder, tmp_path, words, link):
    folder.write({"blob": b"precious", "a.zst": raw_frame(b"new"), "b": b"new"})
    (tmp_path / link).symlink_to("blob")
    assert zstd(words).returncode == 0
    files = folder.read()
    assert (files["blob"], (tmp_path / link).is_symlink()) == (b"precious", False)
    assert (unpacked(files[link]) if link == "b.zst" else files[link]) == b"new"


def test_a_link_is_replaced_before_it_is_read(zstd, folder, tmp_path):
    folder.write({"blob": raw_frame(b"old"), "a.zst.zst": raw_frame(raw_frame(b"new"))})
    (tmp_path / "a.zst").symlink_to("blob")
    assert zstd("-df a.zst.zst a.zst").returncode == 0
    assert folder.read()["a"] == b"new"


@pytest.mark.parametrize("output", ["/dev/fd/1", "d/stdout", "d/link"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_link_to_a_descriptor_is_written_through(zstd, folder, tmp_path, output, is_deleted):
    folder.write({"a.zst": raw_frame(b"new"), "d/log": b"old "})
    # The real /dev/stdout is not put at risk.
    (tmp_path / "d/stdout").symlink_to("/proc/self/fd/1")
    (tmp_path / "d/link").symlink_to("stdout")
    assert zstd(f"-d a.zst -o {output}").stdout == b"new"
    with open(tmp_path / "d/log", "a+b") as log:
        if is_deleted:
            (tmp_path / "d/log").unlink()
        assert zstd(f"-df a.zst -o {output}", stdout=log).returncode == 0
        log.seek(0)
        assert (log.read(), (tmp_path / output).is_symlink()) == (b"old new", True)


# ---- Removing and replacing ----


@pytest.mark.parametrize("words", ["-dc", "-do -", "-t", "-l", "-do /dev/null", "-c"])
def test_an_input_stays_unless_a_file_was_made_of_it(zstd, folder, words):
    files = folder.write({"a.zst": raw_frame(b"content")})
    assert zstd(f"--rm {words} a.zst").returncode == 0
    assert folder.read() == files


def test_a_bad_input_stays(zstd, folder):
    folder.write({"bad.zst": raw_frame(b"content")[:-1], "good.zst": raw_frame(b"content")})
    assert zstd("-d --rm bad.zst good.zst").returncode == 1
    assert set(folder.read()) == {"bad.zst", "good"}


@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ("a b", "rename rename"),
        ("--rm a b", "rename rename sync sync sync-folder remove remove"),
        ("--rm a d/c", "rename rename sync sync sync-folder remove sync-folder remove"),
        ("-f a -o b", "sync rename"),
        ("-f --rm a -o b", "sync rename sync-folder remove"),
        ("-o new", "rename sync"),
    ],
)
def test_what_could_be_lost_is_synced_first_and_nothing_else(zstd, folder, watched, words, calls):
    folder.write({"a": b"1", "b": b"2", "d/c": b"3"})
    done = zstd(words, env=watched())
    assert (done.returncode, done.stdout.decode().split()) == (0, calls.split())


@pytest.mark.parametrize("call", ["read", "sync", "rename", "sync-folder", "remove"])
def test_a_failure_loses_nothing(zstd, folder, watched, call):
    folder.write({"a.zst": raw_frame(b"new"), "a": b"old"})
    done = zstd("-df --rm a.zst", env=watched(failing=call))
    assert (done.returncode, done.stderr.count(b"Input/output error")) == (1, 1)
    is_replaced = call in ("sync-folder", "remove")
    assert folder.read() == {"a.zst": raw_frame(b"new"), "a": b"new" if is_replaced else b"old"}


def test_an_interruption_of_the_queue_loses_nothing(zstd, folder, watched):
    files = folder.write({"a": b"1", "a.zst": b"old", "b": b"2", "b.zst": b"old"})
    done = zstd("-f --rm a b", env=watched(before="rename", command="kill $PPID"))
    assert (done.returncode, folder.read()) == (-signal.SIGTERM, files)


@pytest.mark.parametrize(
    "command", ["printf more >> a", "touch -d 2001-01-01 a", "cp -p a b; mv b a"]
)
def test_an_input_that_has_changed_stays(zstd, folder, watched, command):
    folder.write({"a": b"content"})
    done = zstd("--rm a", env=watched(before="sync", command=command))
    assert (done.returncode, b"a is kept, since it has changed" in done.stderr) == (1, True)
    assert "a" in folder.read()


def test_files_that_depend_on_each_other_go_in_order(zstd, folder):
    folder.write({"a.zst.zst": raw_frame(raw_frame(b"new")), "a.zst": raw_frame(b"old")})
    assert zstd("-df --rm a.zst.zst a.zst").returncode == 0
    assert folder.read() == {"a": b"new"}
    folder.write({"a.zst": raw_frame(b"first"), "a.zst.zst": raw_frame(b"second")})
    assert zstd("-df --rm a.zst a.zst.zst").returncode == 0
    assert folder.read() == {"a": b"first", "a.zst": b"second"}


@pytest.mark.parametrize("descriptors", [20, 1024])
def test_more_files_than_the_queue_takes(zstd, folder, descriptors):
    folder.write({f"{i}.zst": raw_frame(b"%d" % i) for i in range(300)})
    limit = (resource.RLIMIT_NOFILE, (descriptors, descriptors))
    done = zstd("-dr --rm .", preexec_fn=lambda: resource.setrlimit(*limit))
    assert (done.returncode, done.stderr) == (0, b"")
    assert folder.read() == {f"{i}": b"%d" % i for i in range(300)}
