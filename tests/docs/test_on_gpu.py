"""The manual's snippets on a real GPU. Each case stands alone, and is named as in its page."""

import pytest
from cases_on_gpu import CASES
from pages import block_named


@pytest.mark.parametrize("name", CASES)
def test_snippet(name, need_gpu, sandbox):
    need_gpu()
    sandbox.check(block_named(name), CASES[name])
