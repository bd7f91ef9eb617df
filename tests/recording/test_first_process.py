"""As a container's first process, nostall reaps orphans and passes signals on."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

# The inner shell ends at once, and leaves its child to pid 1. kill -0 succeeds on a zombie.
ORPHAN = """
[ "$PPID" = 1 ] || exit 3
orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!')
for attempt in $(seq 600); do kill -0 "$orphan" 2>/dev/null || exit 0; sleep 0.05; done
exit 4
"""


@pytest.fixture(scope="module")
def container():
    if not shutil.which("unshare"):
        pytest.skip("unshare is not installed")
    for command in (["unshare", "-pf"], ["unshare", "-rpf"]):
        tried = subprocess.run([*command, "true"], capture_output=True, text=True)
        if not tried.returncode:
            return command
    pytest.skip(f"no pid namespace is permitted here: {tried.stderr.strip()}")


def test_orphans_are_reaped(container, nostall, tmp_path):
    command = [*container, nostall.path, "run", "-o", tmp_path / "out", "sh", "-c", ORPHAN]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_sigterm_is_passed_on_and_the_profile_written(container, start, report, tmp_path):
    outer = start(tmp_path / "out", "endings", "wait_for_gpu", wrapper=container)
    first = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()
    os.kill(int(first), signal.SIGTERM)
    outer.communicate()
    assert outer.returncode == 128 + signal.SIGTERM  # pid 1 cannot die of its own signal
    assert report(tmp_path / "out")["memory"]["device"]["peak_range"] == "last"
