"""What the real driver, CUPTI and frameworks give for the programs beside this file."""

import pytest

MIB = 1 << 20


@pytest.fixture
def every_call(profile_of):
    return profile_of("every_call.cu", "kernels=28")


def by(key, rows):
    return {row[key]: row for row in rows}


def test_every_kernel_copy_and_memset_is_there(report, every_call):
    result = report(every_call)
    [device] = result["devices"]
    assert result["complete"]
    assert (device["kernels"], device["copies"], device["memsets"]) == (28, 12, 4)
    kernels = by("short_name", result["kernels"])
    assert [kernels[f"graph_{part}"]["count"] for part in ("root", "left", "right")] == [3, 3, 3]
    assert kernels["on_per_thread"]["count"] == 2


def test_a_graphs_kernels_count_for_its_launch_or_for_its_captured_lines(report, every_call):
    lines = report(every_call)["lines"]
    [launch] = [line for line in lines if "cudaGraphLaunch" in (line["text"] or "")]
    assert launch["calls"] == 3
    captured = [line for line in lines if (line["text"] or "").startswith("graph_")]
    # The kept profile does not say which calls were captured.
    owners = [launch] if every_call.parent.name == "profiles" else captured
    assert 12e6 <= sum(line["gpu_ns"] for line in owners) <= 13e6  # twelve of a millisecond


@pytest.mark.parametrize(
    ("part", "kind", "peak_mib"),
    [
        ("allocations", "device", 101 + 8),
        ("allocations", "managed", 3),
        ("async_pool", "device", 41),
        ("mapped_memory", "device", 22),
        ("annotations", "device", 13 + 17),
    ],
)
def test_each_kind_of_allocation_has_its_size(report, every_call, part, kind, peak_mib):
    assert report("--range", part, every_call)["memory"][kind]["peak_bytes"] == peak_mib * MIB


def test_memory_belongs_to_its_own_threads_range_and_outlives_a_reset(report, every_call):
    assert (
        report("--range", "annotations", every_call)["memory"]["device"]["peak_range"] == "worker"
    )
    device = report(every_call)["memory"]["device"]
    assert device["live_at_exit_bytes"] == 19 * MIB
    assert device["pool_reserved_bytes"] >= 41 * MIB


def test_a_failed_allocation_comes_first(report, every_call):
    first = report(every_call)["findings"][0]
    assert (first["kind"], first["cause"]) == ("out_of_memory", "survived")
    assert first["range"] == "failed_allocation"
    assert first["sites"][0]["size_bytes"] == 1 << 40


def test_a_wait_for_an_event_names_the_kernel_behind_it(report, every_call):
    [wait] = report("--range", "events", every_call)["waits"]
    assert wait["call"] == "cudaEventSynchronize"
    assert "`producer`" in wait["reason"] or "`consumer`" in wait["reason"]


def test_jax_gives_xlas_ranges_and_the_users_lines(report, profile_of):
    result = report(profile_of("jax_steps.py", "checksum=80", "jax"))
    assert result["complete"]
    modules = [r for r in result["ranges"] if "XlaModule:#hlo_module=jit_smooth" in r["range"]]
    assert {r["domain"] for r in modules} == {"TSL"}
    assert max(r["count"] for r in modules) == 20
    assert by("text", result["lines"])["field = smooth(field)"]["launch_ns"] > 0
    inside = {line["function"] for line in result["lines"] if line["gpu_ns"]}
    assert {"smooth", "energy"} <= inside
    assert result["compile_ns"] > 0


def test_numba_gives_its_kernel_and_the_users_lines(report, profile_of):
    result = report(profile_of("numba_steps.py", "checksum=20", "numba_cuda"))
    assert result["complete"]
    [kernel] = result["kernels"]
    assert "add_one" in kernel["name"]
    assert kernel["count"] == 20
    assert by("text", result["lines"])["values = on_device.copy_to_host()"]["gpu_ns"] > 0


def test_forked_loader_workers_cost_the_parent_nothing(report, profile_of):
    result = report(profile_of("dataloader_fork.py", "checksum=18", "torch"))
    assert result["complete"]
    [device] = result["devices"]
    assert device["copies"] >= 16
    assert result["memory"]["pinned"]["peak_bytes"] > 0


def test_one_frame_in_nvcomp_is_a_small_batch_with_a_way_out(report, profile_of):
    profile = profile_of("one_frame.py", "same: True", "cupy", "nvidia", "nvidia.nvcomp")
    [found] = [each for each in report(profile)["findings"] if each["kind"] == "small_batch"]
    assert found["sites"][0]["text"] == "decoded = codec.decode(frame)"
    assert "nostall's Zstd decoder" in found["advice"]


def test_a_swap_is_named_when_only_operators_allocate(report, profile_of):
    found = report(profile_of("swapped_operators.py", "total: 4", "cupy", "rmm"))["findings"][0]
    [swap] = [site for site in found["sites"] if site["is_swap"]]
    assert swap["text"] == "cupy.cuda.set_allocator(rmm_cupy_allocator)"
    assert "rmm.reinitialize(pool_allocator=True, initial_pool_size=" in found["advice"]
