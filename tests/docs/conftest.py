"""Gives each snippet a folder to run in. docs/architecture.md says how blocks are marked."""

import sys
from pathlib import Path

import pytest

# The tests import the modules beside them, since they need the snippets' names to be collected.
sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("sandbox")


@pytest.fixture
def sandbox(build, nostall, report, tmp_path):
    from sandbox import Sandbox

    return Sandbox(tmp_path, build, report)
