"""The features of vision models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.paths.inputs import Inputs
from benchmarks.paths.ways import Console, Ways, flags, models_in
from pellucid import demo, vision
from pellucid import explain as why
from pellucid.vision.images import encode_png

_STEPS = 2
_SIDE = 160
_METHODS: dict[str, dict[str, Any]] = {
    "gradcam": {},
    "saliency": {},
    "integrated-gradients": {"steps": 8},
    "occlusion": {"window": 64, "stride": 40},
}


def classify(inputs: Inputs) -> Ways:
    model, photo = inputs.classifier, inputs.photo()
    return Ways(
        lambda: model.loaded.classify(photo),
        lambda client: client.classify(model.name, photo),
        ["classify", model, photo],
        lambda page, name: page.call(
            "VisionService/Classify", model=name, image=page.upload(photo)
        ),
    )


def detect(inputs: Inputs) -> Ways:
    model, photo = inputs.detector, inputs.photo()
    return Ways(
        lambda: model.loaded.detect(photo),
        lambda client: client.detect(model.name, photo),
        ["detect", model, photo],
        lambda page, name: page.call("VisionService/Detect", model=name, image=page.upload(photo)),
    )


def segment(inputs: Inputs) -> Ways:
    model, photo = inputs.segmenter, inputs.photo()
    return Ways(
        lambda: model.loaded.segment(photo).png(),
        lambda client: client.segment(model.name, photo),
        ["segment", model, photo, "--mask", inputs.output(".png")],
        lambda page, name: page.call(
            "VisionService/Segment",
            model=name,
            image=page.upload(photo),
            options={"overlay_suffix": ".jpg"},
        ),
    )


def scan(inputs: Inputs) -> Ways:
    model, photo = inputs.classifier, inputs.photo()
    return Ways(
        lambda: vision.scan(model.loaded, photo, [1]),
        lambda client: client.scan(model.name, photo, [1]),
        ["scan", model, photo, "--scale", 1],
    )


def inspect(inputs: Inputs) -> Ways:
    model = inputs.layered
    return Ways(
        lambda: vision.inspect(model.loaded),
        lambda client: client.inspect(model.name),
        ["inspect", model],
        lambda page, name: page.call("AnalysisService/Inspect", model=name),
    )


def explain(method: str, inputs: Inputs) -> Ways:
    model, photo, options = inputs.classifier, inputs.photo(), _METHODS[method]

    def in_console(page: Console, name: str) -> object:
        request = {"model": name, "images": [page.upload(photo)], "method": method}
        request |= {"options": options}
        images = page.job("ExplainService/Explain", **request)["images"]
        return page.call(
            "ExplainService/DrawExplanations", images=images, max_side=900, format="jpeg"
        )

    return Ways(
        lambda: encode_png(
            np.asarray(why.explain(model.loaded, photo, method, **options).overlay())
        ),
        lambda client: client.explain(model.name, photo, method, **options).wait().picture(),
        [
            "explain",
            model,
            photo,
            f"--method={method}",
            *flags(options),
            "-o",
            inputs.output(".png"),
        ],
        in_console,
    )


def attack(inputs: Inputs) -> Ways:
    model, photo = inputs.classifier, inputs.photo()
    return Ways(
        lambda: why.attack(model.loaded, photo, "fgsm"),
        lambda client: client.attack(model.name, photo, "fgsm").wait(),
        ["attack", model, photo, "--method", "fgsm", "-o", inputs.output(".png")],
        lambda page, name: page.job(
            "AttackService/Attack", model=name, image=page.upload(photo), method="fgsm"
        ),
    )


def evaluate(inputs: Inputs) -> Ways:
    model, folder = inputs.classifier, inputs.photos()
    return Ways(
        lambda: vision.evaluate(model.loaded, folder),
        lambda client: client.evaluate(model.name, folder).wait(),
        ["models", "evaluate", model, folder],
    )


def optimize(inputs: Inputs) -> Ways:
    model, folder = inputs.digits, inputs.photos()
    photos = sorted(folder.glob("*.JPEG"))
    return Ways(
        lambda: vision.optimize(model.loaded, photos, min_agreement=0.01),
        lambda client: client.optimize(model.name, folder, min_agreement=0.01).wait(),
        ["models", "optimize", model, folder, "--min-agreement=0.01", "-o", inputs.output(".onnx")],
    )


def _synthesis(call: str, words: list[object], *pictures: Any, **options: Any) -> Ways:
    from pellucid.explain import synthesis

    (model,) = models_in(words)
    return Ways(
        lambda: encode_png(getattr(synthesis, call)(model.loaded, *pictures, **options).pixels),
        lambda client: getattr(client, call)(model.name, *pictures, **options).wait(),
        [*words, *flags({name: options[name] for name in options.keys() - {"classes"}})],
    )


def visualize(inputs: Inputs) -> Ways:
    classes = list(range(1, inputs.scale + 1))
    words = ["visualize", "class", inputs.classifier, *classes, "-o", inputs.output(".png")]
    return _synthesis("maximize", words, classes=classes, steps=_STEPS)


def dream(inputs: Inputs) -> Ways:
    words = ["dream", inputs.classifier, inputs.photo(), "-o", inputs.output(".png")]
    size = round(2 * _SIDE * inputs.scale**0.5)
    return _synthesis("dream", words, inputs.photo(), steps=1, octaves=2, size=size)


def stylize(inputs: Inputs) -> Ways:
    pictures = inputs.photo(), demo.COFFEE
    words = ["stylize", inputs.classifier, *pictures, "-o", inputs.output(".png")]
    size = round(_SIDE * inputs.scale**0.5)
    return _synthesis("stylize", words, *pictures, steps=_STEPS, size=size)


def add_vision_model(inputs: Inputs) -> Ways:
    path, preset = inputs.layered.path, inputs.layered.preset
    return Ways(
        lambda: vision.load_model(path, preset=preset).session,
        lambda client: client.add_model(path, "added", preset),
        ["models", "add", path, "--name", "added", "--preset", preset],
        lambda page, _: page.call(
            "CatalogService/AddModel",
            name="added",
            files=[page.upload(path)],
            card={"preset": preset},
        ),
        on_files=["models", "show", path, "--preset", preset],
    )


_PHOTO = "0.27, then 2.7 megapixels"
_SERVED = "MLServer, in `serving`"
_CAPTUM = "Captum, in `explanations`"
_TORCH = "PyTorch, in `synthesis`"
# Each feature's ways, its two inputs, and its peer or limit.
FEATURES: dict[str, tuple[Callable[[Inputs], Ways], str, str]] = {
    "classify": (classify, _PHOTO, _SERVED),
    "detect": (detect, _PHOTO, "the library"),
    "segment": (segment, _PHOTO, "the library"),
    "scan": (scan, _PHOTO, "a run for each window, in `serving`"),
    "inspect": (inspect, "SqueezeNet, then YOLOv8", "the library"),
    **{
        method: (partial(explain, method), " ".join([_PHOTO, *flags(options)]), _CAPTUM)
        for method, options in _METHODS.items()
    },
    "attack": (attack, _PHOTO, "PyTorch, in `explanations`"),
    "evaluate": (evaluate, "10, then 100 photos", "`classify` on each photo"),
    "optimize": (optimize, "10, then 100 photos", "the library"),
    "visualize": (visualize, f"1, then 10 classes; {_STEPS} steps", _TORCH),
    "dream": (dream, "320, then 1,012 pixels a side; 2 steps", _TORCH),
    "stylize": (stylize, f"160, then 506 pixels a side; {_STEPS} steps", _TORCH),
    "add-vision-model": (add_vision_model, "SqueezeNet, then YOLOv8", "loading it"),
}
