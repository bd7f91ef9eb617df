"""Finds out why a GPU is waiting and where its memory went.

`profile()` records a block of code, `load()` gives a profile or trace as Arrow tables, and
`summarize()` gives one table for many files. `track()` logs memory against `range()`.

Only the names in `__all__` are public: here, and in `nostall.pool`, `.zarr` and `.zstd`.
"""

# The start-up hook imports this in every Python, so the parts are imported when they are used.
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nostall.block import Profile, profile
    from nostall.errors import NostallError
    from nostall.magic import load_ipython_extension
    from nostall.monitor import range, track
    from nostall.summary import summarize
    from nostall.tables import Tables, load
    from nostall.version import __version__

__all__ = [
    "NostallError",
    "Profile",
    "Tables",
    "__version__",
    "load",
    "load_ipython_extension",
    "profile",
    "range",
    "summarize",
    "track",
]

# The submodule that has each name, or is it.
_HOMES = {
    "NostallError": "errors",
    "Profile": "block",
    "Tables": "tables",
    "__version__": "version",
    "load": "tables",
    "load_ipython_extension": "magic",
    "pool": "pool",
    "profile": "block",
    "range": "monitor",
    "summarize": "summary",
    "track": "monitor",
    "zarr": "zarr",
    "zstd": "zstd",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nostall' has no attribute {name!r}")
    home = __import__(f"nostall.{_HOMES[name]}", fromlist=["__name__"])
    globals()[name] = home if name == _HOMES[name] else getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _prepare_to_profile() -> None:
    from nostall import magic, notebook, recorder

    recorder.offer_to_nvtx()
    if shell := notebook.running_shell():
        magic.load_ipython_extension(shell)


if not hasattr(sys.modules.get("sitecustomize"), "IS_NOSTALL_HOOK"):
    _prepare_to_profile()
