"""Explanations and attacks beside Captum, pytorch-grad-cam and a plain PyTorch loop.

Pellucid starts from a decoded photo and the peers from a ready tensor. Arguments choose parts:
`gradcam`, `worker`, or the names of models.
"""

import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort
import psutil
import timm
import torch
from captum import attr
from pytorch_grad_cam import GradCAM

import pellucid.demo
from benchmarks.harness import print_table, race
from pellucid.explain import attack, explain
from pellucid.threads import core_count
from pellucid.vision import Model, load_model, read_image
from tests.autodiff.architectures import export, with_live_weights
from tests.stacks import RunningStack

PHOTO = Path(pellucid.demo.__path__[0]) / "cat.jpg"
RESNET50 = "resnet50.a1_in1k"
# timm's name, and the steps or samples to time.
MODELS = {
    "ResNet-18": ("resnet18.a1_in1k", 16),
    "ResNet-50": (RESNET50, 10),
    "MobileNetV3": ("mobilenetv3_large_100", 24),
    "EfficientNet-B0": ("efficientnet_b0", 16),
    "ViT-B/16": ("vit_base_patch16_224", 4),
}
METHODS = ("saliency", "SmoothGrad", "integrated gradients", "PGD")
PAUSE = 0.05
BATCH = 4
FOLDER = tempfile.TemporaryDirectory()


def twins(name: str) -> tuple[torch.nn.Module, Model]:
    """The ResNets are pretrained. The others have random weights, which cost the same."""
    if name.startswith("resnet"):
        return timm.create_model(name, pretrained=True).eval(), load_model(f"hf:timm/{name}")
    module = with_live_weights(timm.create_model(name), 224)
    path = export(module, 224, Path(FOLDER.name) / f"{name}.onnx", dynamo=False)
    return module, load_model(path, preset="imagenet")


def pgd_loop(module: torch.nn.Module, clean: torch.Tensor, steps: int) -> torch.Tensor:
    with torch.no_grad():
        label = module(clean).argmax(1)
    example = clean
    for _ in range(steps):
        example = example.detach().requires_grad_()
        loss = torch.nn.functional.cross_entropy(module(example), label)
        (slope,) = torch.autograd.grad(loss, example)
        example = clean + (example + 0.02 * slope.sign() - clean).clamp(-0.07, 0.07)
    with torch.no_grad():
        return module(example).argmax(1)


def speedups(name: str, steps: int) -> list[tuple[float, float]]:
    """Our seconds and the peer's for each method. The peer batches, with its weights frozen."""
    (module, model), photo = twins(name), read_image(PHOTO)
    module = module.requires_grad_(False).to(memory_format=torch.channels_last)
    tensor = torch.tensor(model.prepare(photo).tensor).to(memory_format=torch.channels_last)
    tensor.requires_grad_()
    pairs = [
        (
            lambda: explain(model, photo, "saliency", 281).values,
            lambda: attr.Saliency(module).attribute(tensor, 281),
        ),
        (
            lambda: explain(model, photo, "smoothgrad", 281, samples=steps).values,
            lambda: attr.NoiseTunnel(attr.Saliency(module)).attribute(
                tensor, nt_samples=steps, nt_samples_batch_size=BATCH, stdevs=0.6, target=281
            ),
        ),
        (
            lambda: explain(model, photo, "integrated-gradients", 281, steps=steps).values,
            lambda: attr.IntegratedGradients(module).attribute(
                tensor,
                target=281,
                n_steps=steps,
                internal_batch_size=BATCH,
                return_convergence_delta=True,
            ),
        ),
        (
            lambda: attack(model, photo, steps=min(steps, 10)),
            lambda: pgd_loop(module, tensor.detach(), min(steps, 10)),
        ),
    ]
    seconds = {}
    for at in (0, 3, 1, 2):  # Methods that share a session go together.
        ours, theirs = pairs[at]
        seconds[at] = race({"ours": ours, "peer": theirs}, 2 if at else 5, pause=PAUSE)
    return [(seconds[at]["ours"], seconds[at]["peer"]) for at in range(len(pairs))]


def method_rows(labels: list[str]) -> Iterator[list[str]]:
    ratios = []
    for label in labels:
        times = speedups(*MODELS[label])
        ratios.append([peer / ours for ours, peer in times])
        cells = [
            f"{peer / ours:.2f}x ({1e3 * ours:,.0f} / {1e3 * peer:,.0f})" for ours, peer in times
        ]
        yield [label, str(MODELS[label][1]), *cells]
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    yield ["geometric mean", "", *(f"{mean:.2f}x" for mean in means)]


def gradcam_row(label: str) -> list[object]:
    (module, model), photo = twins(MODELS[label][0]), read_image(PHOTO)
    array = model.prepare(photo).tensor
    tensor = torch.tensor(array)
    options = ort.SessionOptions()
    options.intra_op_num_threads = core_count()
    bare = ort.InferenceSession(model.path, options)
    why = explain(model, photo, "saliency")
    theirs = attr.Saliency(module).attribute(tensor.clone().requires_grad_(), why.target.index)
    theirs = theirs[0].amax(0).numpy()
    error = np.linalg.norm(why.values - theirs) / np.linalg.norm(theirs)
    with GradCAM(module, [module.layer4[-1]]) as peer:
        contenders = {
            "ours": lambda: explain(model, photo).values,
            "forward": lambda: bare.run(None, {model.card.input: array}),
            "peer": lambda: peer(tensor, None),
        }
        seconds = race(contenders, 7, 2, PAUSE)
        correlation = np.corrcoef(explain(model, photo).values.ravel(), peer(tensor, None).ravel())[
            0, 1
        ]
    ratios = seconds["ours"] / seconds["forward"], seconds["peer"] / seconds["ours"]
    return [label, 1e3 * seconds["ours"], *ratios, f"{correlation:.6f}", f"{error:.1e}"]


def worker_rows() -> Iterator[tuple[str, object]]:
    model, image = load_model(f"hf:timm/{RESNET50}"), PHOTO.read_bytes()
    with RunningStack(Path(FOLDER.name) / "home") as stack, stack.client() as client:
        client.add_model(f"hf:timm/{RESNET50}", name="resnet")
        start = time.perf_counter()
        client.explain("resnet", image).wait()
        yield "first Grad-CAM of a new model, s", time.perf_counter() - start
        contenders = {
            "job": lambda: client.explain("resnet", image).wait().values,
            "library": lambda: explain(model, image).values,
        }
        seconds = race(contenders, 25)
        yield "warm Grad-CAM job, ms", 1e3 * seconds["job"]
        yield "of which added to the library's, ms", 1e3 * (seconds["job"] - seconds["library"])

        peak, finished = 0, threading.Event()
        processes = psutil.Process(stack.process.pid).children(recursive=True)

        def watch() -> None:
            nonlocal peak
            while not finished.wait(0.02):
                peak = max(peak, *(process.memory_info().rss for process in processes))

        (watcher := threading.Thread(target=watch)).start()
        start = time.perf_counter()
        client.explain("resnet", image, "saliency").wait()
        first_saliency = time.perf_counter() - start
        client.attack("resnet", image).wait()
        client.explain("resnet", image, "integrated-gradients", steps=32).wait()
        client.explain("resnet", image, "smoothgrad", samples=16).wait()
        client.explain("resnet", image, faithfulness=True).wait()
        finished.set()
        watcher.join()
        yield "first saliency, s", first_saliency
        yield "largest process over those, PGD, integrated gradients and SmoothGrad, MB", peak / 1e6


def main(parts: list[str] | None = None) -> None:
    parts = parts or ["gradcam", "worker", *MODELS]
    torch.set_num_threads(core_count())
    if "gradcam" in parts:
        header = ["model", "ms", "onnxruntime forward passes", "times as fast as pytorch-grad-cam"]
        header += ["correlation with it", "saliency's distance from Captum's"]
        print_table("Grad-CAM", header, map(gradcam_row, ["ResNet-18", "ResNet-50"]))
    if "worker" in parts:
        print_table("ResNet-50 on a worker", ["measure", "value"], worker_rows())
    if labels := [part for part in parts if part in MODELS]:
        title = "Speed over Captum, or a PyTorch loop for PGD (our ms / theirs)"
        print_table(title, ["model", "steps (PGD: at most 10)", *METHODS], method_rows(labels))


if __name__ == "__main__":
    main(sys.argv[1:])
