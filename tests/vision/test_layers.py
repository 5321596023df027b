import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError, LimitExceededError, NotFoundError
from pellucid.vision import load_model
from pellucid.vision.inspection import inspect, layer_features
from pellucid.vision.layers import describe_layers
from pellucid.vision.session import Session
from tests.outside import outside
from tests.vision.tiny_models import Graph, classifier, photo, save

SIDE = 40


def describe(graph, output, shape):
    model = graph.model({"x": list(shape)}, {output: None})
    return model, describe_layers(model, {"x": np.zeros(shape, np.float32)}, "x")


def test_the_textbook_layer():
    graph = Graph()
    y = graph.add("Conv", "x", np.ones((5, 2, 3, 3)), np.ones(5), strides=[2, 2], pads=[1] * 4)
    _, [layer] = describe(graph, y, (1, 2, 7, 7))
    assert layer.shape == (1, 5, 4, 4)
    assert layer.parameters == (3 * 3 * 2 + 1) * 5
    assert layer.multiply_adds == 4 * 4 * 5 * 3 * 3 * 2
    assert (layer.stride, layer.receptive_field) == ((2, 2), (3, 3))
    assert layer.box(1, 0) == (-1, 1, 2, 4)


def convolution(graph, x, size, step):
    return graph.add("Conv", x, np.ones((1, 1, size, 2)), strides=[step, 1], pads=[1, 0, 1, 1])


SHRINKING = [
    convolution,
    lambda g, x, size, step: g.add("Conv", x, np.ones((1, 1, size, size)), dilations=[step, 1]),
    lambda g, x, size, step: g.add(
        "Conv", x, np.ones((1, 1, size, size)), strides=[step, step], auto_pad="SAME_UPPER"
    ),
    lambda g, x, size, step: g.add(
        "AveragePool", x, kernel_shape=[size, size], strides=[step, step], auto_pad="SAME_LOWER"
    ),
    lambda g, x, size, step: g.add("Pad", x, [0, 0, size, step, 0, 0, 1, 0]),
    lambda g, x, size, step: g.add("Slice", x, [size - 1], [999], [-2], [step]),
    lambda g, x, size, step: g.add("Transpose", x, perm=[0, 1, 3, 2]),
    lambda g, x, size, step: g.add(
        "Add", x, g.add("Conv", x, np.ones((1, 1, 3, 3)), pads=[size - 1, 1, 3 - size, 1])
    ),
]
ENLARGING = [
    lambda g, x, size, step: g.add("ConvTranspose", x, np.ones((1, 1, size, 3)), strides=[step, 2]),
    lambda g, x, size, step: g.add("Resize", x, "", [1.0, 1, step, 2], mode="linear"),
    lambda g, x, size, step: g.add("Resize", x, "", [1.0, 1, step, 2], mode="nearest"),
]


def stacks(kinds):
    layer = st.tuples(st.sampled_from(kinds), st.integers(2, 3), st.integers(1, 2))
    return st.lists(layer, min_size=1, max_size=3)


def stated_and_true_fields(stack):
    """A middle unit's box, and the box round the pixels that really move it."""
    graph, y = Graph(), "x"
    for build, size, step in stack:
        y = build(graph, y, size, step)
    model, layers = describe(graph, y, (1, 1, SIDE, SIDE))
    session, last = Session(model.SerializeToString()), layers[-1]
    middle = [size // 2 for size in last.shape]

    def moves(line, across):
        image = np.zeros((1, 1, SIDE, SIDE), np.float32)
        (image[0, 0].T if across else image[0, 0])[line] = 1
        return session.run({"x": image})[0][tuple(middle)] > 0

    xs, ys = ([line for line in range(SIDE) if moves(line, across)] for across in (True, False))
    true = (xs[0], ys[0], xs[-1] + 1, ys[-1] + 1) if xs else None
    return last.box(*(middle[span.axis] for span in last.grid)), true


@given(stacks(SHRINKING))
def test_fields_are_the_pixels_that_move_a_unit(stack):
    stated, true = stated_and_true_fields(stack)
    assert stated == true


@given(stacks(SHRINKING + ENLARGING * 2))
def test_fields_after_enlarging_hold_the_pixels_that_move_a_unit(stack):
    stated, true = stated_and_true_fields(stack)
    if true:  # A transposed convolution can leave units that nothing reaches.
        assert np.less_equal(stated[:2], true[:2]).all()
        assert np.greater_equal(stated[2:], true[2:]).all()


def test_a_gate_from_the_whole_image_is_flagged_beside_the_local_field():
    graph = Graph()
    local = graph.add("Conv", "x", np.ones((2, 1, 3, 3)))
    gated = graph.add("Mul", local, graph.add("GlobalAveragePool", local))
    _, [convolved, pooled, product] = describe(graph, gated, (1, 1, 9, 9))
    assert (convolved.global_context, pooled.receptive_field) == (False, None)
    assert (product.receptive_field, product.global_context) == ((3, 3), True)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_model_is_inspected_without_a_preset(tmp_path, layout):
    path = save(classifier(layout=layout, size=None, card=None), tmp_path / "m.onnx")
    layers = {each.name: each for each in inspect(load_model(path, incomplete_ok=True), (40, 24))}
    assert layers["features2"].shape == (1, 16, 10, 6)
    assert (layers["features2"].stride, layers["features2"].receptive_field) == ((4, 4), (7, 7))
    assert sum(each.parameters for each in layers.values()) == 28 * 8 + 73 * 16 + 17 * 4
    assert layers["logits"].multiply_adds == 16 * 4


def test_features_are_the_graphs_own_values(tmp_path):
    model = load_model(save(classifier(), tmp_path / "m.onnx"))
    found = layer_features(model, photo(), ["conv2", "features2", "logits"])
    (_, before), (_, after), (_, logits) = found
    np.testing.assert_array_equal(after, np.maximum(before, 0))
    np.testing.assert_allclose(
        logits, model.run(model.prepare(photo()).tensor)["logits"], atol=1e-5
    )
    with pytest.raises(NotFoundError, match="Did you mean 'features"):
        layer_features(model, photo(), ["feature2"])
    with pytest.raises(LimitExceededError, match="1,024 values"):
        layer_features(model, photo(), ["conv2"], limit=1000)
    with pytest.raises(InvalidInputError, match="fixed at"):
        inspect(model, (64, 64))


def test_a_model_too_large_to_rewrite_is_refused_unread(tmp_path):
    model = classifier()
    weights = model.graph.initializer.add(name="large", dims=[2**29], data_type=1, data_location=1)
    weights.external_data.add(key="location", value="large.bin")
    path = save(model, tmp_path / "m.onnx")
    with (tmp_path / "large.bin").open("wb") as sparse:
        sparse.truncate(2**31)
    with pytest.raises(LimitExceededError, match="over 2 GiB"):
        inspect(load_model(path))


def test_squeezenet_has_torchvisions_published_size():
    layers = inspect(load_model(outside("onnx/SqueezeNet_fp16.onnx"), incomplete_ok=True))
    assert sum(layer.parameters for layer in layers) == 1_235_496
    assert round(sum(layer.multiply_adds for layer in layers) / 1e9, 2) == 0.35


def test_every_real_file_can_be_inspected():
    for path in outside("onnx").glob("*.onnx"):
        layers = inspect(load_model(path, incomplete_ok=True))
        assert any(layer.receptive_field and layer.multiply_adds for layer in layers), path
