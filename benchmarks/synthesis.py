"""DeepDream and style transfer against PyTorch, their memory, and how well classes carry over.

python -m benchmarks.synthesis [speed|steps|memory|classes] [resnet18|resnet50|vgg16]...
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import print_table, race
from pellucid.explain.synthesis import dream, maximize, stylize
from pellucid.explain.synthesis.canvas import from_photo, pyramid
from pellucid.explain.synthesis.dreaming import DEPTH, DreamLoss
from pellucid.explain.synthesis.options import Dream, Stylize
from pellucid.explain.synthesis.style import choose_layers
from pellucid.explain.synthesis.style_loss import StyleLoss
from pellucid.explain.synthesis.survey import survey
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
        self.dreaming = Trunk(self.model, [survey(self.model).at_depth(DEPTH)])
        self.styling = Trunk(self.model, choose_layers(self.model, Stylize()))
        self.features = peer.Features(NETWORKS[name], self.dreaming.names)
        self.loss = peer.StyleLoss(peer.Features(NETWORKS[name], self.styling.names), *self.tensors)


def tensor_of(picture: Image.Image) -> Any:
    import torch

    return torch.from_numpy(from_photo(picture, (picture.height, picture.width)))


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def unbuilt(model: Model, serial: int) -> Model:
    """The model, already read, under a card for which no graph has been built and kept."""
    return model.with_card({"std": [std + serial * 1e-12 for std in model.card.std]})


def speed(name: str) -> Iterator[Row]:
    """PyTorch runs first. Ours then runs with more and more steps, until it does as well.

    PyTorch scores both pictures. Our time includes building the graphs: none is kept between runs.
    """
    from benchmarks.peers import torch_synthesis as peer

    each, plan, steps = Contest(name), Dream(), PEER_STEPS[name]
    octaves = pyramid((SIDE, SIDE), plan.octaves, plan.octave_scale)
    methods: dict[str, tuple[Callable[..., Any], ...]] = {
        "DeepDream": (
            lambda: peer.dream(each.features, each.tensors[0], octaves, steps[0]),
            lambda count: dream(unbuilt(each.model, count), each.photos[0], steps=count),
            lambda picture: -peer.dream_objective(each.features, picture),
        ),
        "style transfer": (
            lambda: peer.stylize(each.loss, each.tensors[0], steps[1]),
            lambda count: stylize(each.model, *each.photos, steps=count),
            each.loss,
        ),
    }
    for (method, (theirs, ours, score)), their_steps in zip(methods.items(), steps, strict=True):
        their_time, picture = timed(theirs)
        goal = float(score(picture))
        first = their_steps * (0.7 if method == "DeepDream" else 0.15)
        for count in sorted({round(first * 1.2**tries) for tries in range(10)}):
            our_time, made = timed(lambda ours=ours, count=count: ours(count))
            if (reached := float(score(tensor_of(made.image)))) <= goal:
                break
        ratio = their_time / our_time if reached <= goal else "not reached"
        theirs_did = their_steps, abs(goal), their_time
        yield name, method, *theirs_did, count, abs(reached), our_time, ratio
        if method == "DeepDream" and reached <= goal:  # Its graph serves any later photo.
            again, _ = timed(lambda ours=ours, count=count: ours(count))
            yield name, "again", *theirs_did, count, abs(reached), again, their_time / again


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
        stylize(model, *photos, steps=1, scales=2)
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
