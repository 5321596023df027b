"""Settling a card from the graph and from what has been stated, keeping each field's source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import msgspec
import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError, suggest
from pellucid.vision import configs, heads
from pellucid.vision.card import MAX_INPUT_EDGE, USUAL_SIZE, Card
from pellucid.vision.files import sidecar_files
from pellucid.vision.heads.base import Evidence
from pellucid.vision.labels import MALFORMED, read_document, read_labels
from pellucid.vision.network import Network, TensorSpec
from pellucid.vision.overrides import checked_fields
from pellucid.vision.presets import preset_fields
from pellucid.vision.surgery import Shape

GRAPH = "graph"
_USUAL_SIZES = {"classify": USUAL_SIZE, "detect": (640, 640)}
_USUAL_STRIDE = 32
_FEWEST_LEVELS = 192


@dataclass(frozen=True)
class Statement:
    """Checked card fields, and who states them."""

    source: str
    fields: Mapping[str, Any]


def shipped_statements(network: Network) -> Iterator[Statement]:
    """What a model's own files state, weakest first."""
    yield _converted("metadata", configs.from_metadata, network.metadata)
    for name, path in sidecar_files(network.path).items():
        if name.startswith("labels"):
            yield Statement(path.name, {"labels": read_labels(path)})
        elif name.startswith("card"):
            yield Statement(path.name, checked_fields(read_document(path), path.name))
        else:
            convert = configs.from_config if name == "config.json" else configs.from_preprocessor
            # A model is often exported at another size than its config was written for.
            without = "size" if _fixed(network) else ""
            yield _converted(path.name, convert, read_document(path), without)


def _converted(
    source: str, convert: Callable[[Any], configs.Fields], document: Any, without: str = ""
) -> Statement:
    try:
        fields = convert(document)
    except MALFORMED as error:
        raise InvalidInputError(
            f"The model's {source} is not as its library writes it ({error!r}). "
            "Correct it, or remove it and give a preset or a card."
        ) from None
    fields.pop(without, None)
    return Statement(source, checked_fields(fields, source))


def resolve_card(network: Network, statements: Sequence[Statement]) -> tuple[Card, dict[str, str]]:
    """The card, and the source of each field. A later statement wins over an earlier one."""
    draft = _Draft()
    for statement in statements:
        draft.state(statement)
    _settle_input(draft, network)
    _settle_scaling(draft)
    shapes = _settle_task(draft, network)
    _settle_output(draft, network, shapes)
    card = draft.card()
    _check_labels(card, draft.sources)
    return card, draft.sources


class _Draft:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.sources: dict[str, str] = {}

    def set(self, source: str, **fields: Any) -> None:
        self.values |= fields
        self.sources |= dict.fromkeys(fields, source)

    def fill(self, source: str, **fields: Any) -> None:
        """Set those of the fields that nothing has stated."""
        self.set(source, **{k: v for k, v in fields.items() if k not in self.values})

    def state(self, statement: Statement) -> None:
        fields = statement.fields
        if preset := fields.get("preset"):
            self.set(f"preset {preset}", **{"crop_fraction": 1.0} | preset_fields(preset))
        elif "resize" in fields:
            self.set("default", crop_fraction=1.0)
        if "size" in fields and self.values.get("resize") == "fit":  # Which would ignore it.
            self.set(f"size in {statement.source}", resize="stretch")
        # A mean of 0.485 can only be out of 1, and one of 123.7 only out of 255.
        if telling := {*fields.get("mean", ()), *fields.get("std", ())} - {0, 1}:
            pixel_range = 255 if max(telling) > 1 else 1
            self.set(f"mean and std in {statement.source}", pixel_range=pixel_range)
        self.set(statement.source, **fields)

    def card(self) -> Card:
        return msgspec.convert(self.values, Card)


def _fixed(network: Network) -> bool:
    return all((network.image.shape or (None,) * 4)[1:])


def _settle_input(draft: _Draft, network: Network) -> None:
    image = network.image
    batch, *axes = image.shape or (None,) * 4
    if axes[0] in (1, 3) or axes[2] in (1, 3):
        draft.fill(GRAPH, layout="NCHW" if axes[0] in (1, 3) else "NHWC")
    channels, height, width = axes if draft.values.get("layout") != "NHWC" else axes[2:] + axes[:2]
    if channels not in (1, 3, None):
        raise UnsupportedError(
            f"The input {image.name!r} has shape {list(image.shape or ())}, which is neither grey "
            "nor RGB in the card's layout. Use a model of 1 or 3 channels."
        )
    draft.set(GRAPH, input=image.name, dtype=image.dtype, channels=channels or 3, batch=batch)
    if max(height or 0, width or 0) > MAX_INPUT_EDGE:
        raise LimitExceededError(
            f"The model takes {height} x {width} pixels; the limit is {MAX_INPUT_EDGE} an edge. "
            "Export it for a smaller size, and segment in tiles."
        )
    stated = draft.values.get("size")
    if stated and any(
        fixed not in (None, s) for fixed, s in zip((height, width), stated, strict=True)
    ):
        raise InvalidInputError(
            f"The graph is fixed at {height} x {width} pixels, but {draft.sources['size']} gives "
            f"size {stated[0]} x {stated[1]}. Remove the size, or export the model for it."
        )
    if height and width:
        draft.set(GRAPH, size=(height, width))
    elif height or width:
        draft.fill(GRAPH, size=(height or width, width or height))
    if (height or width) and draft.values.get("resize") == "fit":
        draft.set(GRAPH, resize="stretch")


def _settle_scaling(draft: _Draft) -> None:
    if draft.values["dtype"] == "uint8":  # Such a graph scales for itself.
        draft.fill(GRAPH, pixel_range=255)
    card = draft.card()
    for field in ("mean", "std"):
        if (count := len(getattr(card, field))) not in (1, card.channels):
            raise InvalidInputError(
                f"The model has {card.channels} channel(s), but {draft.sources[field]} gives "
                f"{count} values of {field}. Give one for all channels or one for each, or use "
                "the preset unit, signed or raw."
            )
    if "int" in card.dtype and card.pixel_range and not _keeps_levels(card):
        remedy = "Put `mean: [128]` in a card" if card.dtype == "int8" else "Use the preset raw"
        raise InvalidInputError(
            f"The model takes whole numbers ({card.dtype}) and scales them itself, so the scaling "
            f"in {draft.sources['pixel_range']} would ruin its input. {remedy}."
        )


def _keeps_levels(card: Card) -> bool:
    """Whether most levels stay distinct once scaled, rounded and clipped to an integer input."""
    gain, black = card.affine()
    limits = np.iinfo(card.dtype)
    low, high = np.clip([black, black + 255 * gain], limits.min, limits.max)
    return bool(((high - low) / np.maximum(gain, 1) >= _FEWEST_LEVELS).all())


def _settle_task(draft: _Draft, network: Network) -> dict[str, Shape]:
    """Settle the task and the size. Returns the outputs' shapes at that size."""
    card = draft.card()
    if card.output and card.output not in network.final_ops:
        raise InvalidInputError(
            f"The model has no output {card.output!r}. {suggest(card.output, network.final_ops)}"
        )
    size = card.size or USUAL_SIZE
    shapes = network.output_shapes(card.layout, card.channels, size)
    draft.fill(GRAPH, task="detect" if card.head else _task(card, network, shapes, size))
    task = draft.values["task"]
    if card.resize == "fit":
        draft.set(draft.sources["resize"], size=None)
    elif card.size is None and task in _USUAL_SIZES:
        draft.set("default", size=_USUAL_SIZES[task])
        return network.output_shapes(card.layout, card.channels, draft.values["size"])
    elif card.size is None:
        draft.set("default for a graph of any size", resize="fit")
    if draft.values.get("resize") == "fit" and task != "detect":
        draft.fill("default", edge_multiple=_USUAL_STRIDE)
    return shapes


def _task(card: Card, network: Network, shapes: Mapping[str, Shape], size: Shape) -> str:
    shape = shapes[_main_output(card, network, shapes)]
    is_vector = sum(axis != 1 for axis in shape) <= 1
    if "NonMaxSuppression" in network.operators:
        return "detect"
    if is_vector and (card.output or len(shapes.get("logits", ())) == 2):
        return "classify"
    if not card.output and "last_hidden_state" in shapes and "logits" not in shapes:
        return "features"
    if len(shape) == 3 and shape[1:] == tuple(size):
        return "segment"
    if heads.holds_boxes(shapes):
        return "detect"
    return "classify" if is_vector else "segment" if len(shape) == 4 else "features"


def _main_output(card: Card, network: Network, shapes: Mapping[str, Shape]) -> str:
    """Among several, such as a class number, an embedding and scores, the likeliest scores."""

    def likeness(spec: TensorSpec) -> tuple[bool, ...]:
        fits_labels = len(card.labels) > 1 and len(card.labels) in shapes[spec.name]
        is_named = any(word in spec.name.lower() for word in ("logit", "prob", "score"))
        return "float" in spec.dtype, fits_labels, network.final_ops[spec.name] != "none", is_named

    return card.output or max(network.outputs, key=likeness).name


def _settle_output(draft: _Draft, network: Network, shapes: Mapping[str, Shape]) -> None:
    card = draft.card()
    if card.task == "detect":
        size = card.size or USUAL_SIZE
        for source, fields in heads.settle(Evidence(network, shapes, size, card)):
            draft.fill(source, **fields)
        return
    draft.fill(GRAPH, output=_main_output(card, network, shapes))
    name = draft.values["output"]
    shape = shapes[name]
    draft.fill(GRAPH, final_op=network.final_ops[name])
    if card.task == "features":
        return
    classes = prod(shape) if card.task == "classify" else _settle_mask(draft, card, shape)
    dtype = next(spec.dtype for spec in network.outputs if spec.name == name)
    if "float" not in dtype:
        if card.task == "classify" or dtype == "object":
            raise UnsupportedError(
                f"The output {name!r} holds {dtype} values, which are not scores. Export the "
                "model with its scores, as floating point, among its outputs."
            )
        if classes == 1:  # The graph chooses each pixel's class itself.
            draft.set(GRAPH, classes=0, activation="none")
            return
    draft.set(GRAPH, classes=classes)
    _settle_activation(draft)


def _settle_mask(draft: _Draft, card: Card, shape: Shape) -> int:
    if len(shape) not in (3, 4):
        raise InvalidInputError(
            f"The output has shape {list(shape)}, which is no mask. Correct `task` or `output` "
            "in the card."
        )
    if len(shape) == 3:
        return 1
    height, width = card.size or (1, 1)
    # The two axes of the mask are in the input's proportion; ties go to the input's layout.
    misfit = {
        "NCHW": abs(shape[2] * width / (shape[3] * height) - 1),
        "NHWC": abs(shape[1] * width / (shape[2] * height) - 1),
    }
    draft.fill(GRAPH, output_layout=min(misfit, key=lambda k: (misfit[k], k != card.layout)))
    return shape[1] if draft.values["output_layout"] == "NCHW" else shape[3]


def _settle_activation(draft: _Draft) -> None:
    final_op, classes = draft.values["final_op"], draft.values["classes"]
    implied = "sigmoid" if final_op == "sigmoid" or classes == 1 else "softmax"
    draft.fill(GRAPH if final_op != "none" or classes == 1 else "default", activation=implied)
    activation = draft.values["activation"]
    if classes == 1 and "softmax" in activation + final_op:
        raise InvalidInputError(
            "The softmax of a single logit is always 1. Use `activation: sigmoid` in the card, "
            "and export the model without a final Softmax."
        )
    if final_op != "none" and activation not in (implied, "none"):
        raise InvalidInputError(
            f"The graph ends in {final_op}, but {draft.sources['activation']} gives activation "
            f"{activation}. Remove it, or export the model without that last step."
        )


def _check_labels(card: Card, sources: Mapping[str, str]) -> None:
    count = len(card.labels)
    if not count or not card.classes or count == card.classes or (count == 2 and card.two_sided):
        return
    remedy = "Give one label for each class, in order"
    if card.task == "detect" and count < card.classes:
        remedy += (
            f"; if the last {card.classes - count} are mask coefficients or keypoints, put "
            f"`extra_columns: {card.classes + card.extra_columns - count}` in the card"
        )
    elif count == card.classes - 1:
        remedy += "; the model may have a background class, usually first"
    raise InvalidInputError(
        f"There are {count} labels (from {sources['labels']}), but the model's output has "
        f"{card.classes} classes. {remedy}."
    )
