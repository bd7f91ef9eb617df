"""Measures the pool beside RMM's pool, cudaMallocAsync and PyTorch's allocator, on one GPU.

Each figure is from a process of its own. The allocators take turns, and a table gives the median
of the rounds. It needs nvcc and a C++ compiler, with PyTorch and librmm installed.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MIB = 1 << 20
PEERS = ("async", "rmm", "torch")
# RMM's pool is slow to grow in the timed pass and cannot merge what it grew by, so for the speed
# rows it gets a size that is ample, as its users would give it.
RMM_AMPLE = {"RMM_INITIAL_BYTES": str(16 << 30)}


def package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if not spec or not spec.submodule_search_locations:
        sys.exit(f"{name} is not installed; it is needed to build a peer")
    return Path(next(iter(spec.submodule_search_locations)))


def start_building(build: Path, folder: Path) -> list["subprocess.Popen[bytes]"]:
    """Starts the compilers of the two peers and of the kernel."""
    nvcc = shutil.which("nvcc") or sys.exit("nvcc is not on PATH")
    cuda = Path(nvcc).resolve().parents[1]
    rmm, logger, torch = map(package_folder, ("librmm", "rapids_logger", "torch"))

    def peer(name: str, includes: list[Path], folders: list[Path], libraries: str) -> list[str]:
        return [
            *("c++", "-std=c++20", "-O2", "-fPIC", "-shared", str(HERE / f"{name}_peer.cpp")),
            *("-o", str(folder / f"{name}.so"), "-Wl,--disable-new-dtags"),
            *(f"-I{each}" for each in (ROOT / "include", *includes, cuda / "include")),
            *(f"-L{each}" for each in (build / "lib", *folders, cuda / "lib64")),
            *(f"-Wl,-rpath,{each}" for each in folders),
            *(f"-l{each}" for each in f"nostall {libraries} cudart_static".split()),
        ]

    kernel = ROOT / "tests" / "memory" / "use.cu"
    rmm_includes = [rmm / "include", rmm / "include" / "rapids", logger / "include"]
    commands = [
        peer("rmm", rmm_includes, [rmm / "lib64", logger / "lib64"], "rmm rapids_logger"),
        peer("torch", [torch / "include"], [torch / "lib"], "c10_cuda c10"),
        [nvcc, "-cubin", "-arch=native", str(kernel), "-o", str(folder / "use.cubin")],
    ]
    return [subprocess.Popen(command) for command in commands]


class Bench:
    def __init__(self, build: Path, folder: Path, rounds: int) -> None:
        self.program, self.folder, self.rounds = build / "bin" / "pool_measure", folder, rounds

    def once(self, allocator: str, words: tuple[object, ...]) -> float:
        name = self.folder / f"{allocator}.so" if allocator in ("rmm", "torch") else allocator
        environment = os.environ | (RMM_AMPLE if words[0] == "churn" else {})
        command = [str(word) for word in (self.program, name, *words)]
        return float(subprocess.check_output(command, env=environment).split()[0])

    def row(self, title: str, allocators: tuple[str, ...], *words: object) -> dict[str, float]:
        count = self.rounds if words[0] == "churn" else 1
        rounds = [{each: self.once(each, words) for each in allocators} for _ in range(count)]
        figures = {each: median(one[each] for one in rounds) for each in allocators}
        print(f"{title}: " + ", ".join(f"{k} {v:g}" for k, v in figures.items()), flush=True)
        return figures


def verdict(what: str, figure: float, target: float, is_least: bool) -> None:
    is_met = figure >= target if is_least else figure <= target
    bound = "least" if is_least else "most"
    print(
        f"    {what}: {figure:.3g}; target at {bound} {target:g}: {'met' if is_met else 'MISSED'}"
    )


def measure_speed(bench: Bench) -> None:
    for threads, pairs, targets in ((1, 200_000, (10, 2)), (8, 10_000, (100, 5))):
        ours = ("attached", "any", "tracked")
        got = bench.row(
            f"ns a pair, {threads} thread(s)", ours + PEERS, "churn", threads, 256, 16 * MIB, pairs
        )
        best = min(got[peer] for peer in PEERS)
        for name, target in zip(ours, targets, strict=False):
            verdict(f"times faster than the best peer, {name}", best / got[name], target, True)
        allowed_ns = 30 if threads == 1 else 200
        verdict("ns more when tracked", got["tracked"] - got["attached"], allowed_ns, False)
        if threads > 1:
            # That pass lasts about a millisecond, while the streams still share out the memory.
            bench.row(
                "    in a pass 20 times as long", ours, "churn", threads, 256, 16 * MIB, 200_000
            )
    # Blocks of up to 16 MiB would not fit 100,000 times.
    few, many = (
        bench.row(f"ns a pair, {live} live", ("attached", "any"), "churn", 1, live, MIB, 200_000)
        for live in (256, 100_000)
    )
    for name in few:
        verdict(f"times the cost at 256, {name}", many[name] / few[name], 3, False)


def measure_memory(bench: Bench) -> None:
    for title, flags in (("one length", []), ("varied lengths", ["--varied"])):
        log = bench.folder / f"training{len(flags)}.csv"
        subprocess.run([sys.executable, HERE / "record_training.py", log, *flags], check=True)
        got = bench.row(f"reserved over live, {title}", ("any", *PEERS), "replay", log)
        verdict("reserved over live", got["any"], min(got[peer] for peer in PEERS), False)
    kernel = bench.folder / "use.cubin"
    got = bench.row("four streams' time over one's", ("any", *PEERS), "overlap", kernel)
    verdict("time over one kernel's (4 is one after another)", got["any"], 1.25, False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder to keep the peers and the logs in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        statuses = [each.wait() for each in start_building(options.build.resolve(), folder)]
        if any(statuses):
            sys.exit("a peer did not build")
        bench = Bench(options.build, folder, options.rounds)
        measure_speed(bench)
        measure_memory(bench)


if __name__ == "__main__":
    main()
