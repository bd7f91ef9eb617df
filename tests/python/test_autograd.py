"""Work on autograd's thread, with a stand-in that has only PyTorch's file names."""

import pytest

BACKWARD = """
import _thread, threading
import fake_work
from torch.autograd import function

def backward():
    fake_work.launch(duration_us=10)
    done = threading.Event()
    _thread.start_new_thread(function.apply, (done,))
    done.wait()
"""

FUNCTION = """
import fake_work
from fake_work import cuda, make

def apply(done):
    cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, 0))
    fake_work.launch(duration_us=5000)
    cuda.cuCtxSynchronize()
    done.set()
"""


def test_a_backward_that_is_all_python_goes_to_its_caller(
    script, nostall, report, tmp_path, request
):
    packages = tmp_path / "site-packages"
    autograd = packages / "torch" / "autograd"
    autograd.mkdir(parents=True)
    (autograd.parent / "__init__.py").touch()
    (autograd / "__init__.py").write_text(BACKWARD)
    (autograd / "function.py").write_text(FUNCTION)
    (packages / "fake_work.py").symlink_to(request.path.parent / "programs" / "fake_work.py")
    source = """
        import torch.autograd
        torch.autograd.backward()  # first
        torch.autograd.backward()  # second
        """
    run = [nostall.path, "run", "-o", "out.nostall"]
    script(source, under=run, env={"PYTHONPATH": str(packages)})
    lines = report(tmp_path / "out.nostall")["lines"]
    gpu_ms = {line["line"]: line["gpu_ns"] / 1e6 for line in lines if line["gpu_ns"]}
    assert gpu_ms == pytest.approx({2: 5.01, 3: 5.01}, rel=0.05)
