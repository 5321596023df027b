"""DeepDream and style transfer against PyTorch, their memory, and how well classes carry over.

python -m benchmarks.synthesis [speed|steps|memory|classes] [resnet18|resnet50|vgg16]...
"""

import functools
import itertools
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.harness import print_table, race
from pellucid.explain.synthesis import dream, maximize, stylize
from pellucid.explain.synthesis.canvas import from_photo, pyramid
from pellucid.explain.synthesis.dreaming import DreamLoss, dream_layers
from pellucid.explain.synthesis.options import Dream, Stylize
from pellucid.explain.synthesis.style import style_layers
from pellucid.explain.synthesis.style_loss import StyleLoss
from pellucid.explain.synthesis.trunk import Trunk
from pellucid.vision import Model, load_model

SIDE, LARGE_SIDE = 512, 1024
NETWORKS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "vgg16": "vgg16.tv_in1k",
}
# PyTorch's steps: an octave's for DeepDream, and all of style transfer's.
PEER_STEPS = {"resnet18": (10, 40), "resnet50": (10, 24), "vgg16": (6, 16)}
BOLD_LEVELS = (3, 6)  # Two and four times DeepDream's usual step.
CLASSES = range(0, 1000, 100)
Row = Sequence[object]


def model_named(name: str) -> Model:
    return load_model(f"hf:timm/{NETWORKS[name]}")


def pictures(side: int) -> list[Image.Image]:
    """The content, then the style."""
    paths = (str(files("pellucid") / "demo" / name) for name in ("cat.jpg", "coffee.jpg"))
    return [Image.open(path).resize((side, side), Image.Resampling.LANCZOS) for path in paths]


class Contest:
    """One network on both sides, at the layers that Pellucid chooses."""

    def __init__(self, name: str) -> None:
        from benchmarks.peers import torch_synthesis as peer

        self.model, self.photos = model_named(name), pictures(SIDE)
        self.tensors = [tensor_of(photo) for photo in self.photos]
        self.dreaming = Trunk(self.model, dream_layers(self.model, Dream()))
        self.styling = Trunk(self.model, style_layers(self.model, Stylize()))
        self.features = peer.Features(NETWORKS[name], self.dreaming.names)
        self.loss = peer.StyleLoss(peer.Features(NETWORKS[name], self.styling.names), *self.tensors)


def tensor_of(picture: Image.Image) -> Any:
    import torch

    return torch.from_numpy(from_photo(picture, (picture.height, picture.width)))


def unbuilt(model: Model, serial: int) -> Model:
    """The model, already read, under a card for which no graph has been built and kept."""
    return model.with_card({"std": [std + serial * 1e-12 for std in model.card.std]})


class Entry(NamedTuple):
    steps: int
    loss: float
    run: Callable[[], Any]


def until(
    goal: float, run: Callable[[int], Any], loss: Callable[[Any], float], steps: int
) -> Entry:
    """The fewest steps, from `steps` up, that bring the loss down to `goal`."""
    while (reached := loss(run(steps))) > goal:
        steps += 1
    return Entry(steps, reached, functools.partial(run, steps))


def speed(name: str) -> Iterator[Row]:
    """PyTorch sets the goal and scores both pictures. Ours takes the steps that it needs.

    Our time includes building the graphs: none is kept between runs.
    """
    from benchmarks.peers import torch_synthesis as peer

    each, plan, (dream_steps, style_steps) = Contest(name), Dream(), PEER_STEPS[name]
    octaves, serials = pyramid((SIDE, SIDE), plan.octaves, plan.octave_scale), itertools.count(1)
    their_dream = functools.partial(peer.dream, each.features, each.tensors[0], octaves)
    their_style = functools.partial(peer.stylize, each.loss, each.tensors[0])

    def our_dream(steps: int) -> Any:
        model = unbuilt(each.model, next(serials))
        return tensor_of(dream(model, each.photos[0], steps=steps).image)

    def our_style(steps: int) -> Any:
        return tensor_of(stylize(each.model, *each.photos, steps=steps).image)

    def dream_loss(picture: Any) -> float:
        return -peer.dream_score(each.features, picture)

    def style_loss(picture: Any) -> float:
        return float(each.loss(picture))

    def rows(ours: Entry, rivals: dict[str, Entry]) -> Iterator[Row]:
        runs = {"ours": ours.run} | {method: theirs.run for method, theirs in rivals.items()}
        seconds = race(runs, rounds=3, pause=0.3, warm=False)
        we_did = ours.steps, abs(ours.loss), seconds["ours"]
        for method, theirs in rivals.items():
            they_did = theirs.steps, abs(theirs.loss), seconds[method]
            yield name, method, *they_did, *we_did, seconds[method] / seconds["ours"]

    plain = until(math.inf, their_dream, dream_loss, dream_steps)
    bolder = (functools.partial(their_dream, levels=levels) for levels in BOLD_LEVELS)
    tuned = (until(plain.loss, run, dream_loss, dream_steps // 2) for run in bolder)
    yield from rows(
        until(plain.loss, our_dream, dream_loss, dream_steps // 2 - 1),
        {"DeepDream": plain, "DeepDream, longer steps": min(tuned, key=lambda e: e.steps)},
    )
    plain = until(math.inf, their_style, style_loss, style_steps)
    yield from rows(
        until(plain.loss, our_style, style_loss, style_steps // 6), {"style transfer": plain}
    )


def one_step(name: str) -> Iterator[Row]:
    import torch

    from benchmarks.peers import torch_synthesis as peer

    each, size = Contest(name), (SIDE, SIDE)
    content, style = (tensor.numpy() for tensor in each.tensors)
    styling = StyleLoss(each.styling, Stylize(), size)
    styling.aim(content, style, lambda: None)
    x = each.tensors[0].clone().requires_grad_()
    for method, ours, theirs in [
        (
            "DeepDream",
            DreamLoss(each.dreaming, size, Dream().tile),
            lambda x: peer.dream_objective(each.features, x),
        ),
        ("style transfer", styling, each.loss),
    ]:
        contenders = {
            "theirs": lambda theirs=theirs: torch.autograd.grad(theirs(x), x),
            "ours": lambda ours=ours: ours(content, lambda: None),
        }
        seconds = race(contenders, rounds=2, pause=0.05)
        yield name, method, *seconds.values(), seconds["theirs"] / seconds["ours"]


def memory(name: str) -> Iterator[Row]:
    """The peak of a new process, loading the model included."""
    for method in ("dream", "stylize"):
        program = f"from benchmarks.synthesis import report_peak; report_peak({name!r}, {method!r})"
        peak = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
        yield name, method, float(peak.stdout)


def report_peak(name: str, method: str) -> None:
    model, photos = model_named(name), pictures(LARGE_SIDE)
    if method == "dream":
        dream(model, photos[0], steps=1, octaves=2)
    else:
        stylize(model, *photos, steps=7, scales=2)  # Enough to fill the history of L-BFGS.
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak too.
    print(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9)


def classes(name: str) -> Iterator[Row]:
    model, second = model_named(name), "resnet18" if name == "resnet50" else "resnet50"
    judge = model_named(second)
    first = five = 0
    for index in CLASSES:
        picture = np.asarray(maximize(model, classes=[index]).pixels)
        first += model.classify(picture)[0].index == index
        five += index in [guess.index for guess in judge.classify(picture, top=5)]
    yield name, f"{first} of {len(CLASSES)}", second, f"{five} of {len(CLASSES)}"


TABLES: dict[str, tuple[Callable[[str], Iterator[Row]], str, list[str]]] = {
    "speed": (
        speed,
        f"Time to the same objective at {SIDE} x {SIDE}",
        ["method", "PyTorch's steps", "objective", "s", "our --steps", "objective", "s", "ratio"],
    ),
    "steps": (
        one_step,
        f"One value and gradient at {SIDE} x {SIDE}",
        ["method", "PyTorch, s", "Pellucid, s", "ratio"],
    ),
    "memory": (memory, f"Peak memory at {LARGE_SIDE} x {LARGE_SIDE}", ["method", "GB"]),
    "classes": (classes, "Maximised classes", ["its top-1", "second model", "in that one's top 5"]),
}


def main(*chosen: str) -> None:
    """By default the quick tables on the ResNets. VGG-16 and `classes` take minutes."""
    names = [name for name in chosen if name in NETWORKS] or ["resnet18", "resnet50"]
    for table in [table for table in chosen if table in TABLES] or ["speed", "steps", "memory"]:
        rows, title, header = TABLES[table]
        print_table(title, ["network", *header], (row for name in names for row in rows(name)))


if __name__ == "__main__":
    main(*sys.argv[1:])
