"""The comparison itself: what it refuses, and that recording can only add."""

import pytest


@pytest.fixture
def promised(tmp_path, monkeypatch):
    monkeypatch.delenv("NOSTALL_RECORD_PROMISES", raising=False)
    path = tmp_path / "things.txt"
    path.write_text("a: int\nc: int\n")
    return path


@pytest.mark.parametrize("recording", ["0", "1"])
@pytest.mark.parametrize("offered", [{"a: int"}, {"a: int", "c: text"}])
def test_a_removal_or_change_always_fails(keeps, promised, monkeypatch, recording, offered):
    monkeypatch.setenv("NOSTALL_RECORD_PROMISES", recording)
    with pytest.raises(pytest.fail.Exception, match=r"breaks a promise.*\n- c: int"):
        keeps("things", offered, folder=promised.parent)
    assert promised.read_text() == "a: int\nc: int\n"


def test_an_addition_fails_until_it_is_recorded(keeps, promised, monkeypatch):
    offered = {"a: int", "b: int", "c: int"}
    with pytest.raises(pytest.fail.Exception, match=r"NOSTALL_RECORD_PROMISES=1.*\n\+ b: int"):
        keeps("things", offered, folder=promised.parent)
    monkeypatch.setenv("NOSTALL_RECORD_PROMISES", "1")
    keeps("things", offered, folder=promised.parent)
    assert promised.read_text() == "a: int\nb: int\nc: int\n"
