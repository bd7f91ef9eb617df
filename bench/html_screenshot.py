"""Takes the README's picture: the report of examples/pipeline.nostall, with its top finding shown.

    python bench/html_screenshot.py

It needs a build (NOSTALL_BUILD, or else `build`), `scripts/setup browser`, and Chromium. The page
uses the font Inter where that is installed.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

REPOSITORY = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("NOSTALL_BUILD", REPOSITORY / "build"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        path = Path(scratch) / "report.html"
        command = BUILD.resolve() / "bin" / "nostall", "report", "--html", path, "pipeline.nostall"
        subprocess.run(command, cwd=REPOSITORY / "examples", check=True)
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1280, "height": 790}, reduced_motion="reduce")
        page.goto(path.as_uri())
        for key in "1ss":
            page.keyboard.press(key)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        page.screenshot(path=REPOSITORY / "docs" / "report.png")


if __name__ == "__main__":
    main()
