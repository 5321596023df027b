"""timm's plain ResNets as ONNX graphs, built from their weights with no PyTorch."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from pellucid.vision.surgery import Builder

_PLAIN_RESNET = re.compile(r"resnet(18|26|34|50|101|152|200)|wide_resnet(50|101)_2")
_BATCH_NORM_EPSILON = 1e-5
_OPSET = 17


def is_plain_resnet(config: Mapping[str, Any]) -> bool:
    """Whether a timm config names a ResNet with none of the later changes to stem or block."""
    changed = config.get("model_args") or config.get("global_pool", "avg") != "avg"
    return bool(_PLAIN_RESNET.fullmatch(str(config.get("architecture")))) and not changed


def build_resnet(weights: Mapping[str, NDArray[Any]]) -> onnx.ModelProto:
    """A graph from `input`, of any batch and size, to `logits`. Tensors take timm's layer names."""
    net = _ResNet(weights)
    x = net.add("Relu", net.conv("input", "conv1", "bn1", stride=2), to="act1")
    x = net.add("MaxPool", x, to="maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in weights:
            x = net.block(x, f"layer{stage}.{index}", stride=2 if stage > 1 and index == 0 else 1)
            index += 1
    x = net.add("Flatten", net.add("GlobalAveragePool", x, to="global_pool"), to="flatten")
    head = [weights[name].astype(np.float32) for name in ("fc.weight", "fc.bias")]
    net.add("Gemm", x, *head, to="logits", transB=1)

    image: list[str | int] = ["batch", weights["conv1.weight"].shape[1], "height", "width"]
    logits: list[str | int] = ["batch", len(weights["fc.bias"])]
    graph = helper.make_graph(
        net.nodes,
        "resnet",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, image)],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, logits)],
        net.constants,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model_gen_version(graph, producer_name="pellucid", opset_imports=opsets)


class _ResNet(Builder):
    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        super().__init__("weights")
        self._weights = weights

    def conv(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        """A convolution with the batch normalisation after it folded in."""
        gamma, beta, mean, variance = (
            self._weights[f"{norm}.{name}"].astype(np.float32)
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = self._weights[f"{conv}.weight"].astype(np.float32) * gain[:, None, None, None]
        edge = kernel.shape[-1]
        shape = {"kernel_shape": [edge] * 2, "strides": [stride] * 2, "pads": [edge // 2] * 4}
        return self.add("Conv", x, kernel, beta - mean * gain, to=conv, **shape)

    def block(self, x: str, name: str, stride: int) -> str:
        depth = 3 if f"{name}.conv3.weight" in self._weights else 2
        y = x
        for step in range(1, depth + 1):
            # The stride is on the first 3x3 convolution, which in a bottleneck is the second.
            y = self.conv(
                y, f"{name}.conv{step}", f"{name}.bn{step}", stride if step == depth - 1 else 1
            )
            if step < depth:
                y = self.add("Relu", y, to=f"{name}.act{step}")
        if f"{name}.downsample.0.weight" in self._weights:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", y, x, to=f"{name}.add"), to=name)
