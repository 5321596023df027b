"""What an input gradient costs in onnxruntime forward passes, and how near it is to PyTorch's."""

import collections
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch

from benchmarks.harness import print_table, race
from pellucid.autodiff import vjp
from tests.autodiff.architectures import export, with_live_weights
from tests.autodiff.checker import distance

SIZE = 224
# Each with the calls that fill about a fifth of a second. Names without `hf-hub:` are untrained.
MODELS = {
    "ResNet-18": ("hf-hub:timm/resnet18.a1_in1k", 4),
    "ResNet-50": ("hf-hub:timm/resnet50.a1_in1k", 2),
    "MobileNetV3": ("mobilenetv3_large_100", 10),
    "EfficientNet-B0": ("efficientnet_b0", 6),
    "ViT-B/16": ("vit_base_patch16_224", 1),
}


def _session(model: Path | bytes, profile: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = bool(profile), str(profile)
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(model, options)


def _costliest(model: bytes, feeds: dict[str, np.ndarray], folder: Path) -> str:
    """The operators that take most of a run."""
    session = _session(model, folder / "profile")
    for _ in range(8):
        session.run(None, feeds)
    times: collections.Counter[str] = collections.Counter()
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["name"].endswith("_kernel_time"):
            times[event["args"]["op_name"]] += event["dur"]
    return ", ".join(f"{op} {spent / times.total():.0%}" for op, spent in times.most_common(4))


def _measure(architecture: str, calls: int, path: Path) -> Iterator[object]:
    torch.manual_seed(0)
    trained = architecture.startswith("hf-hub:")
    module = timm.create_model(architecture, pretrained=trained).eval().requires_grad_(False)
    module = module if trained else with_live_weights(module, SIZE)
    forward = _session(export(module, SIZE, path, dynamo=False))
    start = time.perf_counter()
    backward = _session(graph := vjp(path, "logits", ["input"]).SerializeToString())
    building = time.perf_counter() - start

    image = torch.randn(1, 3, SIZE, SIZE, requires_grad=True)
    feeds = {"input": image.detach().numpy()}
    seed = np.eye(1, 1000, 281, np.float32)

    def ours() -> np.ndarray:
        return backward.run(None, {**feeds, "seed": seed})[1]

    def theirs() -> np.ndarray:
        return torch.autograd.grad(module(image)[0, 281], image)[0].numpy()

    contenders = {"forward": lambda: forward.run(None, feeds), "ours": ours, "torch": theirs}
    seconds = race(contenders, rounds=7, calls=calls, pause=0.1)
    yield from (1000 * seconds[name] for name in contenders)
    yield seconds["ours"] / seconds["forward"]
    yield seconds["torch"] / seconds["ours"]
    yield f"{distance(ours(), theirs()):.0e}"
    yield building
    yield _costliest(graph, {**feeds, "seed": seed}, path.parent)


def main() -> None:
    header = ["model", "forward, ms", "gradient, ms", "PyTorch, ms", "forward passes (target 2.2)"]
    header += ["speed-up", "distance from PyTorch (target 1e-2)", "building and loading, s"]
    header += ["where the time goes"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        rows = ([name, *_measure(*MODELS[name], path)] for name in MODELS)
        print_table("Input gradients, one image", header, rows)


if __name__ == "__main__":
    main()
