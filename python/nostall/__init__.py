"""Finds out why a GPU is waiting and where its memory went; this package carries the command."""
