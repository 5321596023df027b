"""Each method's options, with their defaults and limits. Checking them needs no model."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from pellucid.errors import InvalidInputError, LimitExceededError

MAX_STEPS = 5_000
MAX_PIXEL_STEPS = 4 * 10**9
MAX_DREAM_SIDE = 4_096
MAX_STYLE_SIDE = 2_048
MAX_MAXIMIZED_SIDE = 1_024
MAX_MAXIMIZED = 64
MAX_DRAWN_CHANNELS = 1_024
MAX_PATCHES = 1_024
MAX_PHOTOS = 100_000
MAX_LAYERS = 16
MIN_SIDE = 32

Count = Annotated[int, Meta(ge=1)]
Side = Annotated[int, Meta(ge=MIN_SIDE)]
Indices = tuple[Annotated[int, Meta(ge=0)], ...]
Seed = Annotated[int, Meta(ge=0)]
Depth = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0, le=10)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Tile = Annotated[int, Meta(ge=128, le=1_024)]


def within(limit: int, amount: float, what: str) -> None:
    if amount > limit:
        raise LimitExceededError(
            f"The limit is {limit:,} {what}, and this asks for {amount:,.0f}. Ask for less."
        )


def _check_ranges(steps: int, side: int, most_side: int) -> None:
    within(MAX_STEPS, steps, "steps")
    within(most_side, side, "pixels a side")


def check_work(steps: int, side: int, pictures: int = 1) -> None:
    within(MAX_PIXEL_STEPS, steps * side**2 * pictures, "for steps x size x size x pictures")


def _check_choice(layers: object, depth: float | None) -> None:
    if layers and depth is not None:
        raise InvalidInputError("Both a layer and a depth are given. Give one of them.")


class Filters(Struct, frozen=True):
    channels: Indices = ()

    def __post_init__(self) -> None:
        within(MAX_DRAWN_CHANNELS, len(self.channels), "channels on a sheet")


class Maps(Filters, frozen=True):
    layer: str = ""
    depth: Depth | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice(self.layer, self.depth)


class Patches(Maps, frozen=True):
    top: Count = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        within(MAX_PATCHES, len(self.wanted) * self.top, "patches on a sheet")

    @property
    def wanted(self) -> Indices:
        return tuple(dict.fromkeys(self.channels or range(8)))


class Maximize(Struct, frozen=True):
    classes: tuple[int | str, ...] = ()
    channels: Indices = ()
    layer: str = ""
    depth: Depth | None = None
    unit: bool = False
    position: Indices = ()
    size: Side | None = None
    steps: Count = 256
    learning_rate: Rate = 0.05
    seed: Seed = 0

    def __post_init__(self) -> None:
        _check_choice(self.layer, self.depth)
        if bool(self.classes) == bool(self.channels):
            raise InvalidInputError("Name either the classes or the channels to maximise.")
        if self.classes and (self.layer or self.depth is not None or self.unit or self.position):
            raise InvalidInputError("A class has no layer, depth or unit. Leave those out.")
        if len(self.position) not in (0, 2):
            raise InvalidInputError("A unit's position is two numbers: its row, then its column.")
        count = len(self.classes or self.channels)
        within(MAX_MAXIMIZED, count, "classes or channels in a run")
        _check_ranges(self.steps, self.size or 0, MAX_MAXIMIZED_SIDE)
        check_work(self.steps, self.size or 224, count)


class Dream(Struct, frozen=True):
    layers: tuple[str, ...] = ()
    depth: Depth | None = None
    size: Side = 2_048
    octaves: Annotated[int, Meta(ge=1, le=12)] = 4
    octave_scale: Annotated[float, Meta(ge=1.1, le=4)] = 1.4
    steps: Count = 8
    learning_rate: Rate | None = None
    tile: Tile = 256
    seed: Seed = 0

    def __post_init__(self) -> None:
        _check_choice(self.layers, self.depth)
        within(MAX_LAYERS, len(self.layers), "layers")
        _check_ranges(self.steps, self.size, MAX_DREAM_SIDE)


class Stylize(Struct, frozen=True):
    content_layer: str = ""
    style_layers: tuple[str, ...] = ()
    layer_weights: tuple[Weight, ...] = ()
    content_weight: Weight = 1.0
    style_weight: Weight = 1.0
    smoothness: Weight = 1.0
    style_scale: Annotated[float, Meta(ge=0.1, le=2)] = 1.0
    start: Literal["content", "noise"] = "content"
    optimizer: Literal["lbfgs", "adam"] = "lbfgs"
    size: Side = 1_024
    scales: Annotated[int, Meta(ge=1, le=6)] | None = None
    steps: Count = 20
    learning_rate: Rate | None = None
    tile: Tile = 520
    seed: Seed = 0

    def __post_init__(self) -> None:
        within(MAX_LAYERS, max(len(self.style_layers), len(self.layer_weights)), "layers")
        _check_ranges(self.steps, self.size, MAX_STYLE_SIDE)
        if self.learning_rate and self.optimizer != "adam":
            raise InvalidInputError(
                "L-BFGS chooses its own steps. Leave out the learning rate, or use Adam."
            )
        if not (self.style_weight and any(self.layer_weights or [1])):
            raise InvalidInputError("The style has no weight, so nothing would change. Give some.")
        if self.style_layers:
            self.weights(len(self.style_layers))

    def weights(self, layers: int) -> list[float]:
        """Each style layer's weight. Together they make `style_weight`."""
        given = self.layer_weights or (1.0,) * layers
        if len(given) != layers:
            raise InvalidInputError(
                f"There are {len(given)} weights for {layers} style layers. Give one for each."
            )
        return [self.style_weight * weight / sum(given) for weight in given]
