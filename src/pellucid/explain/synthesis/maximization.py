"""Activation maximisation: the picture that a class, a channel or one unit answers to most."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pellucid.autodiff import Tensor, canonical, gradient, op, placeholder, to_model
from pellucid.errors import InvalidInputError
from pellucid.explain.layers import FeatureMap
from pellucid.explain.options import check_options
from pellucid.explain.sheet import contact_sheet
from pellucid.explain.subject import Floats
from pellucid.explain.synthesis.canvas import Canvas, fitted, grey, to_pixels
from pellucid.explain.synthesis.optimizer import Loss, Run, adam, optimize
from pellucid.explain.synthesis.options import Maximize
from pellucid.explain.synthesis.priors import legible, vignette
from pellucid.explain.synthesis.result import Panel, Synthesis
from pellucid.explain.synthesis.survey import check_channels, native_graph, survey
from pellucid.explain.synthesis.tiles import Report
from pellucid.explain.synthesis.trunk import Trunk, on_picture, picture_shape, program
from pellucid.explain.targets import channel_and_sign
from pellucid.progress import Progress, silent, split_progress
from pellucid.threads import budget
from pellucid.vision import Model
from pellucid.vision.drawing import short_label
from pellucid.vision.geometry import Size
from pellucid.vision.images import Pixels
from pellucid.vision.inspection import inspect
from pellucid.vision.layers import find_layer

_DEPTH = 0.65
_DECAY = 1.2
_START_SPREAD = 0.01
_JITTER = 0.05  # Of the side.
_POOLED_JITTER = 0.18  # A head that pools does not mind where a thing is.
_ZOOM = 1.2
_TURN = math.radians(10)
_SMALLEST_PANEL = 128
_RECTIFIERS = ("Relu", "Clip")


class Aim(NamedTuple):
    """The sum of `weights` times a tensor is what to raise. `box` is what of the picture counts."""

    label: str
    number: int
    weights: Floats
    jitter: float
    box: tuple[int, int, int, int] | None = None


def maximize(model: Model, *, progress: Progress = silent, **options: Any) -> Synthesis:
    """A picture for each of `classes` or `channels`. `options.Maximize` has the options."""
    plan = check_options(Maximize, options)
    response, aims = aims_of(model, plan)
    canvas = Canvas(grey(response.size), _DECAY, max(response.size))
    focus = vignette(response.size) if plan.classes else np.ones(response.size, np.float32)

    def begin(aim: Aim) -> Run:
        random = np.random.default_rng([plan.seed, aim.number])
        start = random.normal(0, _START_SPREAD, canvas.blank().shape).astype(np.float32)
        loss = legible(response.loss(aim, random), focus, random)
        return Run(canvas, loss, adam(start, plan.learning_rate, plan.steps))

    def finish(aim: Aim, picture: Floats) -> tuple[Pixels, Panel]:
        value = -response.loss(aim)(picture, lambda: None)[0]
        x1, y1, x2, y2 = aim.box or (0, 0, *response.size[::-1])
        if model.card.channels == 1:  # Its colours would be chance.
            picture = np.tensordot(model.card.channel_mix(), picture, 1).repeat(3, axis=0)
        pixels = to_pixels(picture[:, y1:y2, x1:x2])
        chance = float(model.class_probabilities(pixels)[aim.number]) if plan.classes else None
        return pixels, Panel(aim.label, aim.number, value, chance)

    cores = budget().cores
    groups = [aims[first : first + cores] for first in range(0, len(aims), cores)]
    made: list[tuple[Pixels, Panel]] = []
    for group, stage in zip(groups, split_progress(progress, [1] * len(groups)), strict=True):
        runs = [begin(aim) for aim in group]
        optimize(runs, plan.steps, stage, f"{group[0].label}, ")
        made += map(finish, group, map(Run.picture, runs))
    pictures, panels = zip(*made, strict=True)
    return Synthesis(_laid_out(pictures, panels), [response.layer], panels)


class Response:
    """A tensor's answer to a picture of `size`, which the network sees turned, zoomed and moved.

    A pattern that survives those is one that people can see too.
    """

    def __init__(
        self, layer: str, size: Size, seen: Size, network: Callable[[Tensor], Tensor], many: bool
    ) -> None:
        self.layer, self.size, self._seen = layer, size, seen
        image = placeholder("image", picture_shape(size))
        grid = placeholder("grid", (1, *seen, 2))
        # Read back as a model, the operator is lowered to ones that have gradients.
        warp = canonical(to_model({"seen": op("GridSample", image - 0.5, grid) + 0.5}))
        image, tensor = warp["image"], network(warp["seen"])
        self.shape = tensor.shape
        loss = -(tensor * placeholder("weights", tensor.shape)).sum()
        self._program = program({"loss": loss, "gradient": gradient(loss, [image])[0]}, many)

    def loss(self, aim: Aim, random: np.random.Generator | None = None) -> Loss:
        """Without `random`, the network sees the picture as it is."""
        view = self.views(aim, random)

        def evaluate(picture: Floats, _: Report) -> tuple[float, Floats]:
            found = self._program({"image": picture[None], "grid": view(), "weights": aim.weights})
            return float(found["loss"]), found["gradient"][0]

        return evaluate

    def views(self, aim: Aim, random: np.random.Generator | None = None) -> Callable[[], Floats]:
        """Each call gives another grid of where in the picture the network's pixels lie."""
        x1, y1, x2, y2 = aim.box or (0, 0, *self.size[::-1])
        extent = np.array(self.size[::-1])
        centre = complex(*(np.array([x1 + x2, y1 + y2]) - extent) / 2)
        reach = max(aim.jitter * max(x2 - x1, y2 - y1), 1)
        rows, columns = ((np.arange(n) + 0.5) / n - 0.5 for n in self._seen)
        points = (columns * extent[0] + 1j * rows[:, None] * extent[1]).astype(np.complex64)

        def view() -> Floats:
            turn, zoom, *shift = random.uniform(-1, 1, 4) if random else (0, 0, 0, 0)
            # On points as complex numbers, one product turns and zooms.
            factor = complex(_ZOOM**zoom * np.exp(1j * _TURN * turn))
            moved = points * factor + (centre * (1 - factor) + complex(*shift) * reach)
            grid: Floats = moved[None, ..., None].view(np.float32) * np.float32(2 / extent)
            return grid

        return view


def aims_of(model: Model, plan: Maximize) -> tuple[Response, list[Aim]]:
    return (_classes if plan.classes else _channels)(model, plan)


def _classes(model: Model, plan: Maximize) -> tuple[Response, list[Aim]]:
    model.require_task("classify")
    card = model.card
    indices = list(dict.fromkeys(map(card.class_index, plan.classes)))
    source, seen = native_graph(model)

    def logits(image: Tensor) -> Tensor:
        return on_picture(model, source.graph, [source.graph[card.output]], image)[0]

    pools = (node for node in source.graph.nodes if node.op == "GlobalAveragePool")
    jitter = _POOLED_JITTER if any(node.operands[0].shape[-1] > 1 for node in pools) else _JITTER
    size = _scaled(seen, plan.size)
    response, aims = Response(card.output, size, seen, logits, len(indices) > 1), []
    for index in indices:
        weights = np.zeros(response.shape, np.float32)
        channel, sign = channel_and_sign(card, index)
        weights.flat[channel] = sign
        aims.append(Aim(short_label(card.label(index)), index, weights, jitter))
    return response, aims


def _channels(model: Model, plan: Maximize) -> tuple[Response, list[Aim]]:
    source, native = native_graph(model)
    (layer,) = survey(model, [plan.layer]).choose(plan.depth, _DEPTH)
    channels = list(dict.fromkeys(plan.channels))
    check_channels(channels, layer.channels, layer.name)
    size = _scaled(native, plan.size)
    # A dense layer needs the model's own input size. A map is as large as the picture makes it.
    seen = native if layer.height * layer.width == 1 else size

    def activations(image: Tensor) -> Tensor:
        if seen == native:
            (tensor,) = on_picture(model, source.graph, [source.graph[layer.name]], image)
        else:
            (tensor,) = Trunk(model, [layer]).features(image)
        # A unit that is off has no gradient, so aim at what goes into its ReLU.
        return tensor.node.operands[0] if tensor.node.op in _RECTIFIERS else tensor

    response = Response(layer.name, size, seen, activations, len(channels) > 1)
    places: Any = np.arange(math.prod(response.shape)).reshape(response.shape)
    places = layer.planes(places, source.image.shape[0]) if seen == native else places[0]
    label, box = "channel {}", None
    if plan.unit or plan.position:
        row, column = plan.position or (places.shape[1] // 2, places.shape[2] // 2)
        if row >= places.shape[1] or column >= places.shape[2]:
            raise InvalidInputError(
                f"{layer.name!r} has {places.shape[1]} rows and {places.shape[2]} columns, so no "
                f"unit at {row},{column}. They count from 0."
            )
        places, label = places[:, row, column], f"unit {{}} at {row},{column}"
        box = _field(model, layer, row, column, size)
    aims = [
        Aim(label.format(n), n, np.zeros(response.shape, np.float32), _JITTER, box)
        for n in channels
    ]
    for aim in aims:
        aim.weights.flat[places[aim.number]] = 1 / places[aim.number].size
    return response, aims


def _field(
    model: Model, layer: FeatureMap, row: int, column: int, size: Size
) -> tuple[int, int, int, int] | None:
    """What a unit sees of the picture, unless that is all of it."""
    if (box := find_layer(inspect(model), layer.name).box(row, column)) is None:
        return None
    x1, y1, x2, y2 = np.clip(np.round(box), 0, size[::-1] * 2).astype(int).tolist()
    return x1, y1, x2, y2


def _scaled(size: Size, longest: int | None) -> Size:
    return fitted((size[0] * longest, size[1] * longest), longest) if longest else size


def _laid_out(pictures: Sequence[Pixels], panels: Sequence[Panel]) -> Pixels:
    if len(pictures) == 1:
        return pictures[0]
    tiles = [(Image.fromarray(p), panel.label) for p, panel in zip(pictures, panels, strict=True)]
    rows = math.ceil(math.sqrt(len(tiles) / 4))
    side = max(*pictures[0].shape, _SMALLEST_PANEL)
    return np.array(contact_sheet(tiles, side, math.ceil(len(tiles) / rows)))
