import numpy as np
import pytest

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.vision import load_model
from pellucid.vision.sliding import scan
from tests.outside import outside
from tests.vision.tiny_models import BLUE_BOX, RED_BOX, Graph, classifier, detector, save, scene

rng = np.random.default_rng(0)


def weights(*shape):
    return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)


def shuffled(graph, x):
    groups = graph.add("Transpose", graph.add("Reshape", x, [1, 2, 3, 4, 6]), perm=[0, 2, 1, 3, 4])
    return graph.add("Reshape", groups, [1, 6, 4, 6])


def pooled(graph, x):
    flat = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    return graph.add("Gemm", flat, weights(5, 6), weights(5), transB=1)


def dense(graph, x):
    hidden = graph.add("Gemm", graph.add("Reshape", x, [1, -1]), weights(144, 9), weights(9))
    return graph.add("Softmax", graph.add("MatMul", graph.add("Relu", hidden), weights(9, 5)))


def normalised(graph, x):
    mean = graph.add("ReduceMean", x, axes=[2, 3], keepdims=0)
    return graph.add("MatMul", graph.add("LayerNormalization", mean, weights(6)), weights(6, 5))


HEADS = {
    "global pool": pooled,
    "dense": dense,
    "dense, channels last": lambda g, x: dense(g, g.add("Transpose", x, perm=[0, 2, 3, 1])),
    "layer norm": normalised,
    "channel shuffle": lambda g, x: pooled(g, shuffled(g, x)),
    "convolution": lambda g, x: g.add("Conv", x, weights(5, 6, 4, 6)),
    "convolution, softmax": lambda g, x: g.add(
        "Softmax", g.add("Flatten", g.add("Conv", x, weights(5, 6, 4, 6)))
    ),
    "whole-map pool": lambda g, x: g.add(
        "Conv", g.add("MaxPool", x, kernel_shape=[4, 6], strides=[4, 6]), weights(5, 6, 1, 1)
    ),
}


def unpadded(head, path):
    """Takes 20 x 28 pixels to a map of 6 x 4 x 6, at a stride of 4."""
    graph = Graph()
    x = graph.add("Relu", graph.add("Conv", "input", weights(4, 3, 3, 3), weights(4)))
    x = graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = graph.add("Relu", graph.add("Conv", x, weights(6, 4, 3, 3), strides=[2, 2]))
    shapes = {"input": [1, 3, 20, 28]}, {head(graph, x): None}
    return load_model(save(graph.model(*shapes, {"preset": "signed"}), path))


@pytest.mark.parametrize("head", HEADS)
def test_a_scan_equals_classifying_each_window(tmp_path, head):
    model = unpadded(HEADS[head], tmp_path / "m.onnx")
    image = rng.integers(0, 256, (36, 40, 3), np.uint8)
    result = scan(model, image, [1.0])
    expected = [
        [model.class_probabilities(image[y : y + 20, x : x + 28]) for x in range(0, 13, 4)]
        for y in range(0, 17, 4)
    ]
    assert result.exact
    np.testing.assert_allclose(result.maps[0].probabilities, expected, atol=1e-5)


def test_padding_and_gates_are_said_to_be_inexact(tmp_path):
    def gated(graph, x):
        return pooled(graph, graph.add("Mul", x, graph.add("GlobalAveragePool", x)))

    flat = np.full((64, 64, 3), 200, np.uint8)
    model = unpadded(gated, tmp_path / "gated.onnx")
    result = scan(model, flat, [1.0])
    assert not result.exact
    np.testing.assert_allclose(
        result.maps[0].probabilities[3, 3], model.class_probabilities(flat), atol=1e-5
    )
    assert not scan(load_model(save(classifier(layout="NHWC"), tmp_path / "m.onnx")), flat).exact


def square_finder(path):
    """Says red or blue where that colour fills its 16 x 16 window."""
    graph = Graph()
    mix = np.array([[0.0, 0, 0], [40, -20, -20], [-20, -20, 40]])[:, :, None, None]
    x = graph.add("Conv", "input", mix, np.array([0.0, -34, -34]))
    x = graph.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    card = {"preset": "unit", "labels": ["nothing", "red", "blue"]}
    return save(graph.model({"input": [1, 3, 16, 16]}, {x: [1, 3]}, card), path)


def test_boxes_and_maps_lie_on_the_objects_in_photo_pixels(tmp_path):
    model = load_model(square_finder(tmp_path / "m.onnx"))
    result = scan(model, scene(), [0.25, 0.5], classes=["red", 2])
    assert {each.label: each.box for each in result.windows} == {"red": RED_BOX, "blue": BLUE_BOX}
    red = result.class_map(1)
    y, x = np.unravel_index(red.argmax(), red.shape)
    assert red.shape == (96, 128)
    assert abs(x - 48) <= 1 and abs(y - 32) <= 1
    assert [each.window[0] for each in scan(model, scene()).maps][:3] == pytest.approx(
        [96, 64, 42.7], 0.01
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scales": [0.05]}, InvalidInputError, "0.17 or more"),
        ({"scales": [float("nan")]}, InvalidInputError, "above 0"),
        ({"scales": [1e300]}, LimitExceededError, "megapixels"),
        ({"scales": [1.0] * 17}, LimitExceededError, "16 scales"),
        ({"threshold": 2}, InvalidInputError, "from 0 to 1"),
        ({"classes": ["redd"]}, InvalidInputError, "Did you mean"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        scan(load_model(square_finder(tmp_path / "m.onnx")), scene(), **options)


def test_models_that_cannot_slide_are_refused(tmp_path):
    def positional(graph, x):
        return pooled(graph, graph.add("Add", x, weights(1, 6, 4, 6)))

    def attention(graph, x):
        tokens = graph.add("Reshape", x, [1, 6, 24])
        mixed = graph.add("MatMul", tokens, graph.add("Transpose", tokens, perm=[0, 2, 1]))
        return graph.add("ReduceMean", mixed, axes=[1], keepdims=0)

    for head in (positional, attention):
        with pytest.raises(UnsupportedError, match="cannot be made fully convolutional"):
            scan(unpadded(head, tmp_path / f"{head.__name__}.onnx"), scene())
    with pytest.raises(InvalidInputError, match="not a classifier"):
        scan(load_model(save(detector(), tmp_path / "d.onnx")), scene())


@pytest.mark.parametrize("name", ["SqueezeNet_fp16", "ImageClassifier", "mnist", "mnist_model"])
def test_one_window_of_a_real_classifier_is_its_answer(name):
    model = load_model(outside(f"onnx/{name}.onnx"), preset="unit")
    image = rng.integers(0, 256, (*model.card.size, 3), np.uint8)
    [[probabilities]] = scan(model, image, [1.0]).maps[0].probabilities
    np.testing.assert_allclose(probabilities, model.class_probabilities(image), atol=2e-3)
