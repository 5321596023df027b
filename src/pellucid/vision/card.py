"""The model card: how pixels become a tensor, and how outputs become answers."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from pellucid.errors import InvalidInputError, suggest
from pellucid.vision.presets import PRESETS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

METADATA_KEY = "pellucid.card"
MAX_INPUT_EDGE = 4096
USUAL_SIZE = (224, 224)  # For a graph of any size, when nothing states one.
# Facts of the graph and the card's own results, which no card can state otherwise.
GRAPH_FIELDS = ("input", "dtype", "channels", "batch", "classes")

Task = Literal["classify", "detect", "segment", "features"]
Layout = Literal["NCHW", "NHWC"]
FinalOp = Literal["none", "softmax", "log_softmax", "sigmoid"]
Edge = Annotated[int, msgspec.Meta(gt=0, le=MAX_INPUT_EDGE)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Mean = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Spread = Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)]

_RESIZE_FIELDS = {
    "letterbox": ("pad_value", "pad_position"),
    "fit": ("shortest_edge", "longest_edge", "edge_multiple"),
}
_TASK_FIELDS = {
    "detect": (
        *("head", "box_format", "box_units", "extra_columns", "background"),
        *("score_threshold", "iou_threshold"),
    ),
    "segment": ("output_layout",),
}


class Card(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """docs/models.md describes each field. Sizes are height, then width."""

    task: Task = "features"
    input: str = ""
    layout: Layout = "NCHW"
    dtype: str = "float32"
    channels: int = 3
    batch: int | None = None
    size: tuple[Edge, Edge] | None = None

    preset: str | None = None
    pixel_range: Literal[1, 255] | None = None
    mean: tuple[Mean, ...] = (0.0,)
    std: tuple[Spread, ...] = (1.0,)
    channel_order: Literal["rgb", "bgr"] = "rgb"
    resize: Literal["crop", "stretch", "letterbox", "fit"] = "stretch"
    filter: Literal["nearest", "bilinear", "bicubic", "lanczos", "box"] = "bilinear"
    crop_fraction: Annotated[float, msgspec.Meta(ge=0.1, le=1)] = 1.0
    pad_value: Annotated[int, msgspec.Meta(ge=0, le=255)] = 114
    pad_position: Literal["center", "corner"] = "center"
    shortest_edge: Edge | None = None
    longest_edge: Edge = 1024
    edge_multiple: Annotated[int, msgspec.Meta(gt=0, le=256)] = 1
    reduced_jpeg: bool = False

    output: str = ""
    output_layout: Layout = "NCHW"
    final_op: FinalOp = "none"
    activation: Literal["softmax", "sigmoid", "none"] = "none"
    classes: int = 0
    labels: tuple[str, ...] = ()

    head: str | None = None
    box_format: Literal["xyxy", "yxyx", "cxcywh"] | None = None
    box_units: Literal["pixels", "fraction"] | None = None
    extra_columns: Annotated[int, msgspec.Meta(ge=0)] = 0
    background: Literal["none", "first", "last"] = "none"
    score_threshold: Fraction = 0.25
    iou_threshold: Fraction = 0.45

    @property
    def two_sided(self) -> bool:
        """Whether one logit answers for two classes: class 1 is its sigmoid, class 0 the rest."""
        if self.classes != 1 or self.task not in ("classify", "segment"):
            return False
        return self.task == "segment" or (len(self.labels) == 2 and self.activation == "sigmoid")

    @property
    def class_names(self) -> tuple[str, ...]:
        """A name for every class that an answer can hold."""
        if self.task == "segment" and self.two_sided and len(self.labels) < 2:
            return ("background", *(self.labels or ("foreground",)))
        return self.labels or tuple(map(str, range(self.classes)))

    def label(self, index: int) -> str:
        names = self.class_names if self.two_sided else self.labels
        return names[index] if index < len(names) else str(index)

    def classes_called(self, name: str) -> list[int]:
        """Those with this label or comma-separated synonym, exactly or else in any case; or the
        one with this index."""
        names = self.class_names
        for spelling in (str.strip, _folded):
            if found := _classes_by(spelling, names).get(spelling(name)):
                return found
        is_index = name.strip().isdecimal() and len(name) < 10
        return [int(name)] if is_index and (not names or int(name) < len(names)) else []

    def class_index(self, name: str | int) -> int:
        """The one class that this label, synonym or index stands for."""
        names = self.class_names
        if isinstance(name, str):
            matches = self.classes_called(name)
            if len(matches) > 1:
                choices = ", ".join(f"{i} ({names[i]})" for i in matches[:8])
                raise InvalidInputError(f"{name!r} names several classes: {choices}. Use an index.")
            if matches:
                return matches[0]
            if not name.strip().isdecimal():
                synonyms = (part.strip() for label in names for part in label.split(","))
                raise InvalidInputError(f"No class is called {name!r}. {suggest(name, synonyms)}")
        elif name >= 0 and (not names or name < len(names)):
            return int(name)
        raise InvalidInputError(f"There is no class {name}. Choose from 0 to {len(names) - 1}.")

    def require_scaling(self) -> int:
        """`pixel_range`, which is never guessed."""
        if self.pixel_range is None:
            raise InvalidInputError(
                "Nothing says how this model's pixels are scaled, and a wrong guess gives wrong "
                f"answers. Give --preset (one of {', '.join(PRESETS)}) or a --card with mean and "
                "std. `pellucid models evaluate --rank-presets` tries them on labelled photos."
            )
        return self.pixel_range

    def affine(self) -> "tuple[NDArray[np.float32], NDArray[np.float32]]":
        """Gain and bias, in the model's channel order: tensor = levels * gain + bias."""
        import numpy as np

        mean, std = (np.broadcast_to(values, self.channels) for values in (self.mean, self.std))
        gain = self.require_scaling() / 255 / std
        return gain.astype(np.float32), (-mean / std).astype(np.float32)

    def channel_mix(self) -> "NDArray[np.float32]":
        """The matrix, channels x 3, that takes RGB to the model's channels."""
        import numpy as np

        if self.channels == 1:
            return np.array([[0.299, 0.587, 0.114]], np.float32)
        identity = np.eye(3, dtype=np.float32)
        return identity[::-1] if self.channel_order == "bgr" else identity

    def describe(self, sources: Mapping[str, str]) -> list[tuple[str, str, str]]:
        """The name, value and source of each field that bears on this model."""
        unused = {
            field
            for table, chosen in ((_RESIZE_FIELDS, self.resize), (_TASK_FIELDS, self.task))
            for key, fields in table.items()
            if key != chosen
            for field in fields
        }
        return [
            (field, self._shown(field), sources.get(field, "default"))
            for field in self.__struct_fields__
            if field not in unused
        ]

    def _shown(self, field: str) -> str:
        value = getattr(self, field)
        if value is None:
            return {"batch": "any", "size": "follows the photo", "preset": "none"}.get(
                field, "not stated"
            )
        if field == "labels":
            return "; ".join(value[:3]) + ("; ..." if len(value) > 3 else "") if value else "none"
        if isinstance(value, tuple):
            return (" x " if field == "size" else ", ").join(f"{number:g}" for number in value)
        return str(value).lower() if isinstance(value, bool) else str(value)


def card_fields(card: Card) -> dict[str, Any]:
    """What a card file would say to reproduce this card on the same graph."""
    fields = msgspec.to_builtins(card)
    return {
        name: value
        for name, value in fields.items()
        if name not in GRAPH_FIELDS and value not in (None, ())
    }


@functools.lru_cache(maxsize=16)
def _classes_by(spelling: Callable[[str], str], names: tuple[str, ...]) -> dict[str, list[int]]:
    labels: dict[str, list[int]] = {}
    synonyms: dict[str, list[int]] = {}
    for index, label in enumerate(names):
        labels.setdefault(spelling(label), []).append(index)
        for synonym in set(map(spelling, label.split(","))):
            synonyms.setdefault(synonym, []).append(index)
    return synonyms | labels


def _folded(label: str) -> str:
    return " ".join(label.replace("_", " ").casefold().split())
