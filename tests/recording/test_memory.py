"""Peaks and what is live at exit, for every way to get memory from the driver."""

import re

import pytest

MIB = 1 << 20
KINDS = {
    "device": "device",
    "pitched": "device",
    "stream_ordered": "device",
    "stream_ordered_plain_free": "device",
    "mapped": "device",
    "managed": "managed",
    "host_alloc": "pinned",
    "alloc_host": "pinned",
    "registered": "pinned",
    "mapped_host": "pinned",
}


@pytest.mark.parametrize(("allocator", "kind"), KINDS.items())
def test_each_allocator_counts_under_its_own_kind(record, allocator, kind):
    run = record("memory", "three_blocks", allocator)
    assert (run.peak(kind), run.peak_range(kind), run.live(kind)) == (12 * MIB, "second", 10 * MIB)
    for other in {"device", "managed", "pinned"} - {kind}:
        assert (run.peak(other), run.live(other)) == (0, 0)


@pytest.mark.parametrize(
    "allocator", ["device", "pitched", "managed", "host_alloc", "stream_ordered", "mapped"]
)
def test_failed_allocations_and_frees_change_nothing(record, allocator):
    run = record("memory", "failures", allocator)
    kind = KINDS[allocator]
    assert (run.peak(kind), run.live(kind)) == (4 * MIB, 4 * MIB)
    heading, failure = run.text("memory").splitlines()[-2:]
    assert heading == "Failed allocations"
    assert f"of {kind} memory" in failure
    assert "memory.c:" in failure


@pytest.mark.parametrize("size_bytes", [1, 1001, (40 << 30) + 3])
def test_sizes_are_as_requested(record, size_bytes):
    assert record("memory", "one_block", str(size_bytes)).peak() == size_bytes


# Map, Unmap the last mapping, unmap All in one call, Release, reTain.
@pytest.mark.parametrize(
    ("steps", "is_live"),
    [
        ("R", False),
        ("MR", True),
        ("MU", True),
        ("MRU", False),
        ("MUR", False),
        ("MMRU", True),
        ("MMRA", False),
        ("MTRU", True),
        ("MRTUR", False),
    ],
)
def test_a_handle_lives_until_it_is_released_and_unmapped(record, steps, is_live):
    run = record("memory", "handle_steps", steps)
    assert (run.peak(), run.live()) == (2 * MIB, 2 * MIB if is_live else 0)


def test_who_held_the_peak_and_what_was_left(record, line_of):
    run = record("memory", "spike")
    device = run.memory["memory"]["device"]
    base, spike, late = (line_of("memory.c", word) for word in ("base", "spike", "late"))

    def holders(table, key):
        return [(holder[key], holder["size_bytes"] / MIB) for holder in device[table]]

    assert (device["peak_bytes"], device["peak_range"]) == (65 * MIB, "build/spike")
    assert holders("peak_by_range", "range") == [("build/spike", 64), ("build", 1)]
    assert holders("peak_by_line", "line") == [(spike, 64), (base, 1)]
    assert holders("live_at_exit_by_line", "line") == [(late, 2), (base, 1)]
    text = run.text("memory")
    assert re.search(r"device +65(\.0)? MiB .* build/spike", text)
    assert re.search(rf"64(\.0)? MiB .*memory\.c:{spike}\b", text)
    assert re.search(rf"live at exit.*\n +2(\.0+)? MiB .*memory\.c:{late}\b", text)


def test_the_pools_reserve_is_reported_beside_what_was_asked_for(record):
    run = record("memory", "pool")
    assert (run.peak(), run.live()) == (70 * MIB, 6 * MIB)
    assert run.report["memory"]["device"]["pool_reserved_bytes"] == 96 * MIB


def test_live_at_exit_is_taken_before_the_context_goes(record):
    assert record("memory", "release_context").live() == 8 * MIB


def test_a_reset_frees_the_contexts_memory(record):
    run = record("memory", "reset_context")
    assert (run.peak(), run.live()) == (8 * MIB, 6 * MIB)


def test_the_device_peak_is_the_fullest_gpus(record):
    assert record("memory", "two_devices", env={"FAKE_CUDA_DEVICES": "2"}).peak() == 8 * MIB


def test_threads_that_trade_addresses_are_paired_rightly(record):
    run = record("memory", "threads")
    assert (run.peak(), run.live()) == (4 * MIB, 3 * MIB)


def test_host_is_the_resident_set_even_for_a_moment(record):
    assert 96 * MIB <= record("memory", "resident", "96").peak("host") < 160 * MIB
    assert 0 < record("memory", "resident", "1").peak("host") < 64 * MIB
