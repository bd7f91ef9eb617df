"""Times `nostall zstd` beside `zstd` on many small files, which are copies of a folder's."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path


def time_once(command: list[str], files: list[Path], is_decoding: bool) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        names = [f"{number}.txt" for number in range(len(files))]
        for file, name in zip(files, names, strict=True):
            shutil.copyfile(file, Path(scratch, name))
        if is_decoding:
            subprocess.run(["zstd", "-q", "--rm", *names], cwd=scratch, check=True)
        names = os.listdir(scratch)
        os.sync()
        began_s = time.perf_counter()
        subprocess.run([*command, "-q", *names], cwd=scratch, check=True)
        return time.perf_counter() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="its first 3,000 Python files are taken")
    parser.add_argument("--nostall", default="nostall", help="the command to use")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    files = sorted(options.folder.rglob("*.py"))[:3000]
    commands = [os.path.abspath(shutil.which(options.nostall) or options.nostall), "zstd"], ["zstd"]
    for flags in [], ["-d"], ["-d", "--rm"]:
        rounds = [
            [time_once([*command, *flags], files, "-d" in flags) for command in commands]
            for _ in range(options.rounds)
        ]
        own_s, peer_s = map(statistics.median, zip(*rounds, strict=True))
        print(f"{' '.join(flags):8} nostall {own_s:.3f} s, zstd {peer_s:.3f} s")


if __name__ == "__main__":
    main()
