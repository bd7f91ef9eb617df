"""`nostall.summarize(paths)`: the reports of many files as one table, made here or on Dask."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from nostall import command
from nostall.errors import NostallError, warn
from nostall.tables import Paths, absolute, import_pyarrow, names_of

DEVICE_FIGURES = (
    *("kernels", "kernel_ns", "span_ns", "busy_ns"),
    *("compute_ns", "comm_ns", "comm_hidden_ns", "comm_exposed_ns"),
)
COLUMNS = {
    "path": "string",
    "error": "string",
    "rank": "int32",
    "host": "string",
    "process": "int64",
    "device": "int64",
    "device_name": "string",
    **dict.fromkeys(DEVICE_FIGURES, "int64"),
    "complete": "bool",
    "wall_ns": "int64",
    "step_ns": "int64",
    "peak_device_bytes": "int64",
    "findings": "int64",
    "finding": "string",
    "saving_ns": "int64",
    "file": "string",
    "line": "int64",
}

# An analysis takes about 150 bytes an event, so a large machine must not run one on every core.
MOST_AT_ONCE = 8


def _rows_of(path: str) -> list[dict[str, Any]]:
    """Runs on a worker. A file's error is a result, so that Dask neither logs nor retries it."""
    try:
        report = json.loads(command.run("report", "--json", path))
    except (NostallError, OSError, ValueError) as error:
        return [{"error": str(error)}]
    top = report["findings"][0] if report["findings"] else {}
    site = top["sites"][0] if top.get("sites") else {}
    whole = {
        "complete": report["complete"],
        "wall_ns": report["wall_ns"],
        "step_ns": (report["steps"] or {}).get("step_ns"),
        "peak_device_bytes": report["memory"]["device"]["peak_bytes"],
        "findings": len(report["findings"]),
        "finding": top.get("kind"),
        "saving_ns": top.get("saving_ns"),
        "file": site.get("file"),
        "line": site.get("line"),
    }
    own = ("rank", "host", "process", "device", *DEVICE_FIGURES)
    return [
        whole | {name: device.get(name) for name in own} | {"device_name": device.get("name")}
        for device in report["devices"] or [{}]
    ]


def _result_of(future: Any) -> list[dict[str, Any]]:
    try:
        return list(future.result())
    except Exception as error:  # The worker died, or it has no nostall.
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        return [{"error": f"its worker failed ({cause}); check the workers' memory and nostall"}]


def _on_cluster(client: Any, paths: list[str]) -> list[list[dict[str, Any]]]:
    # Not pure: a file may have changed since the last call.
    futures = client.map(_rows_of, paths, pure=False)
    try:
        return [_result_of(future) for future in futures]
    finally:
        for future in futures:
            future.release()


def _here(paths: list[str]) -> list[list[dict[str, Any]]]:
    command.executable()  # A missing command is no fault of the files.
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)) as pool:
        return list(pool.map(_rows_of, paths))


def summarize(paths: Paths, *, client: Any = None) -> Any:
    """Analyses each file by itself, and gives one `pyarrow.Table` with a row for each GPU of each.

    client: a `dask.distributed.Client`, whose workers have nostall and see the same paths. Without
        one, the files are analysed on this machine, a few at a time.

    A file that cannot be read is named on standard error, and gets a row with just `path` and
    `error`.
    """
    pa = import_pyarrow()
    given = names_of(paths)
    whole = [str(absolute(name)) for name in given]
    results = _here(whole) if client is None else _on_cluster(client, whole)
    rows = []
    for path, found in zip(given, results, strict=True):
        name = os.fsencode(path).decode(errors="replace")
        if error := found[0].get("error"):
            warn(f"{name} is left out: {error}")
        rows += [row | {"path": name} for row in found]
    schema = pa.schema([(name, pa.type_for_alias(kind)) for name, kind in COLUMNS.items()])
    return pa.Table.from_pylist(rows, schema)
