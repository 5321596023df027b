"""Small seeded ONNX models, with their cards in their metadata, and photos for them."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from pellucid.vision.card import METADATA_KEY

RED_BOX = (32, 16, 64, 48)
BLUE_BOX = (64, 48, 96, 80)
_OWN_CARD = object()


class Graph:
    """Just enough of a builder. Arrays among a node's inputs become weights."""

    def __init__(self):
        self.nodes, self.weights = [], []

    def add(self, op, *inputs, name=None, **attributes):
        name = name or f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, map(self._name, inputs), [name], name, **attributes))
        return name

    def model(self, inputs, outputs, card=None):
        """`inputs` and `outputs` map names to shapes, or to (element type, shape)."""

        def described(values):
            typed = {
                n: v if isinstance(v, tuple) else (TensorProto.FLOAT, v) for n, v in values.items()
            }
            return [helper.make_tensor_value_info(name, *value) for name, value in typed.items()]

        graph = helper.make_graph(
            self.nodes, "tiny", described(inputs), described(outputs), self.weights
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        if card is not None:
            helper.set_model_props(model, {METADATA_KEY: json.dumps(card)})
        return model

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name


def classifier(
    classes=4, final=None, size=32, layout="NCHW", batch="batch", card=_OWN_CARD, seed=0
):
    """input -> features1 -> features2 -> pooling -> logits, and `final` -> scores if it is given.

    `size` may be None, for any size. `card=None` leaves the metadata empty.
    """
    rng = np.random.default_rng(seed)
    graph = Graph()
    x = graph.add("Transpose", "input", perm=[0, 3, 1, 2]) if layout == "NHWC" else "input"
    for step, (before, after) in enumerate([(3, 8), (8, 16)], 1):
        kernel = rng.normal(0, (2 / (9 * before)) ** 0.5, (after, before, 3, 3))
        shape = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        x = graph.add("Conv", x, kernel, rng.normal(0, 0.1, after), name=f"conv{step}", **shape)
        x = graph.add("Relu", x, name=f"features{step}")
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    x = graph.add("Gemm", x, rng.normal(0, 1, (16, classes)), np.zeros(classes), name="logits")
    if final:
        x = graph.add(final, x, name="scores")
    edges = [size or "height", size or "width"]
    image = [batch, *edges, 3] if layout == "NHWC" else [batch, 3, *edges]
    if card is _OWN_CARD:
        names = ["ant", "bee", "cat", "dog"] + [f"class {i}" for i in range(4, classes)]
        card = {"preset": "signed", "labels": names[:classes]}
    return graph.model({"input": image}, {x: [batch, classes]}, card)


def detector(card=_OWN_CARD):
    """A YOLOv8 head on 64 x 64 pixels that finds red and blue squares of 16 on its grid."""
    graph = Graph()
    features = _colors(graph)
    scores, boxes = [], []
    for stride, bias in [(8, -16.0), (16, -7.0), (32, -16.0)]:
        pooled = graph.add("AveragePool", features, kernel_shape=[stride] * 2, strides=[stride] * 2)
        logits = graph.add("Conv", pooled, 10 * np.eye(2)[:, :, None, None], np.full(2, bias))
        scores.append(graph.add("Reshape", logits, [1, 2, -1]))
        cells = np.ndindex(64 // stride, 64 // stride)
        boxes += [np.array([x + 0.5, y + 0.5, 1, 1]) * stride for y, x in cells]
    classes = graph.add("Sigmoid", graph.add("Concat", *scores, axis=2))
    graph.add("Concat", np.array(boxes).T[None], classes, axis=1, name="output")
    card = {"preset": "yolov8", "labels": ["red", "blue"]} if card is _OWN_CARD else card
    return graph.model({"input": [1, 3, 64, 64]}, {"output": [1, 6, 84]}, card)


def segmenter(classes=3, card=_OWN_CARD):
    """Logits on 64 x 64 pixels for background, red and blue; or, with one class, for red."""
    graph = Graph()
    mix = np.array([[0.0, 0], [8, 0], [0, 8]])
    rows = slice(None) if classes == 3 else slice(1, 2)
    bias = np.array([0.0, -4, -4])[rows]
    graph.add("Conv", _colors(graph), mix[rows, :, None, None], bias, name="logits")
    if card is _OWN_CARD:
        card = {"preset": "unit", "labels": ["background", "red", "blue"][rows]}
    shapes = {"input": ["batch", 3, 64, 64]}, {"logits": ["batch", classes, 64, 64]}
    return graph.model(*shapes, card)


def _colors(graph):
    """How red and how blue each pixel is, from 0 to 1."""
    kernel = np.zeros((2, 3, 3, 3))
    kernel[:, :, 1, 1] = [[1, -0.5, -0.5], [-0.5, -0.5, 1]]
    colors = graph.add("Conv", "input", kernel, kernel_shape=[3, 3], pads=[1] * 4)
    return graph.add("Relu", colors, name="features")


def save(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def photo(height=48, width=64, seed=0):
    """Smooth random colours."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def scene():
    """96 x 128 of white, with a red square at RED_BOX and a blue one at BLUE_BOX."""
    pixels = np.full((96, 128, 3), 255, np.uint8)
    for (x1, y1, x2, y2), color in [(RED_BOX, (255, 0, 0)), (BLUE_BOX, (0, 0, 255))]:
        pixels[y1:y2, x1:x2] = color
    return pixels
