"""The profiles that were recorded on a real GPU, by name."""

from pathlib import Path

import pytest

PROFILES = Path(__file__).parents[1] / "profiles"


@pytest.fixture(scope="session")
def kept():
    return lambda name: PROFILES / f"{name}.nostall"
