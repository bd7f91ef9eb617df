"""Finds out why a GPU is waiting and where its memory went: the command, and `profile()`."""

from nostall import notebook, recorder
from nostall.block import Profile, profile
from nostall.errors import NostallError
from nostall.magic import load_ipython_extension

__all__ = ["NostallError", "Profile", "load_ipython_extension", "profile"]

recorder.offer_to_nvtx()
if _shell := notebook.running_shell():
    load_ipython_extension(_shell)
