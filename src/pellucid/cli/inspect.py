"""pellucid inspect, and pellucid features"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import note, print_json, print_table, say, to_dict, write_file
from pellucid.cli.photo_commands import PATH, destinations, write_arrays
from pellucid.client import Client
from pellucid.errors import InvalidInputError
from pellucid.v1.analysis_pb2 import LayerSummary


def _parse_size(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"\s*([1-9]\d{0,5})\s*(?:[xX*,]\s*([1-9]\d{0,5}))?\s*", text)):
        raise click.BadParameter("write it as 224, or as 480x640 for height and width.")
    return int(sides[1]), int(sides[2] or sides[1])


@click.command()
@click.argument("model")
@click.option("--size", callback=_parse_size, help="Input height x width, for a graph of any size.")
@card_options
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """List each layer's output size, parameters, multiply-adds, stride and receptive field.

    MODEL is a catalog name, an ONNX file or hf:owner/repo.
    """
    response = Client.for_model(model).inspect(model, **options)
    if as_json:
        print_json(response)
        return
    header = ("layer", "op", "output", "parameters", "multiply-adds", "stride", "field")
    title = f"{response.model}, on an input of {_sizes(response.input_shape)}"
    print_table(header, map(_row, response.layers), title=title)
    say(
        f"{len(response.layers)} layers, {response.parameters:,.0f} parameters, "
        f"{response.multiply_adds:,.0f} multiply-adds."
    )
    if any(layer.global_context and layer.receptive_field for layer in response.layers):
        say("* Something computed from the whole image, such as a pooled gate, reaches it too.")


def _row(layer: LayerSummary) -> list[str]:
    costs = [f"{count:,.0f}" if count else "" for count in (layer.parameters, layer.multiply_adds)]
    stride, field = (_sizes(dict.fromkeys(pair)) for pair in (layer.stride, layer.receptive_field))
    field = field + "*" * layer.global_context if field else "not a map"
    return [layer.name, layer.op, _sizes(layer.shape), *costs, stride, field]


def _sizes(sizes: Iterable[float]) -> str:
    return "x".join(f"{size:.0f}" if size % 1 == 0 else f"{size:.3g}" for size in sizes)


@click.command()
@click.argument("model")
@click.argument("image", type=PATH)
@click.option(
    "--layer",
    "layers",
    multiple=True,
    required=True,
    help="As `inspect` names it. May be repeated.",
)
@click.option("-o", "--output", type=PATH, help="Draw the most varied channels to this picture.")
@click.option("--values", type=PATH, help="Save one layer as .npy, or any number as .npz.")
@card_options
@json_option
def features(
    model: str, image: Path, output: Path | None, values: Path | None, as_json: bool, **options: Any
) -> None:
    """Fetch what layers compute on a photo.

    MODEL is a catalog name, an ONNX file or hf:owner/repo.
    """
    output = destinations(output, [image], ".features.png").get(image)
    suffixes = (".npz", ".npy") if len(options["layers"]) == 1 else (".npz",)
    if values and values.suffix.lower() not in suffixes:
        raise InvalidInputError("--values takes a .npz file, or for one layer a .npy file.")
    suffix = output.suffix if output else ""
    result = Client.for_model(model).features(model, image, picture_suffix=suffix, **options)
    message = result.message
    if output:
        write_file(output, message.picture)
        note(f"Wrote the picture to {output}")
    if values:
        write_arrays(values, result.arrays)
    if as_json:
        fields = to_dict(message)
        fields.pop("picture", None)
        for entry in fields["features"] if values or output else ():
            del entry["values"]
        print_json(fields)
        return
    rows = [
        (
            each.layer.name,
            _sizes(each.layer.shape),
            *(f"{x:.4g}" for x in (each.min, each.mean, each.max)),
        )
        for each in message.features
    ]
    print_table(("layer", "shape", "min", "mean", "max"), rows, title=str(image))
