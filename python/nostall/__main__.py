"""Lets `python -m nostall` stand for the `nostall` command."""

from nostall.launcher import main

main()
