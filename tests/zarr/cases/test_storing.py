"""Writes from the GPU: their routes, levels, empty chunks, failures and other readers."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cupy
import nostall.zarr
import nostall.zstd
import numcodecs
import numpy as np
import pytest
import zarr
from nostall.zarr import ChunkError, enable, write_counters
from nostall.zarr.encoding import encoding_of
from nostall.zarr.layout import BLOSC as BLOSC_FORM
from zarr import codecs

VALUES = (np.arange(96 * 80, dtype=np.float32) % 1013 + 1).reshape(96, 80)
CHUNKS, SHARDS = (32, 20), (64, 40)
BLOSC = codecs.BloscCodec(cname="zstd")


def created(store, values=VALUES, **options):
    assert enable(memory_limit_bytes=options.pop("limit_bytes", None))
    options = {"chunks": CHUNKS} | options
    return zarr.create_array(store, shape=values.shape, dtype=values.dtype, **options)


def read_plainly(store):
    nostall.zarr.disable()
    return zarr.open_array(store)[...]


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


LEFT_TO_THE_HOST = {
    "a level far above ours": {"compressors": codecs.ZstdCodec(level=10)},
    "such a level of Blosc": {"compressors": codecs.BloscCodec(cname="zstd", clevel=6)},
    "another compressor": {"compressors": codecs.BloscCodec(cname="lz4"), "shards": SHARDS},
    "no compressor": {"compressors": None, "zarr_format": 2},
}


@pytest.mark.parametrize("options", LEFT_TO_THE_HOST.values(), ids=LEFT_TO_THE_HOST)
def test_what_the_host_encodes_is_what_plain_zarr_python_writes(options, tmp_path):
    def write(array, convert):
        array[...] = convert(VALUES)
        array[5:70, 3] = convert(-VALUES[5:70, 3])
        array[64:, :40] = 0
        array[1] = VALUES[2]

    options = {"shape": VALUES.shape, "dtype": "f4", "chunks": CHUNKS} | options
    write(zarr.create_array(tmp_path / "plain", **options), np.asarray)
    assert enable()
    write(zarr.create_array(tmp_path / "ours", **options), cupy.asarray)
    assert files_in(tmp_path / "ours") == files_in(tmp_path / "plain")
    assert write_counters()["host"]
    assert not write_counters()["gpu"]


def test_lists_and_broadcasts_are_left_to_the_host(tmp_path):
    array, expected = created(tmp_path), np.zeros_like(VALUES)
    array.oindex[[3, 90, 3], :] = cupy.asarray(VALUES[:3])
    expected[[3, 90, 3], :] = VALUES[:3]
    array[40:50, :] = cupy.asarray(VALUES[:1])
    expected[40:50, :] = VALUES[:1]
    array.vindex[[70, 71], [5, 0]] = cupy.asarray(VALUES[0, :2])
    expected[[70, 71], [5, 0]] = VALUES[0, :2]
    array[60:62] = cupy.asarray(np.float32(7))
    expected[60:62] = 7
    assert not write_counters()["gpu"]
    np.testing.assert_array_equal(read_plainly(tmp_path), expected)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_value_is_cast_for_an_array_of_the_other_byte_order(zarr_format, tmp_path):
    array = created(tmp_path, VALUES.astype(">f4"), zarr_format=zarr_format)
    array[...] = cupy.asarray(VALUES.astype("f8"))
    assert write_counters() == {"gpu": 12, "host": 0}
    np.testing.assert_array_equal(read_plainly(tmp_path), VALUES)


def test_a_shard_keeps_what_another_handle_has_appended(tmp_path):
    array = created(tmp_path, np.zeros(3), chunks=(2,), shards=(8,))
    zarr.open_array(tmp_path).append(np.full(4, 7.0))
    array[:] = cupy.asarray(np.ones(3))
    assert read_plainly(tmp_path).tolist() == [1, 1, 1, 7, 7, 7, 7]


def test_no_block_is_larger_than_blosc_reads():
    settings = {"cname": "zstd", "blocksize": 1 << 30}
    layout = SimpleNamespace(
        form=BLOSC_FORM, settings=settings, chunk_bytes=1 << 30, dtype=VALUES.dtype
    )
    assert encoding_of(layout)[1].block_bytes == 715_827_540


def test_a_value_of_another_shape_is_refused_as_without_nostall(tmp_path):
    with pytest.raises(ValueError, match="broadcast"):
        created(tmp_path)[:32, :20] = cupy.asarray(VALUES[:30, :20])
    assert list(files_in(tmp_path)) == ["zarr.json"]


@pytest.mark.parametrize(
    ("compressor", "level"),
    [
        (codecs.ZstdCodec(level=-5), "default"),
        (codecs.ZstdCodec(level=2, checksum=True), "default"),
        (codecs.ZstdCodec(level=0), "default"),
        (codecs.ZstdCodec(level=4), "strong"),
        (codecs.ZstdCodec(level=9), "strong"),
        (codecs.BloscCodec(cname="zstd", clevel=1, shuffle="noshuffle"), "default"),
        (codecs.BloscCodec(cname="zstd", clevel=5, shuffle="noshuffle"), "strong"),
    ],
)
def test_the_level_and_the_checksum_are_honoured(compressor, level, tmp_path):
    def searches():
        return getattr(cupy, "IS_STAND_IN", False) and cupy.cuda.driver.host_driver_searches()

    created(tmp_path, chunks=VALUES.shape, compressors=compressor)[...] = cupy.asarray(VALUES)
    used = searches()
    encoder = nostall.zstd.Encoder(level=level, checksums=getattr(compressor, "checksum", False))
    frame = cupy.from_dlpack(encoder.encode(VALUES.ravel())[0]).get().tobytes()
    assert (tmp_path / "c/0/0").read_bytes().endswith(frame)
    assert searches() == used


@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize(
    ("fill", "same", "other"),
    [(0.0, 0.0, -0.0), (np.nan, -np.nan, np.inf), (1.5, 1.5, np.nan)],
    ids=["zero", "nan", "number"],
)
def test_only_chunks_that_are_all_fill_value_are_left_out(fill, same, other, keeps, tmp_path):
    values = np.full((3, 20_000), same, np.float32)
    values[1, 0] = values[2, -1] = other
    options = {"fill_value": fill, "config": {"write_empty_chunks": keeps}}
    array = created(tmp_path, values, chunks=(1, 20_000), **options)
    array[...] = cupy.asarray(np.full_like(values, 9))
    array[...] = cupy.asarray(values)
    assert set(files_in(tmp_path / "c")) == {"1/0", "2/0"} | ({"0/0"} if keeps else set())
    assert read_plainly(tmp_path)[1:].tobytes() == values[1:].tobytes()


@pytest.mark.parametrize("compressor", [codecs.ZstdCodec(), BLOSC], ids=["zstd", "blosc"])
def test_a_shard_may_span_batches(compressor, tmp_path):
    values = (np.arange(3 << 20, dtype=np.int32) // 3).reshape(-1, 1024)
    options = {"chunks": (200, 1000), "shards": (2000, 2000), "limit_bytes": 64 << 20}
    array = created(tmp_path, values, compressors=compressor, **options)
    array[...] = cupy.asarray(values)
    values[150:2900:2, 7:] = -1
    array[150:2900:2, 7:] = cupy.asarray(values)[150:2900:2, 7:]
    assert write_counters() == {"gpu": 4, "host": 0}
    np.testing.assert_array_equal(read_plainly(tmp_path), values)


@pytest.mark.parametrize("shards", [None, SHARDS])
def test_a_failed_write_leaves_each_key_old_or_new(shards, tmp_path):
    class Failing(zarr.storage.LocalStore):
        async def set(self, key, value):
            if key == "c/1/0":
                raise OSError("the disk is full")
            await super().set(key, value)

    created(tmp_path, shards=shards)[...] = cupy.asarray(VALUES)
    with pytest.raises(OSError, match="the disk is full"):
        zarr.open_array(Failing(tmp_path))[...] = cupy.asarray(-VALUES)
    signs, (rows, columns) = read_plainly(tmp_path) / VALUES, shards or CHUNKS
    for row, column in np.ndindex(-(-96 // rows), 80 // columns):
        part = signs[row * rows :, column * columns :][:rows, :columns]
        assert set(part.ravel()) in ([{1}] if (row, column) == (1, 0) else [{1}, {-1}])
    assert not [name for name in files_in(tmp_path) if "partial" in name]


@pytest.mark.parametrize("key", [np.s_[:32, :20], np.s_[:5, :5]], ids=["whole", "partial"])
def test_a_damaged_shard_is_not_written_over_in_part(key, tmp_path):
    array = created(tmp_path, shards=SHARDS)
    array[...] = cupy.asarray(VALUES)
    damaged = (tmp_path / "c/0/0").read_bytes()[:-1]
    (tmp_path / "c/0/0").write_bytes(damaged)
    with pytest.raises(ChunkError, match=r"'c/0/0' is damaged: the checksum"):
        array[key] = cupy.asarray(VALUES[key])
    assert (tmp_path / "c/0/0").read_bytes() == damaged
    array[:64, :40] = cupy.asarray(VALUES[:64, :40])
    np.testing.assert_array_equal(read_plainly(tmp_path), VALUES)


def test_a_store_that_is_read_only_is_refused(tmp_path):
    created(tmp_path)
    with pytest.raises(ValueError, match=r"read.only"):
        zarr.open_array(tmp_path, mode="r")[...] = cupy.asarray(VALUES)
    assert list(files_in(tmp_path)) == ["zarr.json"]


def test_the_value_is_read_only_once_its_stream_has_made_it(tmp_path, stalled):
    array, stream = created(tmp_path), cupy.cuda.Stream(non_blocking=True)
    value, decoder = cupy.zeros(VALUES.shape, VALUES.dtype), nostall.zstd.Decoder(route="gpu")
    decoder.decode(frame := numcodecs.Zstd().encode(VALUES)).check()
    with stalled(stream, may_wait=True):
        making = decoder.decode(frame, stream=stream, out=value)
        array[...] = value
    making.check()
    np.testing.assert_array_equal(read_plainly(tmp_path), VALUES)


def test_threads_write_their_own_chunks_at_once(tmp_path):
    array, value = created(tmp_path, chunks=(3, 50), compressors=BLOSC), cupy.asarray(VALUES)
    rows = [np.s_[start : start + 3] for start in range(0, 96, 3)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(array.__setitem__, rows, [value[key] for key in rows]))
    assert write_counters() == {"gpu": 64, "host": 0}
    np.testing.assert_array_equal(read_plainly(tmp_path), VALUES)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compressors": BLOSC, "shards": SHARDS},
        {"shards": {"shape": SHARDS, "index_location": "start"}},
        {"zarr_format": 2, "compressors": numcodecs.Blosc("zstd", 3, 2), "order": "F"},
        {"zarr_format": 2, "compressors": numcodecs.Zstd(1)},
    ],
)
def test_tensorstore_reads_it(options, tmp_path):
    tensorstore = pytest.importorskip("tensorstore")
    values = VALUES.copy()
    values[:32] = np.random.default_rng(0).integers(1 << 30, size=(32, 80), dtype="u4").view("f4")
    created(tmp_path, **options)[1:] = cupy.asarray(values[1:])
    assert not write_counters()["host"]
    driver = "zarr" if "zarr_format" in options else "zarr3"
    opened = tensorstore.open({"driver": driver, "kvstore": f"file://{tmp_path}"}).result()
    values[0] = 0
    np.testing.assert_array_equal(opened.read().result(), values)
