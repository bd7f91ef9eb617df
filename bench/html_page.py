"""Measures the HTML report of a large profile: its size, and how fast it opens and redraws.

    python bench/html_page.py [--millions N] [--shape SHAPE]... [PROFILE...]

Without a PROFILE it makes one of each shape with report_scale. It needs a build with the tests
(NOSTALL_BUILD, or else `build`), `scripts/setup browser`, and Chromium. Exits 1 on a missed target.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

BUILD = Path(os.environ.get("NOSTALL_BUILD", Path(__file__).parents[1] / "build"))
MOST_MB, MOST_OPEN_S, MOST_REDRAW_MS = 25, 3, 50
OPENINGS = 3

# From the whole run down to microseconds and back, moving sideways at every level.
KEYS = "wad" * 30 + "s" * 30

# Each key is pressed as a frame begins, ahead of the page's own drawing, and timed until that frame
# has been painted. So the time holds no wait for the screen's refresh.
TIME_KEYS = """async (keys) => {
    const times = [];
    for (const key of keys) {
        await new Promise((done) => setTimeout(done, 20));
        let start;
        requestAnimationFrame(() => start = performance.now());
        dispatchEvent(new KeyboardEvent('keydown', {key}));
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        times.push(performance.now() - start);
    }
    return times;
}"""
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def make_profile(shape: str, millions: float, folder: Path) -> Path:
    environment = {**os.environ, "TMPDIR": str(folder), "KEEP_PROFILES": "1"}
    command = [str(BUILD / "bin" / "report_scale"), shape, str(millions)]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return next(folder.glob(f"{shape}-*.nostall"))


def open_page(browser: Browser, path: Path, density: float) -> tuple[Page, float]:
    page = browser.new_page(
        viewport={"width": 1440, "height": 900},
        device_scale_factor=density,
        reduced_motion="reduce",
    )
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.evaluate(PAINTED)
    elapsed = time.perf_counter() - start
    if not page.locator("#plot").is_visible():
        sys.exit(f"html_page: {path} drew no timeline")
    return page, elapsed


def measure(browser: Browser, name: str, profile: Path, folder: Path, density: float) -> bool:
    path = folder / "report.html"
    start = time.perf_counter()
    subprocess.run([BUILD / "bin" / "nostall", "report", "--html", path, profile], check=True)
    write_s = time.perf_counter() - start
    openings: list[float] = []
    redraws: list[float] = []
    for _ in range(OPENINGS):
        page, elapsed = open_page(browser, path, density)
        openings.append(elapsed)
        page.keyboard.press("0")
        redraws += page.evaluate(TIME_KEYS, list(KEYS))
        notice = page.locator("#merged").text_content() or "Every event is exact"
        page.close()
    size_mb = path.stat().st_size / 1e6
    high_ms = statistics.quantiles(redraws, n=100)[-1]
    print(
        f"{name:13} {size_mb:6.1f} {write_s:8.1f} {max(openings):7.2f}"
        f" {statistics.median(redraws):10.1f} {high_ms:6.1f} {max(redraws):6.1f}"
        f" {os.getloadavg()[0]:5.1f}  {notice}",
        flush=True,
    )
    return size_mb < MOST_MB and max(openings) < MOST_OPEN_S and max(redraws) < MOST_REDRAW_MS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("profiles", nargs="*", type=Path, metavar="PROFILE")
    parser.add_argument("--millions", type=float, default=5, help="of events; 5 by default")
    parser.add_argument("--shape", action="append", help="of report_scale; training by default")
    parser.add_argument("--density", type=float, default=1, help="the screen's pixel ratio")
    given = parser.parse_args()
    shapes = given.shape or ([] if given.profiles else ["training"])
    print("profile           MB  write s  open s  redraw ms    99%   most  load")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium)
        inputs = [(profile.stem, profile) for profile in given.profiles]
        inputs += [(shape, make_profile(shape, given.millions, folder)) for shape in shapes]
        met = [measure(browser, name, path, folder, given.density) for name, path in inputs]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
