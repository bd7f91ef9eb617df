"""The names in each `__all__` with their signatures, the cell magic, and the keys of results."""

import importlib.util
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SOURCE = HERE.parents[1] / "python"
PUBLIC = ["nostall", "nostall.pool", "nostall.zarr", "nostall.zstd"]

needs_zarr = pytest.mark.skipif(not importlib.util.find_spec("zarr"), reason="zarr is missing")


def test_every_public_module_is_checked():
    found = [path for path in SOURCE.rglob("*.py") if re.search("^__all__", path.read_text(), re.M)]
    assert set(found) == {SOURCE.joinpath(*name.split("."), "__init__.py") for name in PUBLIC}


@pytest.mark.parametrize(
    "module", [pytest.param(name, marks=[needs_zarr] * ("zarr" in name)) for name in PUBLIC]
)
def test_names_and_signatures(keeps, python, module):
    keeps(f"python-{module}", python(HERE / "python_names.py", module))


def test_flags_of_the_cell_magic(keeps, python):
    script = """if True:
        import contextlib, string
        from IPython.core.error import UsageError
        from nostall import magic
        for letter in string.ascii_letters:
            with contextlib.suppress(UsageError):
                _, name = magic._parse(f"-{letter} word")
                print(f"%%nostall -{letter}" + ("" if name else " VALUE"))
    """
    keeps("cell-magic", python("-c", script))


def test_keys_of_the_pools_statistics(keeps, python):
    if not importlib.util.find_spec("cupy"):
        pytest.skip("cupy is missing; run `scripts/setup cupy`")
    script = """if True:
        import nostall.pool
        nostall.pool.install("cupy")
        import cupy
        for row, values in nostall.pool.stats().items():
            for key, value in values.items():
                print(f"stats()[{row!r}][{key!r}]: {type(value).__name__}")
    """
    keeps("pool-stats", python("-c", script))


@needs_zarr
def test_keys_of_zarrs_counters(keeps, python):
    script = """if True:
        import nostall.zarr
        for key, value in nostall.zarr.counters().items():
            print(f"counters()[{key!r}]: {type(value).__name__}")
    """
    keeps("zarr-counters", python("-c", script))
