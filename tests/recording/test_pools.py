"""The pool and tracked resources appear in a profile, beside the driver's allocations."""

from pathlib import Path

import pytest

MIB = 1 << 20
GIB = 1 << 30


def lines_of(holders):
    return {(Path(each["file"]).name, each["line"]): each["size_bytes"] for each in holders}


@pytest.fixture(scope="module")
def tracked(record):
    return record("pools", "tracked")


def test_each_has_its_peak_with_its_range_and_lines(tracked, line_of):
    index, scratch = (("pools.c", line_of("pools.c", word)) for word in ("index", "scratch"))
    pools = {pool["name"]: pool for pool in tracked.memory["pools"]}
    assert {
        name: (pool["peak_bytes"], pool["peak_range"], pool["peak_reserved_bytes"])
        for name, pool in pools.items()
    } == {
        "nostall pool": (110 * MIB, "build/sort", 112 * MIB),
        "device": (10 * MIB, "build", None),
        "workspace": (100 * MIB, "build/sort", None),
    }
    assert lines_of(pools["nostall pool"]["peak_by_line"]) == {index: 10 * MIB, scratch: 100 * MIB}
    assert pools["nostall pool"]["live_at_exit_bytes"] == 10 * MIB
    assert pools["workspace"]["live_at_exit_bytes"] == 0


def test_the_drivers_memory_goes_to_the_lines_that_grew_the_pool(tracked, line_of):
    assert lines_of(tracked.memory["memory"]["device"]["peak_by_line"]) == {
        ("pools.c", line_of("pools.c", "index")): 16 * MIB,
        ("pools.c", line_of("pools.c", "scratch")): 96 * MIB,
    }


def test_the_csv_has_the_workspace(tracked):
    assert max(row["workspace_peak"] for row in tracked.csv()) == 100 * MIB


def test_a_refusal_is_one_finding_of_the_pool_that_made_it(tracked, line_of):
    (finding,) = tracked.findings("out_of_memory")
    assert finding["count"] == 1
    lines = [line_of("pools.c", word) for word in ("refused", "index")]
    assert [site["line"] for site in finding["sites"]] == lines
    assert "nostall pool could not allocate 500 GiB" in tracked.done.stderr


def test_host_memory_is_recorded_without_cuda_and_across_a_fork(record):
    recording = record("pools", "forked")
    assert sorted(pool["peak_bytes"] for pool in recording.memory["pools"]) == [300, 1020]
    assert "nothing was recorded" not in recording.done.stderr


def test_a_long_job_keeps_its_peak_and_its_live_blocks(record, line_of):
    recording = record("pools", "churn", "600000", flags=["--max-size", "16M"])
    assert "earlier detail was dropped" in recording.done.stderr
    (pool,) = recording.memory["pools"]
    assert (pool["peak_bytes"], pool["peak_range"]) == (GIB + 3 * MIB, "early")
    assert pool["peak_reserved_bytes"] == GIB + 16 * MIB
    assert pool["live_at_exit_bytes"] == 3 * MIB
    assert lines_of(pool["peak_by_line"]) == {
        ("pools.c", line_of("pools.c", "spike")): GIB,
        ("pools.c", line_of("pools.c", "kept")): 3 * MIB,
    }


def test_a_growing_pool_is_a_leak_at_the_users_line(record, line_of):
    recording = record("pools", "growing")
    (leak,) = recording.findings("leak")
    assert leak["sites"][0]["line"] == line_of("pools.c", "grows")
    assert not recording.findings("allocator")


def test_a_launchers_rank_is_recorded(record):
    recording = record("pools", "tracked", env={"RANK": "3", "WORLD_SIZE": "8"})
    (recording.path,) = recording.path.parent.iterdir()  # its name has the rank too
    assert {pool["rank"] for pool in recording.memory["pools"]} == {3}
