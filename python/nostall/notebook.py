"""Lets a report name and quote IPython's cells, whose source is in no file."""

import contextlib
import linecache
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def running_shell() -> Any:
    """The IPython shell of this process, or None. Never imports IPython."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def _cells() -> dict[str, str]:
    """From the file name in each cell's code to the name that tracebacks give it, as "In[3]"."""
    describe = getattr(getattr(running_shell(), "compile", None), "format_code_name", None)
    if not describe:
        return {}
    return {file: label[1] for file in list(linecache.cache) if (label := describe(file))}


def name_cells(text: str) -> str:
    for file, label in _cells().items():
        text = text.replace(os.path.basename(file), label)
    return text


@contextlib.contextmanager
def cells_on_disk(folder: Path) -> Iterator[None]:
    """Meanwhile, a command that runs in `folder` finds each cell under the name in its code.

    A terminal's names are relative. Jupyter's are absolute paths in the temporary folder, which
    only its debugger fills; a file that is already there is left alone.
    """
    with contextlib.ExitStack() as cleanup:
        for file in _cells():
            path = folder / file
            with contextlib.suppress(OSError):
                path.parent.mkdir(mode=0o700)
                cleanup.callback(_remove, path.parent)
            with contextlib.suppress(OSError):
                created = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                cleanup.callback(_remove, path)
                with open(created, "w", encoding="utf-8", errors="replace") as copy:
                    copy.writelines(linecache.getlines(file))
        yield


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        (path.rmdir if path.is_dir() else path.unlink)()
