"""No name can act on a terminal or be a spreadsheet's formula, wherever it comes out."""

import csv
import io
import json
import os
import re
import sys
import unicodedata
from pathlib import Path

import pytest

NAMED = Path(__file__).with_name("programs") / "named.py"
# Clears the screen, in 7 and in 8 bits; reverses the text; and starts a cell where ";" parts them.
HOSTILE = "\x1b[2J\x9b2J\u202e\r\x07;=1;" + os.fsdecode(b"\x9b")
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def harmless(content):
    """Gives the bytes as text, which must be UTF-8 with no control but the end of a line."""
    text = content.decode()
    acting = {
        each
        for each in set(text) - {"\n"}
        if unicodedata.category(each) == "Cc" or unicodedata.bidirectional(each) in REORDERING
    }
    assert not acting, text[:2000]
    return text


def check_no_formula(text):
    assert "range" in text.partition("\n")[2]
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text), delimiter=separator):
            assert not [cell for cell in row if re.match(r"\s*[=+\-@]", cell)], row


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("names")


@pytest.fixture(scope="module")
def run(nostall, fake_gpu, folder):
    """run(*words, status=0) gives both of nostall's streams, once it has found them harmless."""

    def checked(*words, status=0, env=None):
        done = nostall(*words, env=fake_gpu | (env or {}), cwd=folder, encoding=None)
        assert done.returncode == status, done.stderr
        return harmless(done.stdout + done.stderr)

    return checked


@pytest.fixture(scope="module")
def recorded(run, build):
    """The profile's name, and what `nostall run` printed."""
    profile = f"profile{HOSTILE}"
    program = [sys.executable, "-B", NAMED, HOSTILE, build / "lib" / "libnostall.so"]
    return profile, run("run", "-o", profile, *program, status=3)


def escaped_names(text):
    return set(re.findall(r"([a-z]+)(?:\\x1b|\\u001b)\[2J", text))


def test_the_summary(recorded):
    assert escaped_names(recorded[1]) >= {"profile", "range", "file", "function", "line"}


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("report FILE", "kernel range file function line"),
        ("report FILE OTHER", "kernel range file function line"),
        ("report --json FILE OTHER", "profile kernel range file function line"),
        ("report --html - FILE", "thread kernel range file function line"),
        ("memory FILE", "range file function"),
        ("memory --json FILE", "range file function line"),
        ("diff FILE FILE", "file function"),
        ("diff --json FILE FILE", "file function"),
    ],
)
def test_reports(run, recorded, inputs, words, shown):
    files = {"FILE": recorded[0], "OTHER": inputs / "other"}
    text = run(*(files.get(word, word) for word in words.split()))
    assert escaped_names(text) >= set(shown.split())


def test_the_command_line(run):
    run("run", "-o", "short", "true", f"word{HOSTILE}")
    for words in (["memory"], ["report", "--json"], ["report", "--html", "-"]):
        assert "word" in escaped_names(run(*words, "short"))


@pytest.mark.parametrize("layout", ["merged", "totals"])
def test_the_memory_csv(run, recorded, folder, layout):
    text = run("memory", "--csv", "-", "--layout", layout, recorded[0])
    check_no_formula(text)
    (folder / "log.csv").write_text(text, encoding="utf-8")
    read_back = json.loads(run("memory", "--json", "log.csv"))["memory"]["device"]["peak_range"]
    assert read_back == "=range [2J 2J   ;=1;\ufffd"


@pytest.mark.usefixtures("recorded")
def test_the_librarys_csv_and_message(folder):
    check_no_formula(harmless((folder / "monitor.csv").read_bytes()))
    assert escaped_names(harmless((folder / "complaint").read_bytes())) == {"path"}


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("BAD", 2),
        ("report --BAD", 2),
        ("report --top BAD FILE", 2),
        ("report BAD", 1),
        ("report --range BAD FILE", 1),
        ("report --html BAD/out FILE", 1),
        ("memory --layout BAD FILE", 2),
        ("diff FILE BAD", 1),
        ("combine -o out FILE BAD", 1),
        ("export --format BAD FILE", 2),
        ("run -o out BAD", 127),
        ("run -o %q{BAD} true", 2),
        ("pool BAD", 127),
        ("zstd -d BAD", 1),
    ],
)
def test_error_messages(run, recorded, words, status):
    words = [word.replace("BAD", f"bad{HOSTILE}") for word in words.split()]
    text = run(*(recorded[0] if word == "FILE" else word for word in words), status=status)
    assert "bad" in escaped_names(text)
    assert text.count("\n") == 1


def test_the_doctor(run):
    assert "cupti" in escaped_names(
        run("doctor", status=1, env={"NOSTALL_CUPTI": f"cupti{HOSTILE}"})
    )
