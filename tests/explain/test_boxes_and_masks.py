import numpy as np
import onnx
import pytest
from PIL import Image

from pellucid import Client
from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.explain import DetectedBox, Region, Weighted, explain, explain_targets
from pellucid.explain.methods import METHODS
from pellucid.explain.targets import Target
from pellucid.vision import load_model
from tests.explain.networks import correlation, loaded, share_within
from tests.outside import outside
from tests.vision.tiny_models import (
    BLUE_BOX,
    RED_BOX,
    Graph,
    classifier,
    detector,
    save,
    scene,
    segmenter,
)

QUICK = {"smoothgrad": {"samples": 4, "noise": 0.01}, "integrated-gradients": {"steps": 8}}


def around(box, margin=12):
    return np.add(box, [-margin, -margin, margin, margin])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("build", [detector, segmenter])
def test_each_object_is_explained_by_its_own_pixels(build, method, tmp_path):
    model = loaded(build(), tmp_path)
    red, blue = explain_targets(model, scene(), method, ["red", "blue"], **QUICK.get(method, {}))
    assert share_within(red, around(RED_BOX)) > 0.9
    assert share_within(blue, around(BLUE_BOX)) > 0.9


def test_boxes_are_counted_as_detect_gives_them(tmp_path):
    model = loaded(detector(), tmp_path)
    for rank, detection in enumerate(model.detect(scene())):
        why = explain(model, scene(), target=DetectedBox(rank))
        assert (why.method, why.target.box) == ("hirescam", tuple(detection.box))
        assert why.value == pytest.approx(detection.score)
    with pytest.raises(InvalidInputError, match=r"finds 2 boxes.*blue, red"):
        explain(model, scene(), target=DetectedBox(2))
    with pytest.raises(InvalidInputError, match="finds: nothing"):
        explain(model, np.full((64, 64, 3), 255, np.uint8))


def test_a_score_that_is_a_product_has_the_products_gradient():
    target = Target("box", "", 0, "", np.array([2]), np.ones(1, np.float32), gate=0)
    scores = np.array([[0.5, 0.9, 0.25]], np.float32)
    assert target.value(scores) == 0.125
    assert target.seed(scores).tolist() == [[0.25, 0, 0.5]]


@pytest.mark.parametrize("method", ["hirescam", "gradcam", "gradcam++"])
def test_a_region_narrows_a_class(method, tmp_path):
    model = loaded(segmenter(), tmp_path)
    left_half = (32, 16, 48, 48)
    why = explain(model, scene(), method, Region(box=left_half))
    assert why.target.label == "red"
    assert share_within(why, around(left_half, 3)) > 0.95
    for box in [(200, 0, 300, 50), (0, 0, np.inf, 50)]:
        with pytest.raises(InvalidInputError, match="covers nothing"):
            explain(model, scene(), target=Region("red", box))
    with pytest.raises(InvalidInputError, match="x1, y1, x2, y2"):
        Region("red", (0, 0, 9))
    with pytest.raises(InvalidInputError, match=r"mask has \(background\)"):
        explain(model, np.full((64, 64, 3), 255, np.uint8), target="red")


def test_a_mask_of_one_channel(tmp_path):
    why = explain(loaded(segmenter(classes=1), tmp_path), scene())
    assert why.target.label == "red"
    assert share_within(why, around(RED_BOX, 3)) > 0.95


@pytest.mark.parametrize("method", ["hirescam", "occlusion"])
def test_a_mask_whose_graph_picks_the_classes_itself(method, tmp_path):
    proto = segmenter()
    picks = onnx.helper.make_node("ArgMax", ["logits"], ["mask"], axis=1, keepdims=0)
    proto.graph.node.append(picks)
    output = onnx.helper.make_tensor_value_info("mask", onnx.TensorProto.INT64, ["batch", 64, 64])
    proto.graph.output[0].CopyFrom(output)
    models = [loaded(each, tmp_path) for each in (proto, segmenter())]
    picked, plain = (explain(model, scene(), method, "blue") for model in models)
    np.testing.assert_allclose(picked.values, plain.values, atol=1e-6)
    del proto.metadata_props[:]
    unlabelled = load_model(save(proto, tmp_path / "bare.onnx"), "unit")
    with pytest.raises(InvalidInputError, match="from 0 to 2"):
        explain(unlabelled, scene(), method, Region(9, RED_BOX))


def test_a_class_with_its_own_sigmoid_is_explained_where_the_mask_has_it(tmp_path):
    graph = Graph()  # On white, both classes are unlikely, and red is the less so.
    mix = np.array([[0.0, -8, 8], [8, -8, 0]])[:, :, None, None]
    graph.add("Conv", "input", mix, [-6.0, -4], name="logits")
    card = {"preset": "unit", "activation": "sigmoid", "labels": ["blue", "red"]}
    shapes = {"input": [1, 3, 96, 128]}, {"logits": [1, 2, 96, 128]}
    model = loaded(graph.model(*shapes, card), tmp_path)
    why = explain(model, scene(), "saliency", "red")
    np.testing.assert_array_equal(why.values > 0, model.segment(scene()).mask == 1)
    assert explain(model, scene(), "saliency", Region(box=(0, 0, 9, 9))).target.label == "red"


def test_a_box_of_a_classifier_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="task is 'classify'"):
        explain(loaded(classifier(), tmp_path), scene(), target=DetectedBox(0))


@pytest.mark.parametrize(("name", "preset"), [("yolox_nano", "yolox"), ("yolov8n_int8", None)])
def test_real_detectors_maps_lie_in_their_boxes(name, preset):
    model = load_model(outside(f"onnx/{name}.onnx"), preset=preset)
    image = outside("photos/coco/images/000000000872.jpg")
    # The two people overlap, and only a method that weights each position tells them apart.
    for method, boxes in [("hirescam", 2), ("gradcam", 1)]:
        for why in explain_targets(model, image, method, [DetectedBox(n) for n in range(boxes)]):
            assert share_within(why, why.target.box) > 0.6
            assert why.value == pytest.approx(why.probability, abs=0.05)
            assert ("straight-through" in why.graph) == ("int8" in name)


def test_deeplabs_map_lies_on_the_person():
    model = load_model(outside("onnx/deeplab_v3_1_default_1.onnx"), preset="signed")
    image = outside("photos/coco/images/000000000785.jpg")
    why = explain(model, image)
    on_photo = why.placement.map_to_photo(why.values)
    assert why.target.index == 15
    assert on_photo[model.segment(image).mask == 15].sum() > 0.7 * on_photo.sum()


def choosing_detector(selection):
    """The tiny detector, ending in rows of box, score and class that the graph itself chooses."""
    proto, graph = (
        detector(card={"preset": "yolov8", "head": "end-to-end", "labels": ["red", "blue"]}),
        Graph(),
    )
    graph.nodes, graph.weights = list(proto.graph.node), list(proto.graph.initializer)
    rows = graph.add("Transpose", "output", perm=[0, 2, 1])
    centres, sizes, classes = (graph.add("Slice", rows, [at], [at + 2], [2]) for at in (0, 2, 4))
    half = graph.add("Mul", sizes, 0.5)
    boxes = graph.add(
        "Concat", graph.add("Sub", centres, half), graph.add("Add", centres, half), axis=2
    )
    best = graph.add("ReduceMax", classes, axes=[2])
    winner = graph.add("Cast", graph.add("ArgMax", classes, axis=2), to=onnx.TensorProto.FLOAT)
    scores = graph.add("Reshape", best, [1, 1, -1])
    if selection == "TopK":
        graph.add("Constant", name="count", value_ints=[8])
        graph.nodes.append(onnx.helper.make_node("TopK", [scores, "count"], ["top", "order"]))
        kept = graph.add("Reshape", "order", [-1])
    else:
        kept = graph.add(
            "Gather", graph.add(selection, boxes, scores, [8], [0.5], [0.0]), 2, axis=1
        )
    graph.add("Gather", graph.add("Concat", boxes, best, winner, axis=2), kept, axis=1, name="kept")
    found = graph.model(
        {"input": [1, 3, 64, 64]}, {"kept": [1, 8 if selection == "TopK" else "n", 6]}
    )
    found.metadata_props.extend(proto.metadata_props)
    return found


@pytest.mark.parametrize("method", ["hirescam", "saliency", "integrated-gradients", "occlusion"])
@pytest.mark.parametrize("selection", ["TopK", "NonMaxSuppression"])
def test_a_box_is_traced_through_the_graphs_own_suppression(selection, method, tmp_path):
    image = scene()
    image[48:80, 64:96] = (0, 20, 255)  # So that the two scores differ.
    models = [loaded(each, tmp_path) for each in (choosing_detector(selection), detector())]
    chosen, plain = (
        explain(model, image, method, "blue", **QUICK.get(method, {})) for model in models
    )
    assert share_within(chosen, around(BLUE_BOX)) > 0.9
    assert correlation(chosen.values, plain.values) > 0.99


def test_a_box_that_cannot_be_traced_does_not_stop_a_folder(tmp_path):
    model, tied = save(choosing_detector("NonMaxSuppression"), tmp_path / "nms.onnx"), scene()
    apart = scene()
    apart[48:80, 64:96] = (0, 20, 255)
    for name, pixels in {"tied.png": tied, "apart.png": apart}.items():
        Image.fromarray(pixels).save(tmp_path / name)
    found = Client.local().explain_all(str(model), tmp_path.glob("*.png"), targets=["blue"]).wait()
    assert [why.image for why in found.maps] == [str(tmp_path / "apart.png")]
    assert repr(found) == "<1 map(s), and 1 photo(s) that failed>"
    assert "not unique" in str(found.errors[str(tmp_path / "tied.png")])


def test_weights_are_refused_where_the_photo_decides_the_rows(tmp_path):
    model = loaded(choosing_detector("NonMaxSuppression"), tmp_path)
    with pytest.raises(UnsupportedError, match="Explain a box"):
        explain(model, scene(), target=Weighted(np.ones((8, 6))))
