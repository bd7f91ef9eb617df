"""The real PyTorch on the CPU, with too little memory. TORCH_PYTHON names a Python that has it."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs.py")


@pytest.fixture
def record(nostall, build, fake_gpu, tmp_path):
    """record(*arguments) gives the exit status and the profile."""
    python = os.environ.get("TORCH_PYTHON")
    if not python and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    preload = f"LD_PRELOAD={build / 'fake' / 'libcpu_as_gpu.so'}"
    env = fake_gpu | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}

    def run(*arguments):
        command = "env", preload, python or sys.executable, *arguments
        done = nostall("run", "-o", tmp_path / "out", "--", *command, env=env)
        return done.returncode, tmp_path / "out"

    return run


@pytest.mark.parametrize(
    ("case", "size_mib", "advice"),
    [
        ("unused_graph", 100, "torch.no_grad()"),
        ("kept_graphs", 80, ".detach()"),
        ("stored_scores", 150, "scaled_dot_product_attention"),
        ("stored_activations", 104, "checkpoint"),
        ("optimiser_temporaries", 75, "fused=True"),
    ],
)
def test_the_failure_has_its_fix(record, report, case, size_mib, advice):
    status, profile = record(PROGRAMS, case, str(size_mib))
    assert status == 1
    first = report(profile)["findings"][0]
    assert first["kind"] == "out_of_memory"
    assert advice in first["advice"]


@pytest.mark.parametrize(
    ("optimisers", "has_unused"),
    [
        ("SGD(head, 0.01, momentum=0.9)", True),
        ("AdamW(head)", True),
        ("AdamW(head + body)", False),
        ("SGD(head + body, 0.01)", False),
        ("Adafactor(head + body)", False),
        ("AdamW(head), SGD(body, 0.01)", False),
        ("AdamW(head), SGD(body, 0.01, momentum=0.9)", False),
    ],
)
def test_states_show_which_gradients_are_used(record, memory, optimisers, has_unused):
    source = f"""if True:
        import torch
        from torch.optim import SGD, Adafactor, AdamW
        layers = [torch.nn.Linear(2048, 2048) for _ in range(24)]
        model = torch.nn.Sequential(*layers, torch.nn.Linear(2048, 100))
        body, head = list(model[:-1].parameters()), list(model[-1].parameters())
        optimisers = [{optimisers}]
        for _ in range(3):
            model(torch.randn(8, 2048)).sum().backward()
            for optimiser in optimisers:
                optimiser.step()
            model.zero_grad()
    """
    status, profile = record("-c", source)
    assert status == 0
    causes = [finding["cause"] for finding in memory(profile)["findings"]]
    assert ("unused_gradients" in causes) == has_unused
