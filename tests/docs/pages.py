"""Reads the README and the manual: their fenced blocks, their prose and their headings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Every shell block of these pages counts as marked "not run", for this reason.
UNRUN_PAGES = {
    "benchmarks.md": "the benchmarks take minutes, and need the peers",
    "install.md": "tests/packaging and tests/library install the project",
}

_FENCED = re.compile(
    r"^(?: *<!-- (?P<mark>[a-z ]+): (?P<argument>[^\n]+) -->\n)?"
    r" *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$",
    re.M | re.S,
)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    mark: str | None
    argument: str | None


def blocks_of(page):
    source = page.read_text()
    for found in _FENCED.finditer(source):
        line = source.count("\n", 0, found.start("fence")) + 1
        language, mark, argument = found["language"], found["mark"], found["argument"]
        if not mark and language == "sh" and page.name in UNRUN_PAGES:
            mark, argument = "not run", UNRUN_PAGES[page.name]
        yield Block(f"{page.name}:{line}", language, found["text"], mark, argument)


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def marked(mark):
    return [block for block in BLOCKS if block.mark == mark]


def block_named(name):
    [block] = [block for block in marked("case") if block.argument == name]
    return block


def prose_of(page):
    return _FENCED.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them, which numbers a heading that comes again."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    plain = Counter(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in plain.items() for n in range(count)}


def section_of(page_name, heading):
    """The prose under that heading, with its subsections."""
    prose = prose_of(ROOT / "docs" / page_name)
    start = re.search(rf"^(#+) {re.escape(heading)}\n", prose, re.M)
    rest = prose[start.end() :]
    return re.split(rf"^#{{1,{len(start[1])}}} ", rest, maxsplit=1, flags=re.M)[0]
