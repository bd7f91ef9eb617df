"""Work that the result does not need: gradients that nothing uses, and padding."""

import pytest

MIB, MS = 1 << 20, 1_000_000
ALL = "*model.first, *model.middle, *model.last"

# Each of three parts has two layers, whose weights are all of one size. A layer's kernel takes 1 ms
# forwards and 2 ms backwards. A gradient that is already there is added to.
MODEL = """
    import torch.cuda

    class Layer(nn.Module):
        def __init__(self):
            self.weight, self.gradient, self.is_frozen = empty(512, 1024), None, False

        def forward(self, x):
            def backward():
                scratch = empty(64, 1024, 1024)
                made = None if self.is_frozen else empty(512, 1024)
                run("aten::mm", scratch, self.weight, kernel=("gemm", 2000))
                self.gradient = self.gradient or made

            node = "MmBackward0", backward
            run("aten::linear", x, self.weight, kernel=("gemm", 1000), backward=node)  # layer
            return x

    class Net(nn.Module):
        def __init__(self):
            self.first, self.middle, self.last = (nn.ModuleList([Layer(), Layer()]) for _ in "123")

        def forward(self, x):
            for layer in *self.first, *self.middle, *self.last:
                x = layer(x)
            return x

    def train(*cleared, updated=()):
        optimiser = torch.Adam([empty(7), *(layer.weight for layer in updated)], 50, bool(updated))
        for _ in range(12):
            model(empty(4, 256, 1024)).backward()
            optimiser.step()
            for layer in cleared:
                layer.gradient = None

    model = Net()
"""


def time_findings(made, cause):
    return [
        each for each in made.report["findings"] if each["cause"] == cause and each["saving_ns"]
    ]


def saved_ms_a_kernel(found):
    return pytest.approx(found["sites"][0]["cost_ns"] / found["count"] / MS, rel=1e-3)


# One layer's two states could as well be one each of two layers, so those both count as trained.
@pytest.mark.parametrize(
    ("cleared", "needless_layers"),
    [
        ("*model.last", 4),
        ("*model.middle", 2),
        ("*model.first", 0),
        (ALL, 0),
        ("", 0),
        (f"{ALL}, updated=[*model.last][1:]", 4),
        (f"{ALL}, updated=[{ALL}]", 0),
    ],
    ids=["last", "middle", "first", "all", "zeroed_in_place", "few_states", "all_states"],
)
def test_a_backward_pass_ends_at_the_last_gradient_that_is_used(record, cleared, needless_layers):
    made = record(f"{MODEL}\n    train({cleared})")
    found = time_findings(made, "unused_gradients")
    steps = made.report["steps"]["count"]
    assert sum(each["count"] for each in found) == needless_layers * steps
    for each in found:
        assert saved_ms_a_kernel(each) == 2
        assert each["sites"][0]["line"] == made.line("layer")
        assert "requires_grad_(False)" in each["advice"]


@pytest.mark.parametrize("reads", [True, False])
def test_a_gradient_that_is_read_is_used(record, reads):
    made = record(f"""{MODEL}
    for _ in range(12):
        model(empty(4, 256, 1024)).backward()
        gradients = [layer.gradient for layer in ([{ALL}] if {reads} else model.last)]
        run("aten::_foreach_add_", gradients, kernel=("update", 5))
        for layer in model.last:
            layer.gradient = None
        del gradients
    """)
    assert len(time_findings(made, "unused_gradients")) == (not reads)


def test_a_gradient_goes_to_its_own_layer_among_weights_of_one_size(record):
    made = record(f"""{MODEL}
    for layer in *model.middle, *model.last:
        layer.is_frozen = True
    train(*model.first)
    """)
    peak = made.report["contents"]["at_peak"]
    gradients = {each["path"]: each["gradients_bytes"] / MIB for each in peak["layers"]}
    assert gradients == {"Net.first.*": 4, "Net.middle.*": 0, "Net.last.*": 0}
    largest = peak["largest"][0]
    assert (largest["role"], largest["line"]) == ("temporaries", made.line("layer"))


@pytest.mark.parametrize(("frozen", "layers_mib"), [("", [4, 4, 4]), ("*model.last", [0, 0, 0])])
def test_a_gradient_of_no_known_operator_has_a_layer_only_if_all_have_one(
    record, frozen, layers_mib
):
    unnamed = MODEL.replace(
        ", backward=node)", ")\n            torch._ops.tape.append((-1, *node))"
    )
    made = record(f"""{unnamed}
    for layer in [{frozen}]:
        layer.is_frozen = True
    train()
    """)
    peak = made.report["contents"]["at_peak"]
    assert peak["gradients_bytes"] >= 8 * MIB
    assert [each["gradients_bytes"] / MIB for each in peak["layers"]] == layers_mib


def padded(longest, tokens="empty(8, 512, dtype=torch.int64)"):
    """Eight rows of 512 tokens, and as many as a weight has rows. Then one token at a time."""
    return f"""
        import ctypes, on_fake

        place = ctypes.c_void_p(on_fake.allocate(8 * 512 * 8))
        weight = empty(4096, 4096, dtype=bfloat16)
        for step in range(12):
            rows = [int(at < length) for length in [{longest}, *[9] * 7] for at in range(512)]
            mask = (ctypes.c_int64 * len(rows))(*rows)
            assert on_fake.cuda.cuMemcpyHtoD_v2(place, mask, ctypes.c_size_t(len(rows) * 8)) == 0
            run("aten::embedding", weight, {tokens}, kernel=("gather", 1))
            run("aten::linear", empty(8, 512, 4096), weight, kernel=("gemm", 8000))  # prompt
            run("aten::linear", empty(8, 1, 4096), weight, kernel=("gemv", 3000))
    """


def test_only_the_work_on_padded_tokens_shrinks(record):
    made = record(padded(128))
    [found] = time_findings(made, "padding")
    assert [site["line"] for site in found["sites"]] == [made.line("prompt")]
    assert saved_ms_a_kernel(found) == 6


def test_one_full_row_shows_that_the_width_is_needed(record):
    assert time_findings(record(padded("512 if step == 7 else 128")), "padding") == []


def test_padded_rows_that_are_not_looked_up_shape_no_layer(record):
    assert time_findings(record(padded(128, "empty(8, 100, dtype=torch.int64)")), "padding") == []
