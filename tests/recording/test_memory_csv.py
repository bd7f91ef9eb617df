"""`nostall memory --csv`: RAFT's two layouts, and peaks that no interval can hide."""

import pytest

MIB = 1 << 20
SOURCES = ["host", "pinned", "managed", "device", "workspace", "large_workspace"]


@pytest.fixture(scope="module")
def spike(record):
    return record("memory", "spike")


def columns(*figures):
    return [f"{source}_{figure}" for source in SOURCES for figure in figures]


def test_the_merged_layout_has_rafts_columns(spike):
    figures = columns("current", "peak", "total_alloc", "total_freed")
    assert list(spike.csv()[0]) == ["timestamp_us", *figures, "nvtx_depth", "nvtx_range"]


def test_the_totals_layout_has_rafts_earlier_columns(spike):
    rows = spike.csv("--layout", "totals")
    figures = columns("current", "total")
    assert list(rows[0]) == ["timestamp_us", "nvtx_depth", "nvtx_range", *figures]
    last = rows[-1]
    assert (last["device_current"], last["device_total"]) == (3 * MIB, 67 * MIB)
    assert (last["pinned_current"], last["pinned_total"]) == (0, 5 * MIB)


@pytest.mark.parametrize("interval_ms", ["0.5", "10", "40", "600000"])
def test_a_spike_shorter_than_the_interval_is_that_intervals_peak(spike, interval_ms):
    rows = spike.csv("--interval", interval_ms)
    assert max(row["device_peak"] for row in rows) == 65 * MIB
    assert max(row["pinned_peak"] for row in rows) == 5 * MIB
    last = rows[-1]
    assert (last["device_total_alloc"], last["device_total_freed"]) == (67 * MIB, 64 * MIB)
    assert last["managed_current"] == 7 * MIB


def test_a_peak_is_the_highest_value_since_the_previous_row_only(spike):
    assert spike.csv()[-1]["device_peak"] == 3 * MIB


def test_the_spikes_row_names_its_range(spike):
    row = next(row for row in spike.csv() if row["device_peak"] == 65 * MIB)
    assert row["nvtx_range"].endswith("spike")
    assert row["nvtx_depth"] == 2


def test_every_row_adds_up(spike):
    for row in spike.csv():
        for source in SOURCES:
            held = row[f"{source}_total_alloc"] - row[f"{source}_total_freed"]
            assert row[f"{source}_peak"] >= row[f"{source}_current"] == held
        assert row["workspace_peak"] == row["large_workspace_peak"] == 0


@pytest.mark.parametrize(("options", "interval_us"), [([], 10_000), (["--interval", "50"], 50_000)])
def test_an_interval_has_at_most_one_row(spike, options, interval_us):
    intervals = [row["timestamp_us"] // interval_us for row in spike.csv(*options)]
    assert len(intervals) >= 3
    assert intervals == sorted(set(intervals))


def test_the_totals_layout_has_no_peaks_so_a_spike_gets_a_row_of_its_own(spike):
    rows = spike.csv("--layout", "totals", "--interval", "600000")
    assert max(row["device_current"] for row in rows) == 65 * MIB


@pytest.mark.parametrize(
    "options", [["--interval", "soon"], ["--interval", "-1"], ["--layout", "sideways"]]
)
def test_a_bad_option_is_wrong_usage(nostall, only_line, spike, tmp_path, options):
    done = nostall("memory", "--csv", tmp_path / "out.csv", *options, spike.path)
    assert done.returncode == 2
    assert options[0] in only_line(done.stderr)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_csv_fails_in_one_line(nostall, only_line, spike, tmp_path):
    done = nostall("memory", "--csv", tmp_path / "missing" / "out.csv", spike.path)
    assert done.returncode == 1
    assert "missing" in only_line(done.stderr)
