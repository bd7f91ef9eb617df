"""Finds out why a GPU is waiting and where its memory went.

`profile()` records a block of code, `load()` gives a profile or trace as Arrow tables, and
`summarize()` gives one table for many files.
"""

from nostall import notebook, recorder
from nostall.block import Profile, profile
from nostall.errors import NostallError
from nostall.magic import load_ipython_extension
from nostall.summary import summarize
from nostall.tables import Tables, load

__all__ = [
    "NostallError",
    "Profile",
    "Tables",
    "load",
    "load_ipython_extension",
    "profile",
    "summarize",
]

recorder.offer_to_nvtx()
if _shell := notebook.running_shell():
    load_ipython_extension(_shell)
