"""Serves requests with a deep but narrow network, whose kernels take less time than their launches.

A CUDA graph launches them all with one call.
"""

import torch
from timing import FIXED, measure_torch
from torch import nn

REQUESTS = 700
LAYERS = 16
ROWS = 16
WIDTH = 256

torch.manual_seed(0)
torch.set_grad_enabled(False)
with torch.device("cuda"):
    layers = []
    for _ in range(LAYERS):
        layers += [nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.GELU()]
    model = nn.Sequential(*layers).half()
    requests = torch.randn(REQUESTS, ROWS, WIDTH).half()
answers = torch.zeros_like(requests)
inputs = torch.zeros_like(requests[0])

if FIXED:
    model(inputs)  # cuBLAS cannot set itself up during a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        graph_outputs = model(inputs)


def infer() -> torch.Tensor:
    if FIXED:
        graph.replay()
        return graph_outputs
    return model(inputs)  # CULPRIT eager_model


def serve(count: int) -> float:
    for index in range(count):
        inputs.copy_(requests[index])
        answers[index] = infer()
    return answers.double().mean().item()


measure_torch(serve, REQUESTS)
