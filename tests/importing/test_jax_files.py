"""nsys-jax's archives and JAX's XPlanes, and the costs that are exported from them for XLA."""

import collections
import json
import lzma
import shutil
import subprocess
import sys

import pytest

GEMM_OPERATIONS = 2 * 1024 * 512 * 256
PART_BYTES = 1024 * 256 * 2


@pytest.fixture
def archive(xla, tmp_path):
    """archive(members) gives the path of their zip."""
    return lambda members, name="job.zip": xla.save(tmp_path / name, members)


@pytest.fixture(params=["older", "newer", "in a graph", "unzipped", "xplane", "xplane of a graph"])
def one_process(request, xla, archive, tmp_path):
    form = request.param
    if "xplane" in form:
        (tmp_path / "trace").write_bytes(xla.xplane(in_graph="graph" in form))
        return tmp_path / "trace"
    path = archive(xla.members(is_newer=form == "newer", in_graph=form == "in a graph"))
    if form == "unzipped":
        shutil.unpack_archive(path, path := tmp_path / "folder")
    return path


def thunks_of(found):
    [module] = found["xla_modules"]
    return {thunk["name"]: thunk for thunk in module["thunks"]}


def test_each_thunk_has_its_instruction_and_line(report, one_process):
    found = report(one_process)
    thunks = thunks_of(found)
    assert {
        name: (each["opcode"], each["line"], each["count"]) for name, each in thunks.items()
    } == {
        "custom-call.1": ("custom-call", 2, 5),
        "loop_fusion.1": ("fusion", 3, 5),
        "all-gather-start": ("all-gather-start", 4, 5),
        "reduce-scatter.1": ("reduce-scatter", None, 5),
    }
    fusion = thunks["loop_fusion.1"]
    assert (fusion["contents"], fusion["shape"]) == ("exponential convert", "f32[1024,256]")
    assert (found["xla_modules"][0]["count"], found["steps"]["count"]) == (5, 5)
    assert found["lines"][0]["line"] == 2
    time = found["gpu_time"]
    assert (time["phases"]["forward_ns"], time["phases"]["backward_ns"]) == (2_010_000, 500_000)
    assert [each["path"] for each in time["modules"]] == ["Net", "Net.Block_*", "Net.Block_*.dense"]
    product = time["operators"][0]
    assert (product["name"], product["inputs"]) == ("dot_general", "bf16[1024,512] bf16[512,256]")
    assert product["flops"] == pytest.approx(GEMM_OPERATIONS / 402e-6, rel=1e-3)


def test_the_costs_leave_out_the_first_runs(nostall, xla, one_process, tmp_path):
    assert (
        nostall("export", "--format", "pgle", "-o", tmp_path / "costs", one_process).returncode == 0
    )
    [file] = (tmp_path / "costs").iterdir()
    assert file.name == f"{xla.FINGERPRINT}.pbtxt"
    assert file.read_text().splitlines()[1:] == [
        'costs { name: "custom-call.1" cost_us: 402.000 }',
        'costs { name: "all-gather-start" cost_us: 104.000 }',
        'costs { name: "loop_fusion.1" cost_us: 100.000 }',
        'costs { name: "reduce-scatter.1" cost_us: 50.000 }',
    ]


def test_costs_replace_only_costs(nostall, xla, archive, traces, tmp_path):
    export = ["export", "--format", "pgle", "-o", tmp_path, archive(xla.members())]
    own = tmp_path / f"{xla.FINGERPRINT}.pbtxt"
    own.write_text("by hand")
    assert (nostall(*export).returncode, own.read_text()) == (1, "by hand")
    assert nostall(*export, "--force").returncode == nostall(*export).returncode == 0
    other = traces.item_loop().save(tmp_path / "trace.json")
    assert "no XLA module in it" in nostall(*export[:-1], other).stderr


@pytest.mark.parametrize("form", ["listed", "in a list", "iota", "bare iota", "mesh"])
def test_collectives_have_sizes_and_bandwidths(report, xla, archive, form):
    part = xla.message
    mesh = part(f1=part(f1=[part(f1="a", f2=2), part(f1="b", f2=4)]), f2=part(f1=1))
    groups = {
        "listed": None,
        "in a list": {"f87": part(f1=part(f1=b"\0\1\2\3"))},
        "iota": {"f87": part(f2=part(f1=2, f2=4))},
        "bare iota": {"f92": part(f1=2, f2=4)},
        "mesh": {"f93": mesh},
    }
    found = report(archive(xla.members(groups=groups[form])))
    gather, scatter = (thunks_of(found)[name] for name in ("all-gather-start", "reduce-scatter.1"))
    assert gather["collective"] == {
        "name": "all_gather",
        "group_size": 4,
        "message_bytes": PART_BYTES,
        "algorithm_bytes_per_second": pytest.approx(4 * PART_BYTES / 102e-6, rel=1e-3),
        "bus_bytes_per_second": pytest.approx(3 * PART_BYTES / 102e-6, rel=1e-3),
    }
    assert (gather["comm_hidden_ns"], gather["comm_exposed_ns"]) == (250_000, 460_000)
    assert scatter["collective"]["message_bytes"] == PART_BYTES / 4
    assert found["devices"][0]["comm_bytes"] == 5 * 5 * PART_BYTES


def test_compiling_is_kept_apart(report, xla, archive):
    found = report(archive(xla.members()))
    [module] = found["xla_modules"]
    assert (module["compile_ns"], found["xla_trials_ns"]) == (900_000, 30_000)
    assert module["passes"] == [{"name": "tuner", "compile_ns": 700_000}]
    assert {each["count"] for each in found["kernels"]} == {5}


def test_a_combined_archive_is_its_processes(report, xla, archive):
    parts = {"a": xla.members(0), "b": xla.members(1, program_id=9)}
    apart = report(*(archive(members, f"{stem}.zip") for stem, members in parts.items()))
    together = report(archive(xla.combined(**parts)))
    assert [(each["rank"], each["device"]) for each in together["devices"]] == [(0, 0), (1, 1)]
    assert [each["count"] for each in together["xla_modules"]] == [10]
    for part in "devices", "xla_modules", "collectives":
        assert together[part] == apart[part]


def test_a_saved_archive_has_its_lines_and_not_its_environment(
    nostall, report, rows, xla, archive, tmp_path
):
    saved = tmp_path / "saved.nostall"
    members = xla.members()
    del members["thread-metadata.parquet"]
    nostall("combine", "-o", saved, archive(members))
    assert report(saved)["lines"][0]["text"] == "y = x @ w"
    kernels = rows(
        saved, "kernels", "hlo_module", "program_id", "hlo_op", "opcode", "shape", "line"
    )
    assert ("jit_step", 7, "loop_fusion.1", "fusion", "f32[1024,256]", 3) in kernels
    script = [sys.executable, nostall.path.parents[1] / "lib/nostall/python/nostall/archives.py"]
    unpacked = subprocess.check_output([*script, archive(xla.members())])
    assert b"XlaLauncher" in unpacked
    assert xla.SECRET.encode() not in unpacked


def test_what_can_be_read_is_read(report, xla, archive):
    members = xla.members()
    [hlo] = (name for name in members if name.startswith("dump/"))
    members[hlo] = lzma.compress(lzma.decompress(members[hlo])[:-40])
    members["report_nvtx_pushpop_trace.csv.xz"] = b"no xz"
    members["sources/job/train.py"] = b"\n" * (17 << 20)
    del members["device-metadata.parquet"]
    found = report(archive(members))
    notes = " ".join(found["notes"])
    for words in (
        f"{hlo} is left out",
        "csv.xz is left out",
        "more than 16 MiB",
        "the GPUs have no names",
    ):
        assert words in notes
    assert thunks_of(found)["all-gather-start"]["comm_ns"] == 710_000


def test_an_archive_of_no_use_says_why(refusal, xla, archive):
    whole = xla.members()
    assert "cut short" in refusal(archive(whole).read_bytes()[:-100])
    for trace, words in [
        (b"PAR1", "trace.parquet is of no use"),
        (xla.parquet(Name=["a"], TID=[1]), "no column RangeId"),
        (None, "lacks nvtx_gpu_proj_trace/trace.parquet"),
    ]:
        members = {
            name: content for name, content in (whole | {xla.TRACE: trace}).items() if content
        }
        assert words in refusal(archive(members).read_bytes())


def test_without_pyarrow_one_line_names_the_extra(refusal, xla, archive, tmp_path):
    (tmp_path / "pyarrow.py").write_text("raise ImportError")
    content = archive(xla.members()).read_bytes()
    assert "nostall[parquet]" in refusal(content, env={"PYTHONPATH": str(tmp_path)})
    assert "NOSTALL_PYTHON" in refusal(content, env={"NOSTALL_PYTHON": "/nowhere"})


def test_a_crash_in_the_shutdown_of_python_costs_nothing(nostall, xla, archive, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import atexit, os; atexit.register(os.abort)")
    arguments = "--format=parquet", "-o", tmp_path / "out", archive(xla.members())
    done = nostall("export", *arguments, env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0, done.stderr


def test_an_xplane_has_its_process_gpu_and_copies(report, rows, xla, tmp_path):
    (path := tmp_path / "trace").write_bytes(xla.xplane(has_hlo=False))
    found = report(path)
    [device] = found["devices"]
    assert (device["process"], device["host"], device["device"], device["kernels"]) == (
        41,
        "node",
        2,
        20,
    )
    assert rows(path, "copies", "size_bytes", "from_memory", "to_memory") == [
        (4096, "pinned", "device")
    ]
    assert thunks_of(found)["custom-call.1"]["gpu_ns"] == 2_010_000
    assert "have no HLO" in found["notes"][0]


def test_a_run_in_an_xplane_holds_all_its_calls(rows, xla, tmp_path):
    (path := tmp_path / "trace").write_bytes(xla.xplane())
    assert ["XlaModule:" in name for [name] in rows(path, "kernels", "range")] == [True] * 20


def test_a_cut_xplane(report, refusal, xla, tmp_path):
    (path := tmp_path / "trace").write_bytes(xla.xplane()[:-200])
    found = report(path)
    assert (found["complete"], found["devices"][0]["kernels"]) == (False, 20)
    assert "cut short" in refusal(xla.xplane()[:1500])


def test_a_log_folder_gives_its_latest_run(report, xla, tmp_path):
    for date, runs in ("2026_01_02_03_04_05", 2), ("2026_01_02_10_00_00", 4):
        (folder := tmp_path / "log" / "plugins" / "profile" / date).mkdir(parents=True)
        (folder / "node.xplane.pb").write_bytes(xla.xplane(runs=runs))
        (folder / "node.trace.json.gz").write_bytes(b"")
    found = report(tmp_path / "log")
    assert found["devices"][0]["kernels"] == 4 * 4
    assert "2026_01_02_03_04_05" in found["notes"][0]


@pytest.mark.parametrize(
    "name", ["pax_fsdp4_4proc_proc0.zip", "pax_fsdp4_4proc_proc1.zip", "te_fused_attn.xplane.pb"]
)
def test_real_files_give_the_figures_of_a_separate_reader(report, real, name):
    [want] = json.loads((real / "more" / "expected.json").read_text())[name]
    also, found = want.pop("also"), report(real / "more" / name)
    assert {field: found["devices"][0][field] for field in want} == want
    modules = found["xla_modules"]
    fields = "name", "program_id", "count", "gpu_ns"
    assert [{field: each[field] for field in fields} for each in modules] == also["xla_modules"]
    assert found["xla_trials_ns"] == also.get("autotuner_busy_ns", 0)
    if "thunks" in also:
        assert (
            f"{also['thunks']:,} thunks stand for the {also['gpu_operations']:,}"
            in found["notes"][0]
        )
    thunks = [thunk | {"module": each["name"]} for each in modules for thunk in each["thunks"]]
    sizes = collections.defaultdict(collections.Counter)
    for thunk in thunks:
        if part := thunk["collective"]:
            sizes[part["name"]][str(part["message_bytes"])] += thunk["count"]
    got = {
        each["name"]: each | {"message_bytes": sizes[each["name"]]} for each in found["collectives"]
    }
    for row in also["collectives"]:
        assert {field: got[row["name"]][field] for field in row} == row
    for row, thunk in zip(
        also["costliest"], sorted(thunks, key=lambda t: -t["kernel_ns"]), strict=False
    ):
        users = {
            "user_file": thunk["file"],
            "user_line": thunk["line"],
            "gpu_ns": thunk["kernel_ns"],
        }
        seen = thunk | users | (thunk["library"] or {}) | {"module": thunk["module"]}
        assert {field: seen[field] for field in row} == row


def test_archives_together_still_have_no_waits_of_the_host(report, real):
    assert report(*sorted((real / "more").glob("pax_fsdp4_4proc_proc*.zip")))["waits"] == []
