"""timm and transformers models to ONNX, by PyTorch's exporters. Needs the `export` extra."""

import contextlib
import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import onnx

from pellucid.errors import (
    InvalidInputError,
    LimitExceededError,
    MissingExtraError,
    UnsupportedError,
    import_extra,
    require_extra,
)
from pellucid.vision.session import CPU, Session

MAX_WEIGHT_BYTES = 2_000_000_000  # An ONNX file holds 2 GiB at most.

_OPSET = 20
_FLOAT = onnx.TensorProto.FLOAT
_TOLERANCE = 1e-2
# The outputs that answer each task, in the order that the tasks are recognised.
_ANSWERS = (
    ("logits", "pred_boxes"),
    ("logits",),
    ("class_queries_logits", "masks_queries_logits"),
    ("predicted_depth",),
    ("reconstruction",),
    ("image_embeds",),
    ("last_hidden_state",),
)


class _Subject(NamedTuple):
    """`sizes` are two (channels, height, width) that it takes, equal if its size is fixed."""

    module: Any
    input: str
    outputs: tuple[str, ...]
    sizes: list[tuple[int, ...]]


def export_folder(folder: Path, destination: Path) -> None:
    """Convert a folder of config.json and safetensors to one ONNX file, checked against PyTorch.

    No code and no pickle from the folder is run.
    """
    require_extra("onnxscript", "export")
    try:
        config = msgspec.json.decode((folder / "config.json").read_bytes(), type=dict)
    except (OSError, msgspec.DecodeError) as error:
        raise InvalidInputError(f"The model has no usable config.json: {error}") from None
    if not any(folder.glob("*.safetensors")):
        raise UnsupportedError("The model has no safetensors weights. Pickles are not loaded.")
    with _quietly(), import_extra("torch", "export").no_grad():
        try:
            subject = _from_timm(folder) if "architecture" in config else _from_transformers(folder)
        except MissingExtraError:
            raise
        except Exception as error:  # The loaders' errors share no narrower base.
            raise UnsupportedError(
                f"The model cannot be loaded as a timm or transformers vision model: "
                f"{_first_line(error)} Export it to ONNX yourself, and give that file."
            ) from error
        if sum(4 * weight.numel() for weight in subject.module.parameters()) > MAX_WEIGHT_BYTES:
            raise LimitExceededError(
                f"The model has over {MAX_WEIGHT_BYTES:,} bytes of weights. "
                "Export it to ONNX with external data yourself, and give that file."
            )
        destination.write_bytes(_first_faithful(subject))


def _from_timm(folder: Path) -> _Subject:
    timm = import_extra("timm", "export")
    module = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True)
    size = tuple(timm.data.resolve_model_data_config(module)["input_size"])
    return _Subject(module.float().eval(), "input", ("logits",), [size, size])


def _from_transformers(folder: Path) -> _Subject:
    torch, transformers = import_extra("torch", "export"), import_extra("transformers", "export")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    loader = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    transformers.logging.disable_progress_bar()
    model, report = loader.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {missing[0]}, which would be left random.")
    if model.main_input_name != "pixel_values":
        raise ValueError(f"{type(model).__name__} takes {model.main_input_name}, not images alone.")
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    photos = [np.zeros((*size, 3), np.uint8) for size in ((480, 640), (608, 352))]
    samples = [processor(images=photo, return_tensors="pt")["pixel_values"] for photo in photos]
    if samples[0].ndim != 4:
        raise ValueError("it takes video or volumes.")
    given = model.eval()(pixel_values=samples[0])
    names = next((names for names in _ANSWERS if set(names) <= given.keys()), ())
    if not names:
        raise ValueError(f"none of its outputs ({', '.join(given)}) is known.")

    class Answers(torch.nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pixel_values: Any) -> tuple[Any, ...]:
            outputs = self.model(pixel_values=pixel_values)
            return tuple(outputs[name] for name in names)

    return _Subject(Answers().eval(), "pixel_values", names, [tuple(s.shape[1:]) for s in samples])


def _first_faithful(subject: _Subject) -> bytes:
    """Each exporter fails on some models, and the tracer can do so silently, so check."""
    torch = import_extra("torch", "export")
    generator = torch.Generator().manual_seed(0)
    traced, checked = (torch.randn(1, *size, generator=generator) for size in subject.sizes)
    first, expected = _answers(subject, traced), _answers(subject, checked)
    # The card is read from the output lengths that no input changes, and the tracer drops some.
    shapes = [
        [m if m == n else None for m, n in zip(a.shape[1:], b.shape[1:], strict=True)]
        for a, b in zip(first, expected, strict=True)
    ]
    failures = []
    for dynamo, any_batch in ((False, True), (True, True), (True, False)):
        try:
            model = _exported(subject, torch.cat([traced] * (1 + any_batch)), dynamo)
            for output, shape in zip(model.graph.output, shapes, strict=True):
                stated = ["batch" if any_batch else 1, *shape]
                output.type.CopyFrom(onnx.helper.make_tensor_type_proto(_FLOAT, stated))
            if any_batch:
                model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
            data = model.SerializeToString()
            _check(data, {subject.input: checked.numpy()}, expected)
        except Exception as error:  # The exporters' errors share no narrower base.
            failures.append(_first_line(error))
        else:
            return data
    raise UnsupportedError(
        f"PyTorch could not export the model: {' Then: '.join(dict.fromkeys(failures))} "
        "Export it to ONNX yourself, and give that file."
    )


def _exported(subject: _Subject, sample: Any, dynamo: bool) -> onnx.ModelProto:
    torch = import_extra("torch", "export")
    free = {0: "batch"} if len(sample) > 1 else {}
    if subject.sizes[0] != subject.sizes[1]:
        free |= {2: "height", 3: "width"}
    if dynamo:
        axes: dict[str, Any] = {"dynamic_shapes": [dict.fromkeys(free, torch.export.Dim.DYNAMIC)]}
    else:
        axes = {"dynamic_axes": {subject.input: free}}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        torch.onnx.export(
            subject.module,
            (sample,),
            path,
            input_names=[subject.input],
            output_names=list(subject.outputs),
            opset_version=_OPSET,
            dynamo=dynamo,
            **axes,
        )
        return onnx.load(path)


def _answers(subject: _Subject, pixels: Any) -> list[Any]:
    outputs = subject.module(pixels)
    return [y.numpy() for y in (outputs if isinstance(outputs, tuple) else [outputs])]


def _check(data: bytes, feeds: dict[str, Any], expected: list[Any]) -> None:
    for ours, theirs in zip(Session(data, CPU).run(feeds), expected, strict=True):
        close = np.linalg.norm(ours - theirs) <= _TOLERANCE * np.linalg.norm(theirs)
        if ours.shape != theirs.shape or not close:
            raise ValueError("the exported model's outputs differ from PyTorch's.")


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".") + "."


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporters print pages that users can do nothing about, some of it on standard output."""
    level, stdout = logging.root.manager.disable, os.dup(1)
    logging.disable(logging.ERROR)
    try:
        with Path(os.devnull).open("w") as sink, warnings.catch_warnings(action="ignore"):
            os.dup2(sink.fileno(), 1)  # The tracer prints from C++.
            with contextlib.redirect_stdout(sink):
                yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        logging.disable(level)
