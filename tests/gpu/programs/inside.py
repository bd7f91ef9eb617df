"""Known uses of the frameworks' pools.

    python inside.py CASE

Where a framework has statistics, they go into the name of a range, and so into the profile.
"""

import os
import sys
import threading

import nostall

MIB, GIB = 1 << 20, 1 << 30


def own_statistics(name, peak_bytes, reserved_bytes):
    with nostall.range(f"statistics {name} {peak_bytes} {reserved_bytes}"):
        pass


def training():
    import torch

    layers = [torch.nn.Linear(2048, 2048) for _ in range(4)]
    net = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(net.parameters())
    batch = torch.ones(16384, 2048, device="cuda")
    for _ in range(6):
        net(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    own_statistics("torch", torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())


def turns(release=False):
    import cupy
    import torch

    for _ in range(3):
        cupy.ones(GIB, "u1")
        if release:
            cupy.get_default_memory_pool().free_all_blocks()
        torch.ones(GIB, dtype=torch.uint8, device="cuda")
        if release:
            torch.cuda.empty_cache()


def released():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    turns(release=True)


def fragments():
    import torch

    torch.cuda.set_per_process_memory_fraction(1100 * MIB / torch.cuda.mem_get_info()[1])
    torch.empty(GIB, dtype=torch.uint8, device="cuda")
    pieces = [torch.empty(128 * MIB, dtype=torch.uint8, device="cuda") for _ in range(8)]
    del pieces[::2]
    torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")


def cupy_threads():
    import cupy

    def work():
        kept.append(cupy.ones(100 * MIB, "u1"))

    kept = []
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    cupy.empty(50 * MIB, "u1")
    own_statistics("cupy", 450 * MIB, cupy.get_default_memory_pool().total_bytes())


def rmm_pool():
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=4 * GIB, maximum_pool_size=4 * GIB)
    pool = rmm.mr.get_current_device_resource()
    kept = rmm.DeviceBuffer(size=100 * MIB)
    rmm.DeviceBuffer(size=400 * MIB)
    own_statistics("rmm", 500 * MIB, pool.pool_size())
    return kept


def rmm_limit():
    kept = rmm_pool()
    type(kept)(size=4 * GIB)


def swapped():
    import cupy
    from rmm.allocators.cupy import rmm_cupy_allocator

    cupy.cuda.set_allocator(rmm_cupy_allocator)
    total = cupy.zeros(())
    for step in range(30):
        total += (cupy.ones((200, 200, 200)) * step)[0, 0, 0]


def jax_pool():
    import cupy
    import jax

    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(4 * GIB / cupy.cuda.Device().mem_info[1])
    kept = cupy.ones(256 * MIB, "u1")
    (jax.numpy.ones(256 * MIB, "uint8") + 1).block_until_ready()
    stats = jax.devices()[0].memory_stats()
    own_statistics("jax", stats["peak_bytes_in_use"], stats["pool_bytes"])
    return kept


def jax_limit():
    kept = jax_pool()
    import jax

    return kept, [jax.numpy.ones(GIB, "uint8").block_until_ready() for _ in range(5)]


def tracked():
    import cupy
    import rmm
    import torch

    if "pooled" in sys.argv:
        nostall.pool.install()
    with nostall.track("memory.csv", interval=0.001):
        with nostall.range("torch"):
            torch.empty(100 * MIB, dtype=torch.uint8, device="cuda")
        with nostall.range("cupy"):
            cupy.empty(200 * MIB, "u1")
        with nostall.range("rmm"):
            rmm.DeviceBuffer(size=300 * MIB)


def block():
    import cupy
    import torch

    kept = torch.ones(10 * MIB, dtype=torch.uint8, device="cuda"), cupy.ones(20 * MIB, "u1")
    with nostall.profile(allocations=True, show=False) as recorded:
        kept[0] + 1, kept[1] + 1
    recorded.save("block.nostall")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
