"""What the recorder reads beside the calls: collectives' payloads, and masks of padding."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_each_collective_has_its_operation_size_and_group(record):
    found = record("messages", "collectives").report
    rows = {row["name"]: row for row in found["collectives"]}
    told = {
        name: (row["group"], row["group_size"], row["comm_bytes"]) for name, row in rows.items()
    }
    assert told == {
        "all_reduce": ("a", 4, 1024),
        "all_gather": ("a", 4, 400),
        "send_recv": ("b", 2, 50),
    }
    for name, share in ("all_reduce", 1.5), ("all_gather", 0.75), ("send_recv", 1):
        rate = rows[name]["comm_bytes"] / rows[name]["comm_ns"] * 1e9
        assert rows[name]["algorithm_bytes_per_second"] == pytest.approx(rate, rel=1e-3)
        assert rows[name]["bus_bytes_per_second"] == pytest.approx(share * rate, rel=1e-3)
    # The range that makes a group ends with a payload, and must not stay open.
    assert all("/" not in row["range"] for row in found["ranges"])


UPLOADS = """if True:
    import ctypes
    from pipeline import check, cuda, make, use_device
    use_device()
    target = make(cuda.cuMemAlloc_v2, ctypes.c_size_t(1 << 20))
    def upload(rows):
        words = [word for row in rows for word in row]
        array = (ctypes.c_int64 * len(words))(*words)
        check(cuda.cuMemcpyHtoD_v2(target, array, ctypes.c_size_t(8 * len(words))))
    right = [[1] * length + [0] * (500 - length) for length in (20, 100, 7, 50, 99, 1)]
    upload(right)
    upload([row[::-1] for row in right[2:]])
    upload([[7 + place if word else 50256 for place, word in enumerate(row)] for row in right])
    upload([[number % 5 * (number % 3) for number in range(3000)]])
    upload([[1] * 500, *right])
    upload([[number % 97 == 3 or number == 0 for number in range(970)]])
    upload([range(500)] * len(right))
    upload(right)
    upload([range(2, 502)] * 5)
    upload(right[1:])
"""


def test_only_masks_and_rows_of_tokens_tell_of_padding(record_command, build):
    programs = Path(__file__).with_name("programs")
    done = record_command([sys.executable, "-B", "-c", UPLOADS], env={"PYTHONPATH": str(programs)})
    rows = subprocess.check_output([build / "bin" / "promises_print_profile", done.path], text=True)
    *alone, beside_positions, over_full_rows = re.findall(r"needed_permille=(\d+)", rows)
    assert alone == ["200", "198", "200", "1000", "1000"]
    assert (beside_positions, over_full_rows) == ("200", "1000")
