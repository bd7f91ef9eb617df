"""nostall.zstd.decode: its inputs, views, lifetimes and failures."""

import ctypes
import gc
import mmap
import pickle
import subprocess
import sys
import warnings
import weakref
from array import array
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cupy
import numcodecs
import numpy as np
import pytest
from nostall import NostallError, library, zstd

PLAIN = [(np.arange(size) // 3 % 97).astype(np.uint8).tobytes() for size in (70_001, 1, 300_000)]
FRAMES = [numcodecs.Zstd(3, checksum=True).encode(data) for data in PLAIN]
SIZES = [len(data) for data in PLAIN]
BAD_CHECKSUM = FRAMES[0][:-1] + bytes([FRAMES[0][-1] ^ 1])
# A frame that does not state its size. Its one compressed block has the literals "abc".
UNSIZED = bytes.fromhex("28b52ffd0000" + "2d0000" + "18616263" + "00")
ON_GPU = zstd.Decoder(route="gpu")


def uploaded(data):
    return cupy.asarray(np.frombuffer(data, np.uint8))


def contents(views, take=cupy.from_dlpack):
    return [take(view).get().tobytes() for view in views]


def new_stream():
    return cupy.cuda.Stream(non_blocking=True)


@pytest.mark.parametrize("take", [cupy.from_dlpack, cupy.asarray])
@pytest.mark.parametrize("route", ["auto", "gpu", "cpu"])
def test_any_mix_of_buffers(route, take):
    kinds = [uploaded, bytes, bytearray, uploaded, lambda data: np.frombuffer(data, np.uint8)]
    inputs = [kind(frame) for frame in FRAMES for kind in kinds]
    decoded = zstd.Decoder(route=route).decode(inputs, stream=new_stream())
    assert contents(decoded, take) == [data for data in PLAIN for _ in kinds]
    assert decoded.check().done()


def test_one_buffer_none_and_odd_frames():
    skippable = bytes.fromhex("502a4d1801000000ff")
    assert contents(zstd.decode(FRAMES[0])) == PLAIN[:1]
    assert list(zstd.decode([]).check()) == []
    odd = [UNSIZED, skippable, FRAMES[1] + skippable + UNSIZED]
    for inputs in (odd, map(uploaded, odd)):
        assert contents(ON_GPU.decode(inputs).check()) == [b"abc", b"", PLAIN[1] + b"abc"]


@pytest.mark.parametrize("place", [bytes, uploaded])
@pytest.mark.parametrize("route", ["gpu", "cpu"])
@pytest.mark.parametrize("kind", ["dictionary", "prefix"])
def test_a_dictionary_or_a_prefix(kind, route, place):
    # The literal x, and then three bytes from six before the next, in a frame that states no size.
    frame = bytes.fromhex("28b52ffd0038" + "450000" + "0878" + "0154010300" + "09")
    given = bytearray(b"vwxyz")
    decoder = zstd.Decoder(route=route, **{kind: given})
    given[:] = b"other"
    assert contents(decoder.decode([place(frame), FRAMES[1]]).check()) == [b"xvwx", PLAIN[1]]
    with pytest.raises(zstd.DecodeError, match="corrupt, or needs a dictionary"):
        zstd.Decoder(route=route).decode(place(frame), sizes=4).check()


def test_only_a_prefix_may_begin_as_a_trained_dictionary_does():
    damaged = bytes.fromhex("37a430ec") + bytes(20)
    assert contents(zstd.Decoder(prefix=damaged).decode(FRAMES[1])) == PLAIN[1:2]
    with pytest.raises(NostallError, match="the dictionary is corrupt"):
        zstd.Decoder(dictionary=damaged).decode(FRAMES[1])
    with pytest.raises(ValueError, match="not both"):
        zstd.Decoder(dictionary=b"", prefix=b"")


def test_one_buffer_may_be_of_any_class():
    def lent(owner):
        return SimpleNamespace(owner=owner, __cuda_array_interface__=owner.__cuda_array_interface__)

    mapped, out = mmap.mmap(-1, len(FRAMES[0])), cupy.empty(SIZES[0], np.uint8)
    mapped.write(FRAMES[0])
    for buffer in (mapped, array("B", FRAMES[0]), lent(uploaded(FRAMES[0]))):
        assert contents(zstd.decode(buffer, out=lent(out)).check()) == PLAIN[:1]


def test_out_is_written_in_place_and_kept_alive_by_the_views():
    out = [cupy.zeros(size + 5, np.uint8) for size in SIZES]
    decoded = zstd.decode(map(uploaded, FRAMES), out=out)
    arrays = [cupy.from_dlpack(view) for view in decoded]
    assert [array.data.ptr for array in arrays] == [each.data.ptr for each in out]
    assert [each.get().tobytes() for each in out] == [data + bytes(5) for data in PLAIN]
    kept = weakref.ref(out[0])
    del out, decoded
    zstd.decode([]).check()
    assert [array.get().tobytes() for array in arrays] == PLAIN
    del arrays
    zstd.decode([]).check()
    assert kept() is None


def test_out_may_be_one_array_of_any_shape_or_a_row_for_each():
    for count, shape in ((1, (100, 750)), (2, (2, 75_000))):
        out = cupy.zeros(shape, np.int32)
        zstd.decode(FRAMES[2:] * count, out=out).check()
        assert out.get().tobytes() == PLAIN[2] * count


@pytest.mark.parametrize("given", ["host", "sizes", "out"])
def test_neither_the_call_nor_dropping_everything_waits(given, stalled):
    def start():
        inputs = [bytearray(frame) if given == "host" else uploaded(frame) for frame in FRAMES]
        options = {"sizes": SIZES} if given == "sizes" else {}
        if given == "out":
            options["out"] = [cupy.empty(size, np.uint8) for size in SIZES]
        return inputs, options

    stream = new_stream()
    ON_GPU.decode(FRAMES).check()
    (inputs, options), (others, other_options) = start(), start()
    with stalled(stream):
        decoder = zstd.Decoder(route="gpu")
        decoder.decode(others, stream=stream, **other_options)
        decoded = decoder.decode(inputs, stream=stream, **options)
        if given == "host":
            inputs[0][:] = bytes(len(inputs[0]))
        del decoder, inputs, options, others, other_options
        gc.collect()
        assert not decoded.done()
        views = list(decoded)
        if given != "out":
            views[0].__dlpack__(stream=stream.ptr)
        del decoded
    assert contents(views) == PLAIN


def test_an_input_is_released_by_a_later_call(stalled):
    stream, frame = new_stream(), uploaded(FRAMES[0])
    kept = weakref.ref(frame)
    ON_GPU.decode(FRAMES).check()
    with stalled(stream):
        zstd.decode([frame], stream=stream, sizes=SIZES[:1])
        del frame
    stream.synchronize()
    assert kept() is not None
    zstd.decode([])
    assert kept() is None


def test_an_input_is_read_after_the_stream_that_makes_it(stalled):
    twice, first = numcodecs.Zstd().encode(FRAMES[2]), new_stream()
    with stalled(first):
        inner = ON_GPU.decode([twice], stream=first)
        outer = ON_GPU.decode(inner, stream=new_stream(), sizes=SIZES[2])
    assert contents(outer.check()) == PLAIN[2:]


def test_a_lent_output_is_not_reused_while_another_stream_reads_it(stalled):
    """The output is larger than all that the pool has idle, so the next would take its place."""
    size_bytes, reader = 96 << 20, new_stream()
    padded = FRAMES[2] + bytes.fromhex("502a4d18") + size_bytes.to_bytes(4, "little")
    twice, zeros = (numcodecs.Zstd().encode(each + bytes(size_bytes)) for each in (padded, b""))
    decoder = zstd.Decoder(route="gpu", scratch_limit_bytes=8 << 20)
    view = decoder.decode([twice]).check()[0]

    class Borrowed:  # which, like a kernel's argument, keeps nothing alive
        __cuda_array_interface__ = view.__cuda_array_interface__

    with stalled(reader, may_wait=True):
        outer = decoder.decode([Borrowed()], stream=reader, sizes=SIZES[2])
        del view
        decoder.decode([zeros], stream=new_stream()).check()
    assert contents(outer.check()) == PLAIN[2:]


def test_queued_decodes_share_their_stream_s_scratch_and_then_give_it_back(stalled):
    def used_bytes():
        usage = (ctypes.c_size_t * 5)()
        library.checked("nostall_private_usage", ctypes.c_int, ctypes.c_void_p)(1, usage)
        return usage[1]

    stream, out, frame = new_stream(), cupy.empty(SIZES[2], np.uint8), uploaded(FRAMES[2])
    gc.collect()
    zstd.decode(frame, out=out).check()
    before, queued = used_bytes(), []
    with stalled(stream):
        for _ in range(3):
            zstd.decode(frame, stream=stream, out=out)
            queued.append(used_bytes() - before)
    assert queued[0] == queued[2] > SIZES[2]
    stream.synchronize()
    zstd.decode(frame, out=out).check()
    assert used_bytes() == before


def test_the_default_stream_is_cupy_s_current_one(stalled):
    ON_GPU.decode(FRAMES).check()
    with new_stream() as stream, stalled(stream):
        assert ON_GPU.decode(FRAMES)[0].__cuda_array_interface__["stream"] == stream.ptr


def test_threads_share_a_decoder():
    def work(_):
        with new_stream():
            return [contents(ON_GPU.decode(FRAMES)) == PLAIN for _ in range(10)]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [[True] * 10] * 4


@pytest.mark.parametrize("place", [bytes, uploaded])
def test_check_names_each_bad_frame_and_the_others_are_decoded(place):
    inputs = [FRAMES[0], place(BAD_CHECKSUM), place(FRAMES[2][:-20]), place(b"text"), FRAMES[1]]
    decoded = ON_GPU.decode(inputs)
    with pytest.raises(zstd.DecodeError, match=r"frame 1 .*checksum.*2 more") as caught:
        decoded.check()
    failures = pickle.loads(pickle.dumps(caught.value)).failures
    assert list(failures) == [1, 2, 3]
    assert "cut short" in failures[2]
    assert "not in the Zstandard format" in failures[3]
    assert contents(decoded[::4]) == PLAIN[:2]
    with warnings.catch_warnings(record=True) as warned:
        del decoded, caught
        gc.collect()
    assert not warned


def test_wrong_sizes_fail():
    with pytest.raises(zstd.DecodeError) as caught:
        zstd.decode(FRAMES, sizes=[SIZES[0] - 1, 2, SIZES[2]]).check()
    assert caught.value.failures == {0: "the output is too small", 1: "it has 1 bytes, not 2"}


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_failure_that_nobody_checked_is_warned_of_at_its_line(has_ended):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("default")
        for _ in range(2):
            decoded = ON_GPU.decode([FRAMES[0], BAD_CHECKSUM])
            while has_ended and not decoded.done():
                pass
            del decoded
        zstd.decode([]).check()
    assert [each.filename for each in warned] == [__file__] * 2
    assert "frame 1 could not be decoded: the checksum" in str(warned[0].message)


def test_a_failure_is_warned_of_at_exit_even_if_warnings_are_errors():
    source = "from nostall import zstd; kept = zstd.decode(b'text'); lent = kept[0].__dlpack__()"
    done = subprocess.run([sys.executable, "-Werror", "-c", source], capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stderr.count("\n") == 1
    assert "nobody checked this decode, and frame 0" in done.stderr


def test_bad_arguments_are_refused():
    room = cupy.empty(sum(SIZES), np.uint8)
    for inputs, options, complaint in [
        (["text"], {}, r"`buffers\[0\]` is of type str"),
        ([np.zeros(8, np.uint8)[::2]], {}, "not contiguous"),
        ([room[::2]], {}, "not contiguous"),
        (FRAMES, {"sizes": [1]}, "1 sizes for 3"),
        (FRAMES, {"sizes": -1}, "negative"),
        (FRAMES, {"sizes": 1 << 62}, "more than any GPU has"),
        (FRAMES, {"sizes": 1 << 45}, "memory"),
        (FRAMES, {"out": [room]}, "1 buffers for 3"),
        (FRAMES[:1], {"out": [bytearray(9)]}, "not writable memory on a GPU"),
        (FRAMES[:1], {"out": [room[:9]], "sizes": 10}, "has 9 bytes, not 10"),
        (FRAMES[:2], {"out": [room[:9], room[8:]]}, "overlap"),
        ([room[:9]], {"out": [room[8:]]}, "overlap"),
        (FRAMES, {"stream": "default"}, "not a CUDA stream"),
    ]:
        with pytest.raises((TypeError, ValueError, NostallError), match=complaint):
            zstd.decode(inputs, **options)
    assert contents(zstd.decode(FRAMES)) == PLAIN


@pytest.mark.parametrize("place", [bytes, uploaded])
def test_the_data_comes_before_the_verdict(stalled, place):
    plain = PLAIN[2] * 10
    frame = numcodecs.Zstd(1, checksum=True).encode(plain)
    inputs = [place(frame), place(frame[:-1] + bytes([frame[-1] ^ 1]))]
    stream, later = new_stream(), new_stream()
    options = {"stream": stream, "verdict_stream": later, "sizes": len(plain)}
    assert contents(ON_GPU.decode(inputs[:1] * 2, **options).check()) == [plain] * 2
    with stalled(later, may_wait=getattr(cupy, "IS_STAND_IN", False)):
        decoded = ON_GPU.decode(inputs, **options)
        with stream:
            assert contents(decoded[:1]) == [plain]
        assert not decoded.done()
    with pytest.raises(zstd.DecodeError) as raised:
        decoded.check()
    assert raised.value.failures == {1: "the checksum does not match"}


@pytest.mark.usefixtures("real_gpu")
def test_pytorch():
    torch = pytest.importorskip("torch")
    tensors = [torch.frombuffer(bytearray(frame), dtype=torch.uint8) for frame in FRAMES]
    inputs = [tensors[0], tensors[1].cuda(), tensors[2].pin_memory()]
    stream = torch.cuda.Stream()
    for take in (torch.from_dlpack, lambda view: torch.as_tensor(view, device="cuda")):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
        decoded = ON_GPU.decode(inputs, stream=stream, sizes=SIZES)
        taken = [take(view) for view in decoded]
        assert taken[0].data_ptr() == decoded[0].__cuda_array_interface__["data"][0]
        del decoded
        assert [tensor.cpu().numpy().tobytes() for tensor in taken] == PLAIN
    out = torch.empty(SIZES[2] // 4, dtype=torch.float32, device="cuda")
    with torch.cuda.stream(stream):
        ON_GPU.decode(tensors[2], out=out)
        assert out.cpu().numpy().tobytes() == PLAIN[2]


@pytest.mark.usefixtures("real_gpu")
def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    decoded = ON_GPU.decode(FRAMES, stream=new_stream())
    arrays = [jax.numpy.from_dlpack(view) for view in decoded]
    assert arrays[2].unsafe_buffer_pointer() == decoded[2].__cuda_array_interface__["data"][0]
    del decoded
    assert [np.asarray(array).tobytes() for array in arrays] == PLAIN
