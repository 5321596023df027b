"""Small files in place of the models and photos that the manual leaves to its readers."""

import shutil

import numpy as np
from PIL import Image

from pellucid import demo
from tests.docs import ROOT
from tests.vision import tiny_models as tiny

NAMED = {1: "goldfish", 281: "tabby, tabby cat", 285: "Egyptian cat", 340: "zebra", 954: "banana"}
LABELS = [NAMED.get(index, f"class {index}") for index in range(1000)]


def imagenet_classifier(labelled=True):
    """A thin network with a ResNet's sizes, and its names for the layers that examples use."""
    rng, graph = np.random.default_rng(0), tiny.Graph()

    def layer(x, before, stride, name=None):
        kernel = rng.normal(0, (2 / (9 * before)) ** 0.5, (8, before, 3, 3))
        shape = {"kernel_shape": [3, 3], "strides": [stride] * 2, "pads": [1] * 4}
        return graph.add("Relu", graph.add("Conv", x, kernel, **shape), name=name)

    x = layer("input", 3, 2, "act1")
    x = graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], name="maxpool")
    for stride in (1, 2, 1, 2, 1, 1, 2, 1):
        x = layer(x, 8, stride)
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add("Gemm", x, rng.normal(0, 1, (8, 1000)), np.zeros(1000), name="logits")
    card = {"preset": "imagenet", "labels": LABELS} if labelled else None
    return graph.model({"input": ["batch", 3, 224, 224]}, {"logits": ["batch", 1000]}, card)


def vision_models():
    """By their names in the catalog."""
    return {
        "resnet": imagenet_classifier(),
        "demo-resnet": imagenet_classifier(),
        "yolox": tiny.detector(),
        "deeplab": tiny.segmenter(),
    }


def fill_hub_cache(home):
    models = {
        "timm--resnet18.a1_in1k": imagenet_classifier(),
        "timm--resnet50.a1_in1k": imagenet_classifier(),
        "facebook--detr-resnet-50": tiny.detector(),
    }
    for name, model in models.items():
        tiny.save(model, home / "hub" / "v1" / name / "model.onnx")


def copy_real_files(folder):
    """What a checkout has, and the photos that the README copies to its top."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(demo.FOLDER, folder / "src/pellucid/demo")
    for photo in (demo.CAT, demo.COFFEE):
        shutil.copy(photo, folder)


def write_stand_ins(folder):
    """Returns their names."""
    before = set(folder.iterdir())
    for name in ("net", "model", "resnet18", "squeezenet"):
        tiny.save(imagenet_classifier(labelled=False), folder / f"{name}.onnx")
    tiny.save(tiny.detector(card=None), folder / "yolov8n.onnx")
    tiny.save(tiny.segmenter(card=None), folder / "deeplab.onnx")
    (folder / "classes.txt").write_text("\n".join(LABELS))
    (folder / "coco.txt").write_text("person\nbicycle\n")
    (folder / "voc.txt").write_text("background\nperson\ncat\n")
    Image.fromarray(tiny.scene()).resize((640, 480)).save(folder / "photo.jpg")
    Image.fromarray(tiny.photo(96, 96)).save(folder / "swirls.jpg")
    for seed in range(12):
        labelled = folder / "photos" / ("goldfish", "zebra")[seed % 2]
        labelled.mkdir(parents=True, exist_ok=True)
        Image.fromarray(tiny.photo(seed=seed)).save(labelled / f"{seed}.jpg")
    return {path.name for path in set(folder.iterdir()) - before}
