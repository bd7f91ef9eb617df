"""A short loop over a Triton kernel, whose autotuner launches more than the loop does."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"width": b}) for b in (256, 1024, 4096)], key=["n"])
@triton.jit
def scale(x, y, n, width: tl.constexpr):
    i = tl.program_id(0) * width + tl.arange(0, width)
    tl.store(y + i, tl.load(x + i, i < n) * 2, i < n)


x = torch.ones(1 << 27, device="cuda")
y = torch.empty_like(x)
for _ in range(100):
    scale[lambda m: (triton.cdiv(x.numel(), m["width"]),)](x, y, x.numel())
print(y[0].item())
