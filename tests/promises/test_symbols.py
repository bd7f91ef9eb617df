"""What the loader sees of the shared libraries: their names, symbols and version nodes."""

import re
import subprocess
from pathlib import Path

import pytest

RECORDED = Path(__file__).parent / "recorded" / "symbols.txt"


def exports_of(library):
    """Each as NAME@@NODE, or as NAME where it has no version."""
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" [^A] (\S+)$", listing, re.M))


@pytest.fixture(scope="module")
def public(build):
    return {
        f"{name}: {symbol}"
        for name in ("libnostall.so.1", "libnostall-record.so")
        for symbol in exports_of(build / "lib" / name)
        if not symbol.endswith("@@NOSTALL_PRIVATE")
    }


def test_symbols_and_their_versions(keeps, public, nostall):
    released = [int(part) for part in re.findall(r"\d+", nostall("--version").stdout)[:2]]
    promised = set(RECORDED.read_text().splitlines())
    # Otherwise a program that needs it would start with an old library, and fail at the call.
    for line in public - promised:
        node = re.search(r"@@NOSTALL_(\d+)\.(\d+)$", line)
        number = [int(part) for part in node.groups()] if node else []
        assert number > released, f"{line} is new; in exports.map, give it the next release's node"
    keeps("symbols", public)


def test_the_library_keeps_its_soname(build):
    dynamic = subprocess.check_output(["readelf", "-d", build / "lib/libnostall.so"], text=True)
    assert re.findall(r"SONAME.*\[(.*)\]", dynamic) == ["libnostall.so.1"]


def test_the_interposer_exports_only_others_names_and_no_versions(build):
    names = exports_of(build / "lib" / "libnostall-preload.so")
    assert {name for name in names if not re.fullmatch(r"cu[A-Z]\w+", name)} == {"dlsym"}
