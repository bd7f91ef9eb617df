"""Checks one adapter against its real library: `python sharing.py CASE`. It fails by raising."""

import subprocess
import sys
import threading

import nostall.pool
import numpy as np
import pytest

MIB, GIB = 1 << 20, 1 << 30
LIMIT = 2 * GIB
WORDS = 16 * MIB
SLOW_CYCLES = 400_000_000

SLOW_COPY = """
extern "C" __global__ void slow_copy(const int *from, int *to, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    *to = *from;
}"""


def in_use(name):
    return nostall.pool.stats()[name]["current_bytes"]


def slow_copy(cp, source, target, stream):
    kernel = cp.RawKernel(SLOW_COPY, "slow_copy")
    kernel((1,), (1,), (source, target, np.int64(SLOW_CYCLES)), stream=stream)


def overwrite_free_memory(cp):
    for array in [cp.empty(WORDS, cp.int32) for _ in range(4)]:
        array.data.memset_async(0, array.nbytes)


def cupy_arrays():
    import cupy as cp

    earlier = cp.ones(WORDS, cp.int32)
    nostall.pool.install("cupy", limit=LIMIT)
    array = cp.arange(WORDS, dtype=cp.int32)
    assert in_use("cupy") == 4 * WORDS
    assert int((array + earlier)[-1]) == WORDS
    assert cp.empty(0).size == 0

    # Memory that one stream still reads does not go to another, even if the first is dropped.
    result = cp.zeros(1, cp.int32)
    for stream in (cp.cuda.Stream(non_blocking=True), cp.cuda.Stream.ptds):
        with stream:
            sevens = [cp.full(WORDS, 7, cp.int32)]
            slow_copy(cp, sevens[0], result, stream)
        dropper = threading.Thread(target=sevens.clear)
        dropper.start()
        dropper.join()
        assert not stream.done
        del stream
        with cp.cuda.Stream(non_blocking=True):
            overwrite_free_memory(cp)
        cp.cuda.runtime.deviceSynchronize()
        assert int(result[0]) == 7
        result[0] = 0

    with cp.cuda.Stream() as stream:
        stream.begin_capture()
        doubled = (array + 0) * 2
        graph = stream.end_capture()
        overwrite_free_memory(cp)
        graph.launch()
        assert int(doubled[-1]) == 2 * (WORDS - 1)

    pinned = cp.cuda.alloc_pinned_memory(MIB)
    assert in_use("cupy pinned") >= MIB
    np.frombuffer(pinned, np.uint8, MIB)[:] = 3
    assert int(cp.asarray(np.frombuffer(pinned, np.uint8, MIB)).sum()) == 3 * MIB

    with pytest.raises(cp.cuda.memory.OutOfMemoryError, match="limit 2"):
        cp.empty(LIMIT, cp.uint8)
    del array, doubled, graph, result
    nostall.pool.trim()
    assert nostall.pool.stats()["pool"]["reserved_bytes"] <= 4 * 4 * WORDS
    with pytest.raises(nostall.NostallError, match="exists already"):
        nostall.pool.install(limit=2 * LIMIT)


def cupy_third_stream():
    """CuPy's own pool never gives a block to another stream, whichever stream still reads it."""
    nostall.pool.install()
    import cupy as cp

    loader, reader, other = (cp.cuda.Stream(non_blocking=True) for _ in range(3))
    result = cp.zeros(1, cp.int32)
    for _ in range(3):
        with loader:
            sevens = cp.full(WORDS, 7, cp.int32)
        cp.cuda.runtime.deviceSynchronize()
        slow_copy(cp, sevens, result, reader)
        del sevens
        with other:
            overwrite_free_memory(cp)
        other.synchronize()
        assert not reader.done
        cp.cuda.runtime.deviceSynchronize()
        assert int(result[0]) == 7

    # Another stream allocates during a capture, which a fence over all streams would spoil.
    with loader:
        cp.empty(16 * WORDS, cp.int32)
        loader.begin_capture()
        result.fill(8)
        with other:
            cp.empty(16 * WORDS, cp.int32)
        loader.end_capture().launch()
        assert int(result[0]) == 8


def cupy_external_stream():
    nostall.pool.install()
    import cupy as cp

    handle = cp.cuda.runtime.streamCreateWithFlags(cp.cuda.runtime.streamNonBlocking)
    result = cp.zeros(1, cp.int32)
    with cp.cuda.ExternalStream(handle) as stream:
        sevens = cp.full(WORDS, 7, cp.int32)
        slow_copy(cp, sevens, result, stream)
    cp.cuda.runtime.streamDestroy(handle)
    del sevens
    overwrite_free_memory(cp)
    cp.cuda.runtime.deviceSynchronize()
    assert int(result[0]) == 7


def cupy_unpooled_waits():
    nostall.pool.install()
    import cupy as cp

    cp.cuda.set_allocator(None)
    sevens, result = cp.full(WORDS, 7, cp.int32), cp.zeros(1, cp.int32)
    cp.cuda.runtime.deviceSynchronize()
    slow_copy(cp, sevens, result, cp.cuda.Stream(non_blocking=True))
    del sevens
    assert result.get()[0] == 7


def cupy_unpooled():
    nostall.pool.install(async_free=True)
    import cupy as cp

    cp.cuda.set_allocator(None)
    result, stream = cp.zeros(1, cp.int32), cp.cuda.Stream(non_blocking=True)
    slow_copy(cp, result, result, stream)
    sevens = cp.full(WORDS, 7, cp.int32)
    cp.cuda.runtime.deviceSynchronize()
    assert in_use("cupy") > 4 * WORDS
    slow_copy(cp, sevens, result, stream)
    del sevens  # which was safe because cudaFree waits
    overwrite_free_memory(cp)
    assert not stream.done
    stream.synchronize()
    assert int(result[0]) == 7

    slow_copy(cp, result, result, stream)
    for step in range(200):
        cp.empty(64 * MIB + step * 4096, cp.uint8)
    peak_bytes = nostall.pool.stats()["cupy"]["peak_bytes"]
    assert nostall.pool.stats()["pool"]["peak_reserved_bytes"] <= 1.5 * peak_bytes + GIB

    cp.cuda.set_allocator(cp.cuda.malloc_managed)
    assert isinstance(cp.empty(8).data.mem, cp.cuda.ManagedMemory)


def numba_arrays():
    np.row_stack = np.vstack  # Numba's CUDA target looks it up, and NumPy 2.5 has dropped it
    nostall.pool.install("numba", limit=LIMIT)
    from numba import cuda

    @cuda.jit
    def double(values):
        values[cuda.grid(1)] *= 2

    stream = cuda.stream()
    values = cuda.to_device(np.arange(1024), stream=stream)
    assert in_use("numba") == 8 * 1024
    double[4, 256, stream](values)
    assert values.copy_to_host()[-1] == 2046
    with cuda.defer_cleanup():
        cuda.device_array(MIB)
    assert in_use("numba") == 8 * 1024
    with pytest.raises(cuda.cudadrv.driver.CudaAPIError, match="OUT_OF_MEMORY"):
        cuda.device_array(2 * LIMIT, np.uint8)
    del stream
    cuda.close()
    assert in_use("numba") == 0


def numba_too_late():
    from numba import cuda

    cuda.device_array(1)
    with pytest.raises(nostall.NostallError, match="Numba has used the GPU already"):
        nostall.pool.install()


def rmm_buffers():
    nostall.pool.install(limit=LIMIT)
    import cupy as cp
    import rmm
    from rmm.allocators.cupy import rmm_cupy_allocator

    plain = rmm.mr.CudaMemoryResource()
    for swap in (rmm.reinitialize, lambda: rmm.mr.set_current_device_resource(plain)):
        swap()
        buffer = rmm.DeviceBuffer.to_device(b"pooled")
        assert (buffer.tobytes(), in_use("rmm")) == (b"pooled", 6)
        del buffer
    with pytest.raises(MemoryError, match="nostall's pool"):
        rmm.DeviceBuffer(size=2 * LIMIT)

    cp.cuda.set_allocator(rmm_cupy_allocator)
    array = cp.zeros(MIB, cp.uint8)
    assert (in_use("cupy"), in_use("rmm")) == (array.nbytes, 0)
    rmm.reinitialize(managed_memory=True)
    managed = cp.zeros(8)
    assert cp.cuda.runtime.pointerGetAttributes(managed.data.ptr).type == 3
    del managed
    rmm.reinitialize()
    sys.kept_until_exit = rmm.DeviceBuffer(size=MIB)


def nvcomp_buffers():
    nostall.pool.install("nvcomp", limit=LIMIT)
    from nvidia import nvcomp

    plain = np.arange(MIB, dtype=np.int32).view(np.uint8)
    codec = nvcomp.Codec(algorithm="Zstd")
    decoded = codec.decode(codec.encode(nvcomp.as_array(plain).cuda()))
    assert in_use("nvcomp") >= plain.nbytes
    assert bytes(decoded.cpu()) == plain.tobytes()
    with pytest.raises(MemoryError, match="nostall's pool"):
        nvcomp.as_array(np.zeros(2 * LIMIT, np.uint8)).cuda()
    sys.kept_until_exit = decoded


def torch_replaced():
    import torch

    nostall.pool.install(torch="replace", limit=LIMIT)
    result, side = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.Stream()
    sevens = torch.full((WORDS,), 7, dtype=torch.int32, device="cuda")
    result.copy_(sevens[:1] * 0)
    torch.cuda._sleep(1)
    assert in_use("torch") == 4 * WORDS + 4
    side.wait_stream(torch.cuda.current_stream())
    sevens.record_stream(side)  # before the work, as PyTorch allows
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        result.copy_(sevens[:1])
    del sevens
    others = [torch.full((WORDS,), 0, dtype=torch.int32, device="cuda") for _ in range(4)]
    assert not side.query()
    torch.cuda.synchronize()
    assert result.item() == 7

    # In PyTorch's own pool a block stays with its stream, so this needs no record_stream.
    sevens, third = (
        torch.full((8 * WORDS,), 7, dtype=torch.int32, device="cuda"),
        torch.cuda.Stream(),
    )
    result.zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        result.copy_(sevens[:1])
    del sevens
    with torch.cuda.stream(third):
        torch.full((8 * WORDS,), 0, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    assert result.item() == 7

    source, graph = torch.ones(1024, 1024, device="cuda"), torch.cuda.CUDAGraph()
    source @ source
    with torch.cuda.graph(graph):
        product = ((source + 1) @ source).relu()
    others = [torch.full((MIB,), -1.0, device="cuda") for _ in range(64)]
    source.fill_(2)
    graph.replay()
    assert product[0, 0].item() == 3 * 2 * 1024
    assert all(other.max().item() == -1 for other in others)

    with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\. .*limit 2"):
        torch.empty(LIMIT, dtype=torch.uint8, device="cuda")
    before_bytes = nostall.pool.stats()["pool"]["reserved_bytes"]
    del others
    torch.cuda.empty_cache()
    assert nostall.pool.stats()["pool"]["reserved_bytes"] < before_bytes


def torch_shares():
    nostall.pool.install()
    import cupy as cp
    import torch

    size_bytes = torch.cuda.mem_get_info()[0] * 6 // 10
    torch.empty(size_bytes, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_reserved() >= size_bytes
    assert cp.empty(size_bytes, cp.uint8).nbytes == size_bytes
    assert torch.cuda.memory_reserved() == 0
    with pytest.raises(nostall.NostallError, match="PyTorch has used the GPU already"):
        nostall.pool.install(torch="replace")


def ipc_receiver():
    import cupy as cp

    for number, line in enumerate(sys.stdin):
        address = cp.cuda.runtime.ipcOpenMemHandle(bytes.fromhex(line))
        memory = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(address, 40, None), 0)
        assert cp.ndarray(10, cp.int32, memory).tolist() == [number] * 10
        cp.cuda.runtime.ipcCloseMemHandle(address)
    assert number == 3


def under_the_command():
    import cupy as cp
    import rmm

    arrays = [cp.full(10, number, cp.int32) for number in (0, 1)]
    cp.cuda.set_allocator(None)
    arrays += [cp.full(10, number, cp.int32) for number in (2, 3)]
    assert in_use("cupy") == 4 * 40
    cp.cuda.runtime.deviceSynchronize()
    handles = "\n".join(cp.cuda.runtime.ipcGetMemHandle(array.data.ptr).hex() for array in arrays)
    subprocess.run([sys.executable, __file__, "ipc_receiver"], input=handles, text=True, check=True)

    import torch

    rmm.reinitialize()
    size_bytes = torch.cuda.mem_get_info()[0] * 6 // 10
    for allocate in (lambda: rmm.DeviceBuffer(size=size_bytes), lambda: cp.empty(size_bytes, "u1")):
        torch.empty(size_bytes, dtype=torch.uint8, device="cuda")
        allocate()
    with pytest.raises(MemoryError):
        rmm.DeviceBuffer(size=2 * size_bytes)


globals()[sys.argv[1]]()
print("passed")
