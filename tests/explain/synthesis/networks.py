"""One small residual network, as an ONNX file fixed at 32 x 32 and in PyTorch."""

import numpy as np

from tests.vision.tiny_models import Graph

SIDE, WIDTH, CLASSES = 32, 48, 5
MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
CARD = {
    "pixel_range": 1,
    "mean": MEAN,
    "std": STD,
    "channel_order": "bgr",
    "resize": "stretch",
    "labels": ["ant", "bee", "cat", "dog", "eel"],
}
_random = np.random.default_rng(0)
_SHAPES = {"stem": (8, 3), "wide": (WIDTH, 8), "inner": (WIDTH, WIDTH), "block": (WIDTH, WIDTH)}
KERNELS = {
    name: _random.normal(0, (2 / (9 * shape[1])) ** 0.5, (*shape, 3, 3)).astype(np.float32)
    for name, shape in (_SHAPES | {"last": (16, WIDTH)}).items()
}
DENSE = _random.normal(0, 0.1, (16 * 8 * 8, CLASSES)).astype(np.float32)


def residual(batch=1, layout="NCHW"):
    """It ends in a fixed reshape and a softmax."""
    graph = Graph()

    def convolve(x, name, stride=1):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [stride] * 2}
        return graph.add("Conv", x, KERNELS[name], name=f"{name}.conv", **window)

    x = graph.add("Transpose", "input", perm=[0, 3, 1, 2]) if layout == "NHWC" else "input"
    x = graph.add("Relu", convolve(x, "stem"), name="stem")
    x = graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = graph.add("Relu", convolve(x, "wide"), name="wide")
    inner = graph.add("Relu", convolve(x, "inner"), name="inner")
    x = graph.add("Relu", graph.add("Add", convolve(inner, "block"), x), name="block")
    x = graph.add("Relu", convolve(x, "last", 2), name="last")
    x = graph.add("Reshape", x, [batch, len(DENSE)], name="flat")
    x = graph.add("Softmax", graph.add("MatMul", x, DENSE, name="logits"), name="scores")
    shape = [batch, 3, SIDE, SIDE] if layout == "NCHW" else [batch, SIDE, SIDE, 3]
    return graph.model({"input": shape}, {x: [batch, CLASSES]}, CARD)


def tokens():
    """Patches plus position embeddings, as a vision transformer begins."""
    graph, normal = Graph(), np.random.default_rng(1).normal
    x = graph.add("Conv", "input", normal(0, 0.1, (8, 3, 8, 8)), strides=[8, 8])
    x = graph.add("Transpose", graph.add("Reshape", x, [1, 8, 16]), perm=[0, 2, 1])
    x = graph.add("Add", x, normal(size=(1, 16, 8)), name="placed")
    x = graph.add("Relu", graph.add("MatMul", x, normal(size=(8, 8))), name="mixed")
    x = graph.add("ReduceMean", x, axes=[1], keepdims=0)
    x = graph.add("MatMul", x, normal(size=(8, CLASSES)), name="logits")
    return graph.model({"input": [1, 3, SIDE, SIDE]}, {x: [1, CLASSES]}, CARD)


def in_torch(picture):
    """The residual network's tensors by name, for a [3, height, width] RGB tensor from 0 to 1."""
    import torch
    from torch.nn import functional

    found = {}

    def convolve(x, name, stride=1):
        kernel = torch.tensor(KERNELS[name], dtype=x.dtype)
        found[f"{name}.conv"] = functional.conv2d(x, kernel, stride=stride, padding=1)
        return found[f"{name}.conv"]

    mean, std = (torch.tensor(values)[:, None, None] for values in (MEAN, STD))
    found["stem"] = convolve(((picture.flip(0) - mean) / std)[None], "stem").relu()
    found["wide"] = convolve(functional.max_pool2d(found["stem"], 2), "wide").relu()
    found["inner"] = convolve(found["wide"], "inner").relu()
    found["block"] = (convolve(found["inner"], "block") + found["wide"]).relu()
    found["last"] = convolve(found["block"], "last", 2).relu()
    if found["last"].numel() == len(DENSE):
        found["logits"] = found["last"].reshape(1, -1) @ torch.tensor(DENSE, dtype=picture.dtype)
    return found


def noise(height, width, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, (3, height, width)).astype(np.float32)
