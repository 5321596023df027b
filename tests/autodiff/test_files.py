"""Files as people deploy them."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.helper import make_node
from onnxruntime import quantization
from torch import nn

from pellucid.autodiff import canonical, is_straight_through, vjp
from pellucid.errors import InvalidInputError
from tests.autodiff.architectures import export
from tests.autodiff.checker import case, check, distance, model_of, noise, pull_back, session, w, x
from tests.outside import outside

# The tensor to differentiate, where the output is a sigmoid that noise saturates.
REAL_FILES = {
    "ImageClassifier": None,
    "SqueezeNet_fp16": None,
    "ch_PP-OCRv3_det_infer": -2,
    "deeplab_v3_1_default_1": None,
    "mediapipe": None,
    "mnist": None,
    "mnist_model": None,
    "version-RFB-320": None,
    "yolov8n_int8": None,
    "yolox_nano": None,
    "yunet_n_dynamic": None,
}


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_file(name):
    """The value is the file's own, and the gradient predicts how it changes."""
    path = outside(f"onnx/{name}.onnx")
    model = onnx.load(path)
    if REAL_FILES[name]:
        of = model.graph.node[REAL_FILES[name]].output[0]
        model.graph.output.insert(0, helper.make_empty_tensor_value_info(of))
    original = session(model)
    port, of = original.get_inputs()[0], model.graph.output[0].name
    shape = [n if isinstance(n, int) else 96 if axis else 1 for axis, n in enumerate(port.shape)]
    image = np.random.default_rng(0).random(shape, np.float32)
    half = port.type == "tensor(float16)"
    (expected,) = original.run([of], {port.name: image.astype(np.float16) if half else image})
    derived = vjp(path, of, [port.name], {port.name: shape})
    onnx.checker.check_model(derived, full_check=True)
    ours, seed = session(derived), noise(expected.shape)

    def run(pixels):
        return ours.run(None, {port.name: pixels, "seed": seed})

    value, found = run(image)
    assert distance(value, expected.astype(np.float32)) < (2e-3 if half else 1e-4)
    assert is_straight_through(derived) == ("int8" in name)
    # A quantised file is a staircase, so its step spans several stairs. YOLOX takes 0 to 255.
    step = {"yolov8n_int8": 0.2, "yolox_nano": 0.05}.get(name, 2e-3)
    nudge = found / np.linalg.norm(found) * step
    change = ((run(image + nudge)[0].astype(float) - run(image - nudge)[0]) * seed).sum() / 2
    assert change == pytest.approx((found * nudge).sum(), rel=0.3 if "int8" in name else 0.03)


class Mixed(nn.Module):
    """Holds most of what onnxruntime's quantiser and optimiser rewrite."""

    def __init__(self):
        super().__init__()
        self.stem, self.branch = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.mix, self.norm, self.head = nn.Linear(16, 16), nn.LayerNorm(16), nn.Linear(16, 5)

    def forward(self, image):
        first = nn.functional.max_pool2d(self.stem(image).relu(), 2)
        second = nn.functional.silu(self.branch(first)) + first
        both = nn.functional.avg_pool2d(torch.cat([nn.functional.leaky_relu(second), first], 1), 2)
        pooled = nn.functional.adaptive_avg_pool2d(both, 1).flatten(1)
        tokens = both.flatten(2).transpose(1, 2)
        tokens = self.norm(nn.functional.gelu(self.mix(tokens)) + tokens)
        return self.head(tokens.mean(1) + pooled).softmax(-1)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    torch.manual_seed(0)
    return export(Mixed().eval(), 16, tmp_path_factory.mktemp("mixed") / "float.onnx", dynamo=False)


FEEDS, SEED = {"input": noise((1, 3, 16, 16))}, noise((1, 5), 1)


def optimised(source, path, level="ALL"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.log_severity_level = 3
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    return path


@pytest.mark.parametrize("level", ["EXTENDED", "ALL"])
def test_fused_by_onnxruntime(mixed, tmp_path, level):
    fused = optimised(mixed, tmp_path / "fused.onnx", level)
    assert "com.microsoft" in {node.domain for node in onnx.load(fused).graph.node}
    found, expected = (pull_back(path, "logits", FEEDS, SEED)[1] for path in (fused, mixed))
    assert distance(found, expected) < 1e-4


@pytest.mark.parametrize("name", ["mediapipe", "deeplab_v3_1_default_1", "ch_PP-OCRv3_det_infer"])
def test_real_files_saved_in_the_blocked_layout(name, tmp_path):
    original = outside(f"onnx/{name}.onnx")
    ports = session(original)
    image, of = ports.get_inputs()[0], ports.get_outputs()[0].name
    shape = [n if isinstance(n, int) else 64 if axis else 1 for axis, n in enumerate(image.shape)]
    feeds = {image.name: noise(shape)}
    seed = noise(ports.run([of], feeds)[0].shape)
    files = optimised(original, tmp_path / "blocked.onnx"), original
    found, expected = (pull_back(path, of, feeds, seed)[1] for path in files)
    assert expected.any()
    assert distance(found, expected) < 0.01


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([FEEDS, {"input": noise((1, 3, 16, 16), 2)}])

    def get_next(self):
        return next(self.feeds, None)


def static(form, activations, per_channel):
    return lambda source, path: quantization.quantize_static(
        source,
        path,
        Calibration(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=per_channel,
        reduce_range=True,  # Or onnxruntime's own kernels saturate on some processors.
    )


QUANTISERS = {
    "qdq": static("QDQ", "QInt8", per_channel=True),
    "qlinear": static("QOperator", "QUInt8", per_channel=False),
    "qlinear-per-channel": static("QOperator", "QUInt8", per_channel=True),
    "dynamic": lambda source, path: quantization.quantize_dynamic(source, path, reduce_range=True),
}


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("quantiser", QUANTISERS)
def test_quantised_files_get_straight_through_gradients(mixed, tmp_path, quantiser, fuse):
    QUANTISERS[quantiser](mixed, path := tmp_path / "int8.onnx")
    path = optimised(path, tmp_path / "fused.onnx") if fuse else path
    value, found = pull_back(path, "logits", FEEDS, SEED)
    assert distance(value, session(path).run(None, FEEDS)[0]) < 0.02
    assert distance(found, pull_back(mixed, "logits", FEEDS, SEED)[1]) < 0.3
    assert is_straight_through(vjp(path, "logits", ["input"]))
    assert not is_straight_through(vjp(mixed, "logits", ["input"]))


@pytest.mark.parametrize(
    ("scale", "zero", "values", "slopes"),
    [
        (0.1, -128, [0, 0, 0.3, 25.5], [0, 1, 1, 1]),
        (6 / 255, -128, [0, 0, 0.2588, 6], [0, 1, 1, 0]),
        (0.1, 0, [-12.8, 0, 0.3, 12.7], [1, 1, 1, 1]),
    ],
)
def test_saturation_stops_gradients_only_where_it_stands_for_a_relu(scale, zero, values, slopes):
    nodes = [
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    feeds = {"x": np.float32([-20, 0, 0.26, 30])}
    model = model_of(nodes, feeds, ["y"], {"scale": np.float32(scale), "zero": np.int8(zero)})
    value, found = pull_back(model, "y", feeds, np.ones(4, np.float32))
    np.testing.assert_allclose(value, values, 1e-3)
    np.testing.assert_allclose(found, slopes, 1e-6)


def test_four_bit_weights_are_differentiated_exactly():
    packed = np.random.default_rng(0).integers(0, 256, (3, 2, 8), np.uint8)
    sizes = {"K": 32, "N": 3, "bits": 4, "block_size": 16}
    example = case("com.microsoft.MatMulNBits", x(2, 32), packed, w(6), **sizes)
    check(example.model, example.feeds, step=0.01)


def test_external_data(mixed, tmp_path):
    path = tmp_path / "split.onnx"
    onnx.save(onnx.load(mixed), path, save_as_external_data=True, size_threshold=0)
    found, expected = (pull_back(file, "logits", FEEDS, SEED)[1] for file in (path, mixed))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(InvalidInputError, match="external file that was not loaded"):
        vjp(onnx.load(path, load_external_data=False), "logits", ["input"])


def test_local_functions_nest_and_pass_attributes():
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    leaky, call = (
        make_node("LeakyRelu", ["a"], ["b"]),
        make_node("Inner", ["a"], ["t"], domain="local"),
    )
    for node, name, source in ((leaky, "alpha", "leak"), (call, "leak", "outer_leak")):
        node.attribute.add(name=name, ref_attr_name=source, type=onnx.AttributeProto.FLOAT)
    square = make_node("Mul", ["t", "a"], ["b"])
    functions = [
        helper.make_function("local", "Inner", ["a"], ["b"], [leaky], opsets, ["leak"]),
        helper.make_function(
            "local", "Outer", ["a"], ["b"], [call, square], opsets, ["outer_leak"]
        ),
    ]
    nodes = [
        make_node("Outer", ["x"], ["t"], domain="local", outer_leak=0.3),
        make_node("Outer", ["t"], ["y"], domain="local", outer_leak=0.5),
    ]
    feeds = {"x": x(8).value}
    check(model_of(nodes, feeds, ["y"], functions=functions), feeds)


def subgraph(nodes, inputs, outputs):
    ports = [[helper.make_empty_tensor_value_info(n) for n in names] for names in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *ports)


@pytest.mark.parametrize("condition", ["fixed", "measured"])
def test_branches(condition):
    branches = {
        f"{arm}_branch": subgraph([make_node(operator, ["x"], [arm])], [], [arm])
        for arm, operator in (("then", "Sin"), ("else", "Exp"))
    }
    nodes = [
        make_node("ReduceMax", ["x"], ["top"], keepdims=0),
        make_node("Greater", ["top", "zero"], ["measured"]),
        make_node("If", [condition], ["y"], **branches),
    ]
    feeds = {"x": x(6).value}
    check(model_of(nodes, feeds, ["y"], {"fixed": False, "zero": np.float32(0)}), feeds)


def test_loops_of_known_length_and_lists():
    steps = [
        make_node("Identity", ["going"], ["again"]),
        make_node("SequenceAt", ["rows", "turn"], ["row"]),
        make_node("Mul", ["product", "row"], ["next"]),
        make_node("Sin", ["next"], ["each"]),
    ]
    body = subgraph(steps, ["turn", "going", "product"], ["again", "next", "each"])
    body.input[0].CopyFrom(helper.make_tensor_value_info("turn", onnx.TensorProto.INT64, []))
    nodes = [
        make_node("SplitToSequence", ["x"], ["rows"], keepdims=0),
        make_node("SequenceLength", ["rows"], ["count"]),
        make_node("Loop", ["count", "yes", "ones"], ["y", "all"], body=body),
        make_node("SequenceEmpty", [], ["none"]),
        make_node("SequenceInsert", ["none", "y"], ["one"]),
        make_node("ConcatFromSequence", ["one"], ["stacked"], axis=0, new_axis=1),
    ]
    feeds = {"x": x(3, 4).value}
    check(model_of(nodes, feeds, ["stacked", "all"], {"yes": True, "ones": w(4)}), feeds)


def test_scores_that_survive_suppression_have_gradients():
    """End-to-end detectors give as many rows as the data decides."""
    nodes = [
        make_node("Sigmoid", ["x"], ["scores"]),
        make_node("NonMaxSuppression", ["boxes", "scores", "most", "iou"], ["kept"]),
        make_node("GatherND", ["scores", "kept"], ["best"]),
        make_node("Unsqueeze", ["best", "last"], ["column"]),
        make_node("Concat", ["column", "column"], ["y"], axis=1),
    ]
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6], [8, 8, 9, 9]]])
    weights = {"boxes": boxes, "most": [9], "iou": np.float32([0.5]), "last": [1]}
    feeds = {"x": x(1, 1, 4).value}
    check(model_of(nodes, feeds, ["y"], weights), feeds)


def test_half_precision_and_byte_inputs_become_float32():
    nodes = [
        make_node("Cast", ["pixels"], ["half"], to=onnx.TensorProto.FLOAT16),
        make_node("Constant", [], ["tiny"], value=numpy_helper.from_array(np.float16(2**-14))),
        make_node("Mul", ["half", "tiny"], ["small"]),
        make_node("Mul", ["small", "tiny"], ["y"]),
    ]
    model = model_of(nodes, {"pixels": np.zeros(2, np.uint8)}, ["y"])
    _, found = pull_back(model, "y", {"pixels": np.float32([1, 2])}, np.ones(2, np.float32))
    assert found.tolist() == [2**-28] * 2  # In float16 this is zero.


def test_a_trunk_takes_any_size_though_the_whole_model_does_not():
    nodes = [
        make_node("Conv", ["x", "kernel"], ["features"], auto_pad="SAME_UPPER", strides=[2, 2]),
        make_node("Reshape", ["features", "flat"], ["y"], name="flatten"),
    ]
    weights = {"kernel": w(2, 3, 3, 3), "flat": [1, 32]}
    model = model_of(nodes, {"x": noise((1, 3, 8, 8))}, ["y"], weights)
    larger = {"x": (1, 3, 21, 12)}
    assert canonical(model, larger, ["features"])["features"].shape == (1, 2, 11, 6)
    with pytest.raises(
        InvalidInputError, match=r"Reshape \(node 'flatten'\).*exported at one size"
    ):
        canonical(model, larger)
