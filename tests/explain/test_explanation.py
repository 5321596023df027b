import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import CancelledError, InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.explain import Weighted, explain, explain_targets, graphs, list_layers
from pellucid.explain.methods import METHODS
from pellucid.explain.passes import TwoPasses
from pellucid.vision import load_model
from tests.explain.networks import distance, loaded, share_within
from tests.outside import outside
from tests.vision.tiny_models import RED_BOX, Graph, classifier, photo, scene

PHOTO = photo()
QUICK = {"smoothgrad": {"samples": 4}, "integrated-gradients": {"steps": 4}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return loaded(classifier(), tmp_path_factory.mktemp("classifier"))


def redness(tmp_path, extra=None, **card):
    """Class 0 counts red pixels, and class 1 is the same on every photo."""
    graph = Graph()
    mix = np.reshape([1, -0.5, -0.5], (1, 3, 1, 1))
    red = graph.add("Relu", graph.add("Conv", "input", mix, np.full(1, -0.1)), name="red")
    pooled = graph.add("Flatten", graph.add("GlobalAveragePool", red))
    pooled = extra(graph, pooled) if extra else pooled
    graph.add("Gemm", pooled, np.array([[80.0, 0]]), np.array([0.0, 2]), name="logits")
    card = {"preset": "unit", "labels": ["red", "other"]} | card
    return loaded(graph.model({"input": [1, 3, 48, 48]}, {"logits": [1, 2]}, card), tmp_path)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_every_method_finds_what_the_model_looks_at(method, resize, tmp_path):
    options = {"noise": 0.01} if method == "smoothgrad" else {}
    why = explain(redness(tmp_path, resize=resize), scene(), method, "red", **options)
    margin = 12 if method == "occlusion" else 3
    assert share_within(why, np.add(RED_BOX, [-margin, -margin, margin, margin])) > 0.9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "form",
    [
        {"final": "Softmax"},
        {"final": "LogSoftmax"},
        {"final": "Sigmoid"},
        {"layout": "NHWC"},
        {"batch": 3},
    ],
    ids=str,
)
def test_the_logit_is_explained_however_the_file_is_written(method, form, model, tmp_path):
    other = loaded(classifier(**form), tmp_path)
    options = {"samples": 2, "noise": 0} if method == "smoothgrad" else QUICK.get(method, {})
    plain, found = (explain(each, PHOTO, method, **options) for each in (model, other))
    best = other.classify(PHOTO)[0]
    assert (found.target.index, found.target.label) == (best.index, best.label)
    assert found.probability == pytest.approx(best.probability, rel=1e-4)
    assert found.value == pytest.approx(plain.value, rel=1e-4)
    assert distance(found.values, plain.values) < 1e-3


def test_one_logit_explains_two_opposite_classes(tmp_path):
    card = {"preset": "signed", "labels": ["no", "yes"]}
    model = loaded(classifier(1, "Sigmoid", card=card), tmp_path)
    no, yes = explain_targets(model, PHOTO, "gradcam", ["no", "yes"], signed=True)
    assert yes.values.any()
    np.testing.assert_allclose(no.values, -yes.values)
    assert no.probability + yes.probability == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_several_targets_give_what_each_gives_alone(method, model):
    options = QUICK.get(method, {})
    together = explain_targets(model, PHOTO, method, ["Cat", 0, None], **options)
    for target, why in zip([2, "ant", None], together, strict=True):
        alone = explain(model, PHOTO, method, target, **options)
        assert alone.target == why.target
        np.testing.assert_allclose(why.values, alone.values, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("method", ["gradcam", "saliency"])
def test_several_targets_share_one_forward_pass(method, model, monkeypatch):
    calls, forward = [], TwoPasses.forward
    monkeypatch.setattr(TwoPasses, "forward", lambda *given: calls.append(1) or forward(*given))
    assert len(explain_targets(model, PHOTO, method, [0, 1, 2, 3])) == 4
    assert calls == [1]


@given(st.lists(st.integers(-5, 5), min_size=4, max_size=4))
def test_a_weighted_target_is_the_weighted_sum_of_its_classes(model, weights):
    parts = explain_targets(model, PHOTO, "hirescam", range(4), signed=True)
    whole = explain(model, PHOTO, "hirescam", Weighted(weights), signed=True)
    expected = sum(weight * part.values for weight, part in zip(weights, parts, strict=True))
    np.testing.assert_allclose(whole.values, expected, atol=1e-5)


@pytest.mark.parametrize("baseline", ["zero", "black", "grey", "white", "blur"])
def test_integrated_gradients_stop_at_a_tolerance(baseline, model):
    loose, tight = (
        explain(model, PHOTO, "integrated-gradients", tolerance=tolerance, baseline=baseline)
        for tolerance in (0.5, 0.002)
    )
    assert loose.completeness.steps == 16
    assert tight.completeness.error <= 0.002
    assert tight.values.sum() == pytest.approx(tight.completeness.change, rel=0.003)


def test_an_unmet_tolerance_stops_at_the_steps_and_is_reported(model):
    check = explain(model, PHOTO, "integrated-gradients", steps=40, tolerance=1e-12).completeness
    assert check.steps == 40
    assert check.error > 1e-12


def test_smoothgrad_repeats_with_its_seed(model):
    one, again, other = (explain(model, PHOTO, "smoothgrad", samples=8, seed=s) for s in (1, 1, 2))
    np.testing.assert_allclose(one.values, again.values, rtol=1e-4)
    assert distance(one.values, other.values) > 0.01


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_map_is_reported_as_empty(method, tmp_path):
    why = explain(redness(tmp_path), scene(), method, "other", faithfulness=True)
    assert why.empty
    assert not why.values.any()
    assert why.faithfulness is None
    assert why.overlay().size == (128, 96)


def test_occlusion_needs_no_gradient(tmp_path):
    model = redness(tmp_path, lambda graph, x: graph.add("Floor", graph.add("Mul", x, 100.0)))
    with pytest.raises(InvalidInputError, match="Floor"):
        explain(model, scene(), "saliency")
    with pytest.raises(UnsupportedError, match="occlusion"):
        explain(model, scene(), "gradcam")
    assert not explain(model, scene(), "occlusion").empty


def test_a_true_map_beats_random_ones(tmp_path):
    scores = explain(redness(tmp_path), scene(), target="red", faithfulness=True).faithfulness
    assert scores.insertion > scores.random_insertion
    assert scores.deletion < 0.2 < 0.4 < scores.random_deletion


def test_layers_are_listed_and_the_last_is_the_default(model):
    layers = [(e.name, e.channels, e.height, e.width) for e in list_layers(model)]
    assert layers == [("features1", 8, 16, 16), ("features2", 16, 8, 8)]
    assert explain(model, PHOTO).layer == "features2"
    assert explain(model, PHOTO, layer="conv1").grid.shape == (16, 16)


def test_a_model_of_any_size_is_explained_at_each_photos_size(tmp_path):
    model = loaded(classifier(size=None), tmp_path, resize="fit")
    for size in [(96, 160), (64, 32)]:
        assert explain(model, photo(*size)).values.shape == size


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "gradcom"}, "Did you mean 'gradcam'"),
        ({"target": "dgo"}, "Did you mean 'dog'"),
        ({"target": 4}, "from 0 to 3"),
        ({"target": 0.5}, "name or index"),
        ({"target": Weighted([1, 2])}, "2 weights were given"),
        ({"target": Weighted({"cat": 1})}, "finite numbers"),
        ({"layer": "features"}, "Did you mean 'features2'"),
        ({"layer": "xyz"}, "Choose from: conv1, features1"),
        ({"layer": "logits"}, "no map of the image"),
        ({"steps": 5}, "no option 'steps'"),
        ({"method": "smoothgrad", "samples": 10**9}, "<= 10000"),
        ({"method": "smoothgrad", "noise": float("nan")}, "'noise' cannot be"),
        ({"method": "occlusion", "baseline": "pink"}, "Choose from: black"),
        ({"method": "occlusion", "window": 4, "stride": 8}, "at least the stride"),
    ],
)
def test_bad_requests_say_what_to_do(arguments, message, model):
    with pytest.raises(InvalidInputError, match=message):
        explain(model, PHOTO, **arguments)


@pytest.mark.parametrize("targets", ["12", 1])
def test_one_target_is_not_taken_for_a_list(targets, model):
    with pytest.raises(InvalidInputError, match="takes a list"):
        explain_targets(model, PHOTO, targets=targets)


def test_too_many_targets_are_refused(model):
    with pytest.raises(LimitExceededError, match="limit is 100"):
        explain_targets(model, PHOTO, targets=[0] * 101)


def test_progress_rises_and_can_cancel(model):
    seen = []
    explain(model, PHOTO, "Smooth-Grad", faithfulness=True, progress=lambda f, *_: seen.append(f))
    assert seen == sorted(seen)
    assert seen[-1] == 1

    def cancel(*_):
        raise CancelledError("Stopped.")

    with pytest.raises(CancelledError):
        explain(model, PHOTO, "integrated-gradients", steps=2000, progress=cancel)


def test_graphs_are_reused_and_dropped(model, tmp_path, monkeypatch):
    cache = graphs.SizedCache(1, lambda value: value.nbytes)
    monkeypatch.setattr(graphs, "_cache", lambda: cache)
    for _ in range(3):
        explain(model, PHOTO)
    assert cache.misses == 1
    explain(loaded(classifier(seed=1), tmp_path), PHOTO)
    assert len(cache) == 1


def test_a_quantised_file_says_that_its_gradient_is_straight_through(model, tmp_path):
    proto = classifier(final="Softmax")
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(value, dtype), name)
        for name, value, dtype in [("scale", 1 / 64, np.float32), ("zero", 0, np.uint8)]
    )
    nodes = list(proto.graph.node)
    nodes[2].input[0] = "real"
    nodes[2:2] = [
        onnx.helper.make_node("QuantizeLinear", ["features1", "scale", "zero"], ["levels"]),
        onnx.helper.make_node("DequantizeLinear", ["levels", "scale", "zero"], ["real"]),
    ]
    graph = onnx.helper.make_graph(
        nodes, "q", proto.graph.input, proto.graph.output, proto.graph.initializer
    )
    proto.graph.CopyFrom(graph)
    exact, rounded = (explain(each, PHOTO, "saliency") for each in (model, loaded(proto, tmp_path)))
    assert "straight-through" in rounded.graph
    assert "straight-through" not in exact.graph
    assert 0 < distance(rounded.values, exact.values) < 0.2


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("SqueezeNet_fp16", "caffe"),
        ("mnist", "unit"),
        ("mnist_model", "unit"),
        ("ImageClassifier", "unit"),
    ],
)
def test_real_classifiers_are_explained_as_they_are(name, preset):
    model = load_model(outside(f"onnx/{name}.onnx"), preset=preset)
    image = outside("photos/coco/images/000000000285.jpg")
    why = explain(model, image, "integrated-gradients", steps=32)
    assert why.target.index == explain(model, image).target.index == model.classify(image)[0].index
    assert why.completeness.error < 0.1
    assert ("half-precision" in why.graph) == ("fp16" in name)
