"""Accuracy on real photos, and agreement with timm's and transformers' own pipelines."""

import argparse
from collections.abc import Iterator

import numpy as np
from PIL import Image

from benchmarks.harness import DATA, print_table
from pellucid.vision import evaluate, load_model, read_image
from pellucid.vision.paths import list_images

IMAGENET, COCO = DATA / "photos/imagenet", DATA / "photos/coco"
DETR = "facebook/detr-resnet-50"
# Pascal VOC's classes in DeepLab's order, spelt as COCO spells them.
VOC = [
    *("background", "airplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "dining table", "dog", "horse", "motorcycle", "person", "potted plant", "sheep"),
    *("couch", "train", "tv"),
]


def timm_agreement(name: str) -> tuple[float, float, int]:
    """The share of equal top classes, the largest gap between probabilities, and the photos."""
    import timm
    import torch

    theirs = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    ours, photos = load_model(f"hf:timm/{name}"), list_images(IMAGENET)
    found = np.array([ours.class_probabilities(photo) for photo in photos])
    with torch.inference_mode():
        tensors = (transform(Image.open(photo).convert("RGB"))[None] for photo in photos)
        expected = torch.cat([theirs(tensor).softmax(1) for tensor in tensors]).numpy()
    same = found.argmax(axis=1) == expected.argmax(axis=1)
    return float(same.mean()), float(np.abs(found - expected).max()), len(photos)


def detr_agreement(count: int) -> tuple[int, float, float]:
    """How many boxes were compared, and the largest gaps in pixels and in score."""
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained(DETR)
    theirs, ours = (
        AutoModelForObjectDetection.from_pretrained(DETR).eval(),
        load_model(f"hf:{DETR}"),
    )
    gaps = []
    for pixels in map(read_image, list_images(COCO / "images")[:count]):
        height, width = pixels.shape[:2]
        with torch.inference_mode():
            outputs = theirs(**processor(pixels, return_tensors="pt"))
        (expected,) = processor.post_process_object_detection(outputs, -1, [(height, width)])
        by_query = {found.cell.position[1]: found for found in ours.detect(pixels, threshold=0)}
        for query in np.flatnonzero(expected["scores"] > 0.5):
            found = by_query[query]
            if found.index != expected["labels"][query]:
                raise AssertionError(f"transformers gives another class than {found}")
            box = expected["boxes"][query].numpy().clip(0, (width, height, width, height))
            gaps.append(
                (np.abs(box - found.box).max(), abs(expected["scores"][query] - found.score))
            )
    return len(gaps), *np.max(gaps, axis=0).tolist()


def classifiers() -> Iterator[list[object]]:
    sources = [("hf:timm/resnet18.a1_in1k", None), ("hf:timm/resnet50.a1_in1k", None)]
    for source, preset in [*sources, (DATA / "onnx/SqueezeNet_fp16.onnx", "caffe")]:
        scores = evaluate(load_model(source, preset), IMAGENET, shift=0).scores
        yield [str(source).rpartition("/")[2], *scores.metrics.values()]


def detectors(with_detr: bool) -> Iterator[list[object]]:
    sources = [(DATA / "onnx/yolox_nano.onnx", "yolox"), (DATA / "onnx/yolov8n_int8.onnx", None)]
    for source, preset in sources + [(f"hf:{DETR}", None)] * with_detr:
        scores = evaluate(load_model(source, preset), COCO, shift=0).scores
        yield [str(source).rpartition("/")[2], *scores.metrics.values()]


def deeplab_scores() -> tuple[float, float]:
    """The IoU of `person`, and the mean over VOC's classes."""
    model = load_model(DATA / "onnx/deeplab_v3_1_default_1.onnx", "signed", labels=VOC)
    scores = evaluate(model, COCO, shift=0).scores
    return next(c.score for c in scores.classes if c.label == "person"), scores.metrics["mean_iou"]


def main(with_detr: bool = False) -> None:
    print_table("Classifiers on the ImageNet photos", ["model", "top-1", "top-5"], classifiers())
    print_table(
        "Agreement with timm's pipeline (target: 0.99)",
        ["model", "same top-1", "largest gap in a probability", "photos"],
        ([name, *timm_agreement(name)] for name in ("resnet18.a1_in1k", "resnet50.a1_in1k")),
    )
    header = ["model", "mAP", "mAP at IoU 0.5", "precision", "recall"]
    print_table("Detectors on the COCO photos", header, detectors(with_detr))
    header = ["model", "person IoU (target: 0.53)", "mean IoU"]
    print_table("Segmentation of the COCO photos", header, [["deeplab_v3", *deeplab_scores()]])
    if with_detr:
        header = ["boxes above 0.5", "largest gap, pixels", "largest gap in score"]
        print_table("DETR against transformers, on 8 photos", header, [detr_agreement(8)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detr", action="store_true", help="add DETR, which takes a few minutes")
    main(parser.parse_args().detr)
