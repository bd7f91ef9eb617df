"""Checks `nostall.summarize`, by itself and on a Dask cluster of two workers."""

import os
import shutil

import pytest
from distributed import Client, LocalCluster

NAMES = ["free_host", "item_sync", "clean_cuda", "small_batch"]


@pytest.fixture(scope="module")
def cluster_client(package):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
    scheduler = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["here", "dask"])
def client(request):
    return request.getfixturevalue("cluster_client") if request.param == "dask" else None


def test_each_file_gives_its_reports_figures(package, kept, report, client):
    rows = package.summarize(map(kept, NAMES), client=client).to_pylist()
    for name, row in zip(NAMES, rows, strict=True):
        whole = report(kept(name))
        [device] = whole["devices"]
        assert (row["path"], row["error"]) == (str(kept(name)), None)
        assert (row["busy_ns"], row["kernels"]) == (device["busy_ns"], device["kernels"])
        assert row["peak_device_bytes"] == whole["memory"]["device"]["peak_bytes"]
    assert [row["finding"] for row in rows] == ["allocator", "host_sync", None, "small_batch"]


def test_unreadable_files_are_named_and_the_rest_kept(
    package, kept, client, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(kept("free_host"), "-good")
    (tmp_path / "cut").write_bytes(kept("trainer").read_bytes()[:5000])
    table = package.summarize(
        ["cut", "-good", b"absent\xff".decode(errors="surrogateescape")], client=client
    )
    assert table["path"].to_pylist() == ["cut", "-good", "absent\ufffd"]
    assert table["kernels"].to_pylist() == [None, 41, None]
    cut, good, absent = table["error"].to_pylist()
    assert good is None
    assert "No such file" in absent
    assert capsys.readouterr().err.splitlines() == [
        f"nostall: cut is left out: {cut}",
        f"nostall: absent\ufffd is left out: {absent}",
    ]


def test_a_changed_file_is_read_again(package, kept, client, tmp_path):
    for name, kind in [("free_host", "allocator"), ("small_batch", "small_batch")]:
        shutil.copy(kept(name), tmp_path / "run")
        assert package.summarize(tmp_path / "run", client=client)["finding"].to_pylist() == [kind]


def test_file_without_gpu_work_keeps_a_row(package, made_up):
    [row] = package.summarize([made_up()]).to_pylist()
    assert (row["error"], row["device"], row["wall_ns"]) == (None, None, 10**6)


def test_the_workers_do_the_work(package, kept, cluster_client, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    table = package.summarize([kept("free_host")] * 4, client=cluster_client)
    assert table["kernels"].to_pylist() == [41] * 4
    with pytest.raises(package.NostallError, match="command is missing"):
        package.summarize([kept("free_host")])


def test_a_task_that_raises_costs_only_its_own_file(package, kept, cluster_client):
    class SecondIsLost:
        def map(self, function, paths, **options):
            futures = cluster_client.map(function, paths, **options)
            return [futures[0], cluster_client.submit(__import__, "absent_on_the_worker")]

    table = package.summarize([kept("free_host"), kept("small_batch")], client=SecondIsLost())
    assert table["kernels"].to_pylist() == [41, None]
    assert "its worker failed (ModuleNotFoundError" in table["error"][1].as_py()
