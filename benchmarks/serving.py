"""The vision service against MLServer, bare onnxruntime and OpenVINO; and the sliding window.

`python -m benchmarks.serving [PART...]` runs all, or some, of: resnet18 int8 large mnist resnet50
optimize scan. `PEER_VENV` names the peers' environment, which is made if it is absent.
"""

import contextlib
import io
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime as ort
from PIL import Image

from benchmarks.harness import DATA, print_table, race
from benchmarks.servers import CLIENTS, OPEN_INFERENCE, PEERS, Load, drive, mlserver, peer_python
from pellucid.threads import budget, core_count
from pellucid.v1 import inference_pb2, vision_pb2
from pellucid.vision import load_model, read_image
from pellucid.vision.optimization import optimize
from pellucid.vision.paths import list_images
from pellucid.vision.sliding import scan
from pellucid.vision.tuning import TUNE_AFTER_SECONDS
from tests.stacks import RunningStack

RESNET18, RESNET50 = "hf:timm/resnet18.a1_in1k", "hf:timm/resnet50.a1_in1k"
CLASSIFY = "/pellucid.v1.VisionService/Classify"
PHOTOS = DATA / "photos" / "imagenet"
SECONDS = 2.5
CORES = core_count()


class Case(NamedTuple):
    title: str
    source: Path
    jpegs: Sequence[bytes]  # Empty where the model is sent tensors.
    reduced: bool = False


def main() -> None:
    parts = sys.argv[1:] or ["resnet18", "int8", "large", "mnist", "resnet50", "optimize", "scan"]
    with tempfile.TemporaryDirectory() as folder:
        cases = dict(_cases(parts, Path(folder)))
        if cases or "resnet50" in parts:
            with RunningStack(Path(folder, "home")) as stack:
                if cases:
                    against_mlserver(stack, cases)
                if "resnet50" in parts:
                    against_bare_onnxruntime(stack)
        if "optimize" in parts:
            optimized(Path(folder))
    if "scan" in parts:
        sliding_window()


def against_mlserver(stack: RunningStack, cases: dict[str, Case]) -> None:
    def served(suffix: str, threads: int, pooled: bool) -> dict[str, tuple[Path, dict]]:
        return {
            name + suffix: (
                case.source,
                {
                    "threads": threads if case.jpegs else 1,
                    "pooled": pooled,
                    "reduced": case.reduced,
                },
            )
            for name, case in cases.items()
        }

    def rows() -> Iterator[list[object]]:
        for name, case in cases.items():
            ours = _ours(stack, name, case)
            yield [case.title, "Pellucid", *ours, ""]
            setups = {
                "MLServer, `parallel_workers` 0": (direct, name),
                f"MLServer, `parallel_workers` {CORES}": (workers, name),
                "MLServer, with a thread pool in the model": (direct, name + "-pooled"),
            }
            for setup, (address, model) in setups.items():
                theirs = drive(
                    address, OPEN_INFERENCE + "ModelInfer", _infers(model, case), SECONDS
                )
                yield ["", setup, *theirs, ours.rate / theirs.rate]
            if case.jpegs and not case.reduced:
                bare = _bare_rate(case.source, threads=1, batch=1)
                yield ["", "onnxruntime alone, on tensors", bare, "", "", ours.rate / bare]

    with contextlib.ExitStack() as servers:
        direct = servers.enter_context(
            mlserver(served("", CORES, False) | served("-pooled", 1, True), 0)
        )
        workers = servers.enter_context(mlserver(served("", 1, False), CORES))
        header = ["case", "server", "images/s", "p50, ms", "p99, ms", "Pellucid's lead"]
        print_table(f"Over gRPC, {CLIENTS} clients on the same {CORES} cores", header, rows())


def against_bare_onnxruntime(stack: RunningStack) -> None:
    case = Case("", load_model(RESNET50).path, _jpegs())
    ours = _ours(stack, "resnet50", case)
    rows: list[list[object]] = [["Pellucid: JPEG in, labels out, over gRPC", *ours, ""]]
    for threads, batch in ((1, 1), (CORES, 1), (CORES, 8)):
        rate = _bare_rate(case.source, threads, batch)
        setup = f"onnxruntime on tensors: {CORES // threads} x {threads} threads, batch {batch}"
        rows.append([setup, rate, "", "", f"{ours.rate / rate:.0%}"])
    print_table(
        "Float32 ResNet-50", ["", "images/s", "p50, ms", "p99, ms", "Pellucid's share"], rows
    )


def optimized(folder: Path) -> None:
    model = load_model(RESNET50)
    result = optimize(model, list_images(PHOTOS))
    (path := folder / "resnet50.int8.onnx").write_bytes(result.data)
    command = [peer_python(), PEERS / "openvino_timing.py", model.path, path]
    peer = [float(word) for word in subprocess.check_output(command).split()]
    flags = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
    int8 = sorted({"avx512_vnni", "avx_vnni", "amx_int8", "asimddp"}.intersection(flags))
    times = {"Pellucid": [result.original_ms, result.optimized_ms], "OpenVINO": peer}
    print_table(
        f"Optimised ResNet-50, on one core (int8 instructions: {', '.join(int8) or 'none'})",
        ["runtime", "float32, ms", "int8, ms", "speed-up"],
        [[name, before, after, before / after] for name, (before, after) in times.items()],
    )
    print(f"\nTop-1 agrees on {result.agreement:.1%} of {result.test_photos} other photos.")


def sliding_window() -> None:
    model = load_model(RESNET18)
    image = np.asarray(Image.fromarray(read_image(list_images(PHOTOS)[0])).resize((640, 480)))
    corners = [(y, x) for y in range(0, 480 - 223, 32) for x in range(0, 640 - 223, 32)]
    uncropped = model.with_card({"resize": "stretch"})

    def each_window() -> None:
        windows = (image[y : y + 224, x : x + 224] for y, x in corners)
        list(budget().map(uncropped.class_probabilities, windows))

    seconds = race({"scan": lambda: scan(model, image, [1.0]), "each": each_window}, rounds=3)
    print_table(
        f"Sliding ResNet-18 over 640 x 480 pixels, {len(corners)} windows",
        ["one pass, ms", "each window, ms", "speed-up"],
        [[1000 * seconds["scan"], 1000 * seconds["each"], seconds["each"] / seconds["scan"]]],
    )


def _cases(parts: Sequence[str], folder: Path) -> Iterator[tuple[str, Case]]:
    model = load_model(RESNET18)
    if "resnet18" in parts:
        yield "resnet18", Case("ResNet-18, float32", model.path, _jpegs())
    if "int8" in parts:
        data = optimize(model, list_images(PHOTOS)[::8], min_agreement=0).data
        (path := folder / "resnet18.int8.onnx").write_bytes(data)
        yield "int8", Case("ResNet-18, int8", path, _jpegs())
    if "large" in parts:
        jpegs = [_twelve_megapixels(start) for start in (0, 50, 100)]
        yield "large", Case("ResNet-18, 12 megapixels, reduced decoding", model.path, jpegs, True)
    if "mnist" in parts:
        yield "mnist", Case("mnist, tensors", DATA / "onnx" / "mnist.onnx", [])


def _ours(stack: RunningStack, name: str, case: Case) -> Load:
    """The rate once the service has tuned itself, as one that has been up for a while has."""
    with stack.client() as client:
        preset = None if case.jpegs else "unit"
        client.add_model(case.source, name=name, preset=preset, card={"reduced_jpeg": case.reduced})
    method, requests = OPEN_INFERENCE + "ModelInfer", _infers(name, case)
    if case.jpegs:
        messages = (vision_pb2.ClassifyRequest(model=name, image={"data": x}) for x in case.jpegs)
        method, requests = CLASSIFY, [message.SerializeToString() for message in messages]
    address = stack.address("vision")
    end = time.monotonic() + 4 * TUNE_AFTER_SECONDS * bool(case.jpegs)
    tuned = stack.log("vision").count('"tuned"')
    while time.monotonic() < end and stack.log("vision").count('"tuned"') == tuned:
        drive(address, method, requests, 1)
    return drive(address, method, requests, SECONDS)


def _infers(model: str, case: Case) -> list[bytes]:
    described = {"name": "input", "datatype": "BYTES", "shape": [1]}
    raws = [struct.pack("<I", len(jpeg)) + jpeg for jpeg in case.jpegs]
    if not raws:
        described = {"name": "Input3", "datatype": "FP32", "shape": [1, 1, 28, 28]}
        raws = [np.random.default_rng(0).random(784, np.float32).tobytes()]
    return [
        inference_pb2.ModelInferRequest(
            model_name=model, inputs=[described], raw_input_contents=[raw]
        ).SerializeToString()
        for raw in raws
    ]


def _bare_rate(path: Path, threads: int, batch: int) -> float:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options)
    images = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    runs = [{session.get_inputs()[0].name: images}] * (16 * CORES // batch)
    with ThreadPoolExecutor(CORES // threads) as pool:
        list(pool.map(lambda feeds: session.run(None, feeds), runs[: CORES // threads]))
        start = time.perf_counter()
        list(pool.map(lambda feeds: session.run(None, feeds), runs))
    return len(runs) * batch / (time.perf_counter() - start)


def _jpegs() -> list[bytes]:
    return [path.read_bytes() for path in list_images(PHOTOS)[:64]]


def _twelve_megapixels(start: int) -> bytes:
    """Twelve photos side by side, enlarged, which compresses about as a phone's photo does."""
    sheet, encoded = Image.new("RGB", (4000, 3000)), io.BytesIO()
    for number, path in enumerate(list_images(PHOTOS)[start : start + 12]):
        tile = Image.fromarray(read_image(path)).resize((1000, 1000))
        sheet.paste(tile, (number % 4 * 1000, number // 4 * 1000))
    sheet.save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


if __name__ == "__main__":
    main()
