"""`nostall.load(path)`: a profile or trace as Arrow tables, and in a notebook as the HTML page."""

import contextlib
import html
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nostall import columns, command, notebook
from nostall.errors import NostallError, warn

# The page's script must run, but with no way to the notebook, whose origin it does not share.
FRAME = (
    '<iframe title="nostall report" sandbox="allow-scripts" srcdoc="{}" '
    'style="width: 100%; height: 80vh; min-height: 600px; border: 0"></iframe>'
)

# What zipfile, json and pyarrow raise for a file that is not as it should be.
DAMAGE = (
    *(OSError, EOFError, LookupError, AttributeError, TypeError, ValueError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)
MAX_MANIFEST_BYTES = 1 << 28  # A rank takes under a kilobyte of it.

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def names_of(paths: Paths) -> list[str]:
    return [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def absolute(name: str) -> Path:
    """It means the same in another working folder, and cannot be taken for an option."""
    return Path(os.path.expanduser(name)).absolute()


def import_pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise NostallError(columns.NO_PYARROW.format(sys.executable, error)) from None
    return pyarrow


class Tables(Mapping[str, Any]):
    """A profile's tables, each a `pyarrow.Table`, as `t.kernels` or `t["kernels"]`.

    They are calls, kernels, copies, allocations, memory, ranges, stacks and findings. `report` is
    what `nostall report --json` says. `print` gives the text report, and a notebook the HTML page.
    """

    report: dict[str, Any]

    def __init__(
        self,
        batches: dict[str, Callable[[], list[Any]]],
        documents: dict[str, bytes],
        make_page: Callable[[], str] | None,
    ) -> None:
        """Made by `load`, and by `Profile.tables`."""
        self._batches, self._make_page = batches, make_page
        self._tables: dict[str, Any] = {}
        self._page: str | None = None
        self._text = notebook.name_cells(documents["report.txt"].decode(errors="replace"))
        self.report = json.loads(documents["report.json"])

    def __getitem__(self, name: str) -> Any:
        if name not in self._tables:
            batches = self._batches[name]
            # Each batch has its own dictionaries, and Arrow will not group or join across those.
            self._tables[name] = import_pyarrow().Table.from_batches(batches()).unify_dictionaries()
        return self._tables[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self:
            raise AttributeError(f"there is no table {name!r}; there are {', '.join(self)}")
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._batches

    def __iter__(self) -> Iterator[str]:
        return iter(self._batches)

    def __len__(self) -> int:
        return len(self._batches)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def _repr_html_(self) -> str | None:
        if self._page is None and self._make_page:
            try:
                self._page = self._make_page()
            except NostallError as error:
                warn(f"showing text instead of the page: {error}")
        return FRAME.format(html.escape(self._page)) if self._page else None


def _to_batches(messages: list[columns.Message]) -> list[Any]:
    return [columns.to_batch(message) for message in messages]


def _read(names: Sequence[str | Path], make_page: Callable[[], str], stdin: bytes = b"") -> Tables:
    messages: dict[str, list[columns.Message]] = {}
    documents = {}
    export = ("export", "--format", columns.FORMAT_OPTION, "-o", "-", *names)
    with command.output_of(*export, stdin=stdin) as output:
        for message in columns.read_messages(output):
            if table := message.header.get("table"):
                messages.setdefault(table, []).append(message)
            else:
                documents[message.header["document"]] = bytes(message.buffers[0])
    return Tables({n: partial(_to_batches, m) for n, m in messages.items()}, documents, make_page)


def tables_of(profile: bytes) -> Tables:
    return _read(["-"], partial(command.run, "report", "--html", "-", "-", stdin=profile), profile)


def _version_of(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def _page_of(paths: list[Path], versions: list[tuple[int, ...] | None]) -> str:
    for path, version in zip(paths, versions, strict=True):
        if _version_of(path) != version:
            raise NostallError(f"{path} has changed since it was loaded; load it again")
    return command.run("report", "--html", "-", *paths)


def _manifest_of(path: Path) -> dict[str, Any] | None:
    """That of an export. Any other zip, like any other file, is for the command to judge."""
    if not path.is_file():
        return None
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
        if archive.getinfo(columns.MANIFEST).file_size > MAX_MANIFEST_BYTES:
            return None
        manifest = json.loads(archive.read(columns.MANIFEST))
        if isinstance(manifest, dict) and manifest.get("format") == columns.FORMAT:
            return manifest
    return None


def _read_export(path: Path, manifest: dict[str, Any]) -> Tables:
    if manifest.get("schema") != columns.SCHEMA:
        raise NostallError(f"{path} was exported by a newer nostall; upgrade this one")
    pa = import_pyarrow()
    import pyarrow.parquet as pq

    batches: dict[str, Callable[[], list[Any]]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name, table in manifest["tables"].items():
                files = [pa.BufferReader(archive.read(file["path"])) for file in table["files"]]
                parts = [pq.ParquetFile(file).read() for file in files]
                empty = [pa.RecordBatch.from_pylist([], parts[0].schema)]
                batches[name] = (pa.concat_tables(parts).to_batches() or empty).copy
            documents = {name: archive.read(name) for name in ("report.json", "report.txt")}
        return Tables(batches, documents, None)
    except DAMAGE as error:
        raise NostallError(f"{path} is damaged ({error}); export it again") from None


def load(path: Paths) -> Tables:
    """Reads anything that `nostall report` takes, or a zip from `nostall export --format parquet`.

    A list of files is combined, as `nostall combine` does.

    Raises NostallError, with the cause and the remedy, for a file that cannot be read. The tables
    need pyarrow; the report and the page do not.
    """
    paths = [absolute(name) for name in names_of(path)]
    if not paths:
        raise NostallError("the list of files to load is empty; check the pattern that made it")
    if len(paths) == 1 and (manifest := _manifest_of(paths[0])):
        return _read_export(paths[0], manifest)
    return _read(paths, partial(_page_of, paths, list(map(_version_of, paths))))
