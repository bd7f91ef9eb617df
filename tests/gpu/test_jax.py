"""JAX on a real GPU: each kernel's instruction, layer and line, compiling, and XLA's own files.

With NOSTALL_KEEP set to a folder, the profiles are copied there, to be kept in tests/profiles.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
KEPT = Path(__file__).parents[1] / "profiles"


def test_xla_schedules_by_the_exported_costs(nostall, need_gpu, tmp_path):
    need_gpu("jax")
    # Tuning could choose other kernels in the second run, which would change the fingerprint.
    flags = "--xla_gpu_enable_latency_hiding_scheduler=true --xla_gpu_autotune_level=0"
    program = [sys.executable, PROGRAMS / "jax_modules.py"]
    profile, costs = tmp_path / "run.nostall", tmp_path / "costs"
    assert nostall("run", "-o", profile, "--", *program, env={"XLA_FLAGS": flags}).returncode == 0
    assert nostall("export", "--format", "pgle", "-o", costs, profile).returncode == 0
    flags += f" --xla_gpu_pgle_profile_file_or_directory_path={costs}"
    flags += " --xla_gpu_pgle_accuracy_checker=PGLE_STRICTNESS_LEVEL_ERROR"
    logging = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "gpu_hlo_schedule=1"}
    done = subprocess.run(
        program, env=os.environ | logging | {"XLA_FLAGS": flags}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    loaded = [line for line in done.stderr.splitlines() if "Using PGLE profile from" in line]
    assert {file.name for file in costs.iterdir()} == {line.rpartition("/")[2] for line in loaded}


@pytest.fixture(params=["kept", "live"])
def layers(request, record_on_gpu, monkeypatch):
    """layers(model) gives the profile of jax_layers.py."""

    def find(model):
        if request.param == "kept":
            return KEPT / f"jax_layers_{model}.nostall"
        monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return record_on_gpu(f"jax_layers.py {model}", "jax", "flax", "optax")[0]

    return find


def line_of(program, words):
    [number] = (
        n
        for n, text in enumerate((PROGRAMS / program).read_text().splitlines(), 1)
        if words in text
    )
    return number


def runs_of_thunks(found, name):
    """How often each ran in one run of the module, and in how many pieces."""
    [module] = (each for each in found["xla_modules"] if each["name"] == name)
    return {
        t["name"]: (t["count"] / module["count"], t["kernels"] / module["count"])
        for t in module["thunks"]
    }


def test_a_transformer_has_its_time_by_layer_and_line(report, layers):
    found = report(layers("transformer"))
    assert runs_of_thunks(found, "jit_train") == runs_of_thunks(found, "jit_train_plainly")
    assert found["steps"]["count"] in range(28, 31)
    time = found["gpu_time"]
    shares = {each["path"]: each["gpu_ns"] / time["gpu_ns"] for each in time["modules"]}
    assert shares["Transformer"] > 0.9
    assert min(shares[f"Transformer.Block_*.{part}"] for part in ("attention", "up", "down")) > 0.1
    assert (
        time["phases"]["backward_ns"]
        > time["phases"]["forward_ns"]
        > time["phases"]["optimiser_ns"]
        > 0
    )
    lines = sorted(found["lines"], key=lambda each: -each["gpu_ns"])[:3]
    assert {each["line"] for each in lines} == {
        line_of("jax_layers.py", words) for words in ("x + attend", '"up"', '"down"')
    }
    assert all(each["peak_share"] < 1 for each in time["operators"] if each["flops"])
    first = found["findings"][0]
    assert (first["cause"], first["sites"][0]["line"]) == ("written_attention", lines[0]["line"])
    assert found["xla_trials_ns"] > 0
    modules = [each["range"] for each in found["ranges"] if each["range"].startswith("XlaModule")]
    assert all("program_id" in name for name in modules), "a trial has none"
    assert sum(each["gpu_ns"] for each in found["kernels"]) < found["devices"][0]["kernel_ns"] / 2


def test_an_equinox_model_has_its_layers_and_its_own_advice(report, profile_of):
    found = report(profile_of("equinox_layers.py", "trained", "equinox", "optax"))
    time = found["gpu_time"]
    shares = {each["path"]: each["gpu_ns"] / time["gpu_ns"] for each in time["modules"]}
    assert shares["MLP"] > shares["MultiheadAttention"] > shares["LayerNorm"]
    assert time["phases"]["optimiser_ns"] > time["phases"]["other_ns"]
    most = max(found["lines"], key=lambda each: each["gpu_ns"])
    assert most["line"] == line_of("equinox_layers.py", "vmap(self.mlp)")
    [donation] = (each for each in found["findings"] if each["cause"] == "undonated_arguments")
    assert "eqx.filter_jit(donate=" in donation["advice"]
    assert {Path(site["file"]).name for site in donation["sites"]} == {"equinox_layers.py"}


def test_loops_and_libraries_in_a_graph_have_their_instructions(report, layers):
    found = report(layers("loops"))
    in_graphs, plain = (runs_of_thunks(found, name) for name in ("jit_train", "jit_train_plainly"))
    # CUPTI does not report what a graph's branch runs.
    both = {name for name in in_graphs if not name.startswith("command_buffer")}
    assert len(both) > 0.8 * len(plain)
    assert {name: in_graphs[name] for name in both} == {name: plain[name] for name in both}


def test_each_recompile_has_its_reason(report, profile_of):
    found = report(profile_of("jax_recompiles.py", "compiled", "jax"))
    reasons = {
        each["name"]: each["recompiled"] for each in found["xla_modules"] if each["recompiled"]
    }
    assert reasons["jit_score"].startswith("batch['tokens'] went from f32[8,1")
    assert "static argument or a captured value changed" in reasons["jit_scale"]
    assert "jitted anew" in reasons["jit_shift"]
    assert "`jit_score` was compiled again 11 times" in found["findings"][0]["detail"]
    assert all(each["passes"] for each in found["xla_modules"])


@pytest.mark.parametrize("is_live", [False, True], ids=["kept", "live"])
def test_a_block_knows_what_was_compiled_before_it(
    report, need_gpu, with_the_package, tmp_path, is_live
):
    profile = (tmp_path if is_live else KEPT) / "jax_block.nostall"
    if is_live:
        need_gpu("jax")
        subprocess.run(
            [sys.executable, PROGRAMS / "jax_block.py", profile], env=with_the_package, check=True
        )
    most = max(report(profile)["lines"], key=lambda each: each["gpu_ns"])
    assert most["line"] == line_of("jax_block.py", "@ weight")
