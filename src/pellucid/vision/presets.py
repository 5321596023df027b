"""Named sets of card fields, for the ways in which models are commonly trained."""

from typing import Any

from pellucid.errors import InvalidInputError, suggest

_UNIT: dict[str, Any] = {
    "pixel_range": 1,
    "mean": (0,),
    "std": (1,),
    "channel_order": "rgb",
    "resize": "stretch",
    "filter": "bilinear",
}
_RAW = _UNIT | {"pixel_range": 255}
_IMAGENET_SCALING = _UNIT | {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_CROP = {"resize": "crop", "crop_fraction": 0.875}
_LETTERBOX = {"resize": "letterbox", "pad_value": 114, "pad_position": "center"}

PRESETS: dict[str, dict[str, Any]] = {
    "imagenet": _IMAGENET_SCALING | _CROP,
    "caffe": _RAW | _CROP | {"mean": (103.939, 116.779, 123.68), "channel_order": "bgr"},
    "unit": _UNIT,
    "signed": _UNIT | {"mean": (0.5,), "std": (0.5,)},
    "raw": _RAW,
    "yolov5": _UNIT | _LETTERBOX,
    "yolov8": _UNIT | _LETTERBOX,
    "yolox": _RAW | _LETTERBOX | {"channel_order": "bgr", "pad_position": "corner"},
    "ssd": _RAW | {"mean": (127,), "std": (128,)},
    "detr": _IMAGENET_SCALING | {"resize": "fit", "shortest_edge": 800, "longest_edge": 1333},
}


def preset_fields(name: str) -> dict[str, Any]:
    if name not in PRESETS:
        raise InvalidInputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    return PRESETS[name]
