"""Memory by role, layer and tensor, on the stand-in, where every size can be worked out by hand."""

import pytest

MIB = 1 << 20

# Each layer saves its input, and leaves a gradient. The fake GPU has 80 GiB.
MODEL = """
    import torch.cuda
    from torch import Tensor

    class Layer(nn.Module):
        def __init__(self):
            self.weight = empty(512, 1024)

        def forward(self, x):
            made, saved = [], [x]

            def backward():
                self.gradient = empty(512, 1024)
                run("aten::mm", saved.pop(), self.gradient, kernel=("gemm", 5))

            def inside():
                made.append(empty(*x.shape))  # made
                torch.launch("gemm", 5)

            node = ("MmBackward0", backward) if is_training else None
            run("aten::linear", x, self.weight, inside=inside, backward=node)
            return made.pop()

    class Net(nn.Module):
        def __init__(self):
            self.layers = nn.ModuleList([Layer() for _ in range(8)])

        def forward(self, x):
            for layer in self.layers:
                x = layer(x)
            return x

    def step(batch):
        model(empty(batch, 256, 1024)).backward()
        for layer in model.layers:
            del layer.gradient

    model, is_training = Net(), True
"""


def in_mib(contents, *roles):
    return [contents[f"{role}_bytes"] / MIB for role in roles]


def test_roles_layers_and_shapes(record):
    made = record(f"""{MODEL}
    for _ in range(3):
        step(4)
    """)
    contents = made.report["contents"]
    peak = contents["at_peak"]
    assert in_mib(peak, "weights", "gradients", "unknown") == [16, 2, 0]
    assert sum(in_mib(peak, "activations", "inputs")) == 9 * 4
    [layer] = peak["layers"]
    assert (layer["path"], *in_mib(layer, "weights", "gradients")) == ("Net.layers.*", 16, 2)
    largest = max(peak["largest"], key=lambda each: each["count"] * each["size_bytes"])
    assert (largest["type"], largest["shape"]) == ("f32", [4, 256, 1024])
    assert (largest["role"], largest["line"]) == ("activations", made.line("made"))
    assert (contents["batch"], contents["at_failure"]) == (4, None)


def test_a_failed_step_is_completed_from_the_one_before(record, nostall):
    made = record(f"""{MODEL}
    torch.cuda.set_per_process_memory_fraction(100 / 81920)
    try:
        for batch in 4, 4, 16:
            step(batch)
    except MemoryError:
        pass
    """)
    contents = made.report["contents"]
    # Nine tensors of 16 MiB, the weights, and the first gradient.
    assert in_mib(contents, "capacity", "needed") == pytest.approx([100, 9 * 16 + 16 + 2])
    assert (contents["largest_batch"], contents["is_lower_bound"]) == (8, False)
    failure, *others = made.report["findings"]
    assert (failure["kind"], failure["reason"], failure["fits"]) == ("out_of_memory", "limit", True)
    assert "16.0 MiB of weights" in failure["detail"]
    # Half the batch fits by itself, but not beside the gradients that accumulating keeps.
    assert "Cut the batch size to 1/4" in failure["advice"]
    assert not any("f32[4," in each["detail"] for each in others)
    fits = {each["cause"]: each["fits"] for each in others}
    assert fits == {"wide_activations": False, "stored_activations": False}
    assert "PyTorch when it ran out" in nostall("memory", made.profile).stdout


def test_a_loss_over_pairs_grows_with_the_square_of_the_batch(record):
    made = record(f"""{MODEL}
    torch.cuda.set_per_process_memory_fraction(4096 / 81920)
    for _ in range(3):
        outputs = model(empty(2048, 1024))
        scores = empty(2048, 2048)
        run("aten::logsumexp", scores, kernel=("reduce", 5))
        outputs.backward()
        del outputs, scores
        for layer in model.layers:
            del layer.gradient
    """)
    # Nine tensors of 8 MiB times 13.4, one of 16 MiB times its square, and the weights.
    assert made.report["contents"]["largest_batch_factor"] == pytest.approx(13.4, abs=0.2)


def test_a_batch_of_as_many_rows_as_positions_grows_in_proportion(record):
    made = record(f"""{MODEL}
    torch.cuda.set_per_process_memory_fraction(8192 / 81920)
    for _ in range(3):
        step(256)
    """)
    # Nine tensors of 256 MiB, and the weights.
    assert made.report["contents"]["largest_batch_factor"] == pytest.approx(3.37, abs=0.05)


def test_results_that_are_kept_are_reported_once(record):
    made = record(f"""{MODEL}
    is_training, results = False, []
    for _ in range(40):
        result = model(empty(16, 256, 1024))
        results.append(result)  # keeper
    """)
    [found] = [each for each in made.report["findings"] if each["saving_bytes"]]
    assert ".cpu()" in found["advice"]
    assert found["saving_bytes"] / MIB == pytest.approx(38 * 16, abs=16)
    assert [site["line"] for site in found["sites"] if site["is_keeper"]] == [made.line("keeper")]


def test_a_long_job_keeps_the_shapes_of_its_peak(record):
    source = f"""{MODEL}
    step(4), step(8)
    for _ in range(150_000):
        torch.launch("gemm", 1)
    """
    made = record(source, ["--max-size", "16M"])
    assert "earlier detail was dropped" in made.done.stderr
    peak = made.report["contents"]["at_peak"]
    assert in_mib(peak, "weights") == [16]
    assert [8, 256, 1024] in [each["shape"] for each in peak["largest"]]


@pytest.mark.parametrize("pid", ["os.getpid()", "1"], ids=["own_number", "hosts_number"])
def test_what_nvidia_smi_shows_is_accounted_for(record, tmp_path, pid):
    (tmp_path / "held").write_text(f"7 {900 * MIB}\n")
    source = f"""
        import ctypes, on_fake, os, time

        def hold(size_mib):
            with open("{tmp_path}/next", "w") as file:
                file.write(f"7 {900 * MIB}\\n{{{pid}}} {{size_mib << 20}}\\n")
            os.replace("{tmp_path}/next", "{tmp_path}/held")
            time.sleep(0.3)

        time.sleep(0.2), hold(500)
        torch.launch("another", 1), hold(530)
        hold(534)
        on_fake.allocate(100 << 20), hold(634)
    """
    shown = record(source, FAKE_NVML=str(tmp_path / "held")).report["gpu_memory"]
    parts = "used", "other_processes", "context", "code", "allocations", "left_over"
    assert in_mib(shown, *parts) == [1534, 900, 500, 30, 100, 4]
