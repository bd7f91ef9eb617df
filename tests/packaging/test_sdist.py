"""Checks that the source distribution holds the very files from which the other tests build."""

import sys
import tarfile


def test_sdist_has_every_source_and_nothing_built(checkout, run, tmp_path):
    sources = {
        str(path.relative_to(checkout)): path.read_bytes()
        for path in checkout.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    for left_over in ("build/bin/nostall", ".venv/bin/python", "dist/old.whl", "train.nostall"):
        (checkout / left_over).parent.mkdir(parents=True, exist_ok=True)
        (checkout / left_over).touch()
    # Isolation would fetch the compiler, which packing the source does not use.
    unisolated = ["--no-isolation", "--skip-dependency-check"]
    run(sys.executable, "-m", "build", "--sdist", *unisolated, "--outdir", tmp_path)

    [path] = tmp_path.iterdir()
    with tarfile.open(path) as archive:
        files = {entry.name.partition("/")[2]: entry for entry in archive if entry.isfile()}
        packed = {name: archive.extractfile(entry).read() for name, entry in files.items()}
    assert b"\nLicense-Expression: Apache-2.0\n" in packed.pop("PKG-INFO")
    assert packed.keys() == sources.keys()
    assert packed == sources
    assert files["scripts/build"].mode & 0o100
