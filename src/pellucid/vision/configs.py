"""Card fields from what others ship with a model: timm, transformers and Ultralytics."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from pellucid.vision.card import METADATA_KEY
from pellucid.vision.presets import PRESETS

Fields = dict[str, Any]
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}
# These end each query's logits with "no object". DETR's other relatives score by sigmoid.
_SOFTMAX_DETECTORS = ("detr", "yolos", "table-transformer")
_CONVNEXT_WARPS_FROM = 384


def is_model_config(config: Any) -> bool:
    """Whether a config.json is timm's or transformers', and not some other program's."""
    return isinstance(config, Mapping) and any(
        key in config for key in ("pretrained_cfg", "model_type", "id2label")
    )


def from_config(config: Mapping[str, Any]) -> Fields:
    return _from_timm(config) if "pretrained_cfg" in config else _from_transformers(config)


def from_preprocessor(config: Mapping[str, Any]) -> Fields:
    """The fields in a transformers preprocessor_config.json."""
    fields: Fields = {"filter": _PILLOW_FILTERS.get(config.get("resample", 2), "bilinear")}
    scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    offset = 1 if config.get("rescale_offset") else 0
    # MobileViT's processor, the one that flips channels, lists a mean that it never uses.
    normalizes = config.get("do_normalize", "do_flip_channel_order" not in config)
    if not normalizes or ("image_mean" in config and "image_std" in config):
        mean, std = (config["image_mean"], config["image_std"]) if normalizes else (0, 1)
        white = round(255 * scale, 6)
        pixel_range = 1 if white < 255 else 255
        fields["pixel_range"] = pixel_range
        fields["mean"] = [(m + offset) * pixel_range / white for m in _listed(mean)]
        fields["std"] = [s * pixel_range / white for s in _listed(std)]
        if config.get("include_top"):  # EfficientNet's processor divides a second time.
            fields["std"] = [a * b for a, b in zip(fields["std"], _listed(std), strict=True)]
    fields["channel_order"] = "bgr" if config.get("do_flip_channel_order") else "rgb"
    return fields | _resizing(config)


def from_metadata(metadata: Mapping[str, str]) -> Fields:
    """Our own card in an ONNX file's metadata, over any labels and settings of Ultralytics."""
    fields: Fields = {}
    for key in ("names", "labels"):
        if isinstance(names := _literal(metadata.get(key)), list | dict):
            fields["labels"] = names
    if "ultralytics" in (metadata.get("author", "") + metadata.get("description", "")).lower():
        fields |= _from_ultralytics(metadata)
    if METADATA_KEY in metadata:
        fields |= json.loads(metadata[METADATA_KEY])
    return fields


def _from_timm(config: Mapping[str, Any]) -> Fields:
    trained = config["pretrained_cfg"]
    fields = {
        "pixel_range": 1,
        "mean": trained["mean"],
        "std": trained["std"],
        "channel_order": "rgb",
        "size": trained["input_size"][1:],
        "resize": "crop",
        "crop_fraction": min(trained.get("crop_pct", 0.875), 1),
        "filter": trained.get("interpolation", "bicubic"),
    }
    if trained.get("crop_mode") == "squash":
        fields["resize"] = "stretch"
    if trained.get("crop_mode") == "border":
        fields |= {"resize": "letterbox", "pad_value": round(255 * trained["mean"][0])}
    return fields | {"labels": config.get("label_names") or trained.get("label_names")}


def _from_transformers(config: Mapping[str, Any]) -> Fields:
    fields = {"labels": config.get("id2label")}
    meanings = {"multi_label_classification": "sigmoid", "regression": "none"}
    fields["activation"] = meanings.get(config.get("problem_type") or "")
    if any(name.endswith("ForObjectDetection") for name in config.get("architectures") or ()):
        softmax = config.get("model_type") in _SOFTMAX_DETECTORS
        fields |= {"head": "detr", "activation": "softmax" if softmax else "sigmoid"}
    return fields


def _resizing(config: Mapping[str, Any]) -> Fields:
    size = config.get("size")
    if size is None:
        return {}
    crop = config.get("crop_size") if config.get("do_center_crop") else None
    if isinstance(size, int):  # The older form means a square or an edge, by the processor.
        is_edge = crop or "crop_pct" in config or "max_size" in config
        square = {"height": size, "width": size}
        size = (
            {"shortest_edge": size, "longest_edge": config.get("max_size")} if is_edge else square
        )
    if "max_height" in size:
        padded = [size["max_height"], size["max_width"]]
        return {"resize": "letterbox", "pad_position": "corner", "size": padded}
    if "shortest_edge" not in size:
        exact = [size["height"], size["width"]]
        cut = _pair(crop) if crop else exact
        return {"resize": "stretch", "size": cut, "crop_fraction": min(cut[0] / exact[0], 1)}
    edge = size["shortest_edge"]
    if "crop_pct" in config and not crop:
        if edge >= _CONVNEXT_WARPS_FROM:
            return {"resize": "stretch", "size": edge}
        return {"resize": "crop", "size": edge, "crop_fraction": config["crop_pct"] or 0.875}
    if crop:
        fraction = min(_pair(crop)[0] / edge, 1)
        return {"resize": "crop", "size": _pair(crop), "crop_fraction": fraction}
    return {"resize": "fit", "shortest_edge": edge, "longest_edge": size.get("longest_edge")}


def _from_ultralytics(metadata: Mapping[str, str]) -> Fields:
    fields: Fields = {"size": _literal(metadata.get("imgsz"))}
    if metadata.get("task") == "classify":
        return fields | PRESETS["unit"] | {"resize": "crop", "crop_fraction": 1}
    if keypoints := _literal(metadata.get("kpt_shape")):
        fields["extra_columns"] = keypoints[0] * keypoints[1]
    if metadata.get("task") == "obb":
        fields["task"] = "features"  # Rotated boxes would be misread as upright ones.
    return fields | {"preset": "yolov8"}


def _literal(text: str | None) -> Any:
    try:
        return ast.literal_eval(text or "None")
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return None


def _listed(value: Any) -> list[float]:
    return value if isinstance(value, list) else [value]


def _pair(size: Any) -> list[int]:
    return [size, size] if isinstance(size, int) else [size["height"], size["width"]]
