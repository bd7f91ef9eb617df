"""Help, wrong usage and `nostall doctor`."""

import re

import pytest

OPTIONS = {
    "run": ["-o"],
    "report": ["--json", "--range"],
    "memory": ["--json", "--csv", "--interval", "--layout"],
    "pool": ["--limit", "--sync-free"],
    "doctor": [],
}


def test_every_listed_command_has_help_that_names_its_options(nostall):
    overview = nostall("--help")
    assert (overview.returncode, overview.stderr) == (0, "")
    commands = re.findall(r"^  (\w+) ", overview.stdout, re.MULTILINE)
    assert set(commands) >= set(OPTIONS)
    for command in commands:
        done = nostall(command, "--help")
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith(f"Usage: nostall {command}")
        assert all(option in done.stdout for option in OPTIONS.get(command, []))
        assert nostall("help", command).stdout == done.stdout
    assert nostall("help").stdout == overview.stdout


def test_memory_of_several_ranks_points_to_combine(nostall, only_line):
    done = nostall("memory", "a.rank0.nostall", "a.rank1.nostall")
    assert done.returncode == 2
    assert "nostall combine" in only_line(done.stderr)


@pytest.mark.parametrize(
    "words",
    [
        "",
        "profile",
        "help profile",
        "run",
        "run -o",
        "run --loud true",
        "run -o %z true",
        "run -o %q{NOSTALL_UNSET} true",
        "report",
        "report --range",
        "report --json=yes file",
        "memory",
        "doctor now",
    ],
)
def test_wrong_usage_is_one_line_that_points_to_the_help(nostall, only_line, tmp_path, words):
    done = nostall(*words.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--help" in only_line(done.stderr)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", ["report", "report --json", "memory"])
def test_a_full_output_is_a_failure(nostall, only_line, record, words):
    with open("/dev/full", "w") as full:
        done = nostall(*words.split(), record("work", "launches").path, stdout=full)
    assert done.returncode == 1
    assert "No space" in only_line(done.stderr)


def test_doctor_lists_what_it_found(nostall, fake_gpu):
    done = nostall("doctor", env=fake_gpu | {"FAKE_CUDA_DEVICES": "2"})
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("Fake GPU") == 2
    assert "CUDA 13." in done.stdout
    assert fake_gpu["NOSTALL_CUPTI"] in done.stdout
    assert "python" in done.stdout.lower()


@pytest.mark.parametrize(
    ("env", "part", "remedy"),
    [
        ({"FAKE_CUDA_DEVICES": "0"}, "GPU", "CUDA_VISIBLE_DEVICES"),
        ({"NOSTALL_CUPTI": "/missing/libcupti.so"}, "CUPTI", "NOSTALL_CUPTI"),
    ],
)
def test_doctor_says_what_to_do_about_a_missing_part(nostall, fake_gpu, env, part, remedy):
    done = nostall("doctor", env=fake_gpu | env)
    assert done.returncode == 1
    (line,) = (line for line in done.stdout.splitlines() if "MISSING" in line)
    assert line.startswith(part)
    assert remedy in line


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["run", "train.py"], "put python before it"),
        (["run", "SEED=1", "true"], "put env before it"),
        (["python", "train.py"], "put run before it"),
        (["train.nostall"], "put report before it"),
        (["report", "--html", "train.nostall"], "--html took 'train.nostall' as its OUT"),
    ],
)
def test_a_missing_word_is_named(nostall, fake_gpu, tmp_path, words, hint):
    (tmp_path / "train.py").touch()
    assert hint in nostall(*words, env=fake_gpu, cwd=tmp_path).stderr
