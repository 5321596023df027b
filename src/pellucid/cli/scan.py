"""pellucid scan"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.detect import print_boxes
from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import note, print_json, say, to_dict, write_file
from pellucid.cli.photo_commands import FRACTION, PATH, destinations, suffix_of, write_arrays
from pellucid.client import Client
from pellucid.errors import InvalidInputError
from pellucid.v1.analysis_pb2 import ScanResponse


@click.command()
@click.argument("model")
@click.argument("image", type=PATH)
@click.option(
    "--scale",
    "scales",
    multiple=True,
    type=float,
    help="Resize the photo by this for one pass. May be repeated. Default: a range that fits it.",
)
@click.option("--class", "classes", multiple=True, help="Look only for this. May be repeated.")
@click.option("--threshold", type=FRACTION, help="Lowest probability of a box. Default: 0.5.")
@click.option("--iou", type=FRACTION, help="Most overlap of two boxes of a class. Default: 0.1.")
@click.option(
    "--limit", default=100, show_default=True, type=click.IntRange(1, 10_000), help="Most boxes."
)
@click.option("-o", "--output", type=PATH, help="Draw the boxes to this picture.")
@click.option("--maps", type=PATH, help="Draw the class maps to this picture.")
@click.option("--values", type=PATH, help="Save the class maps of each scale to this .npz file.")
@card_options
@json_option
def command(
    model: str,
    image: Path,
    output: Path | None,
    maps: Path | None,
    values: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Slide a CNN classifier over a large photo, for class maps and boxes.

    MODEL is a catalog name, an ONNX file or hf:owner/repo. It is made fully convolutional, so
    each scale takes one pass, however many windows it holds.
    """
    boxes_to = destinations(output, [image], ".boxes.jpg")
    maps_to = destinations(maps, [image], ".maps.jpg")
    if output and boxes_to == maps_to:
        raise InvalidInputError("The maps would replace the boxes. Give each its own file.")
    if values and values.suffix.lower() != ".npz":
        raise InvalidInputError("--values takes a .npz file, since each scale has its own array.")
    result = Client.for_model(model).scan(
        model, image, overlay_suffix=suffix_of(boxes_to), maps_suffix=suffix_of(maps_to), **options
    )
    message = result.message
    if as_json:
        fields = {k: v for k, v in to_dict(message).items() if k not in ("overlay", "maps")}
        for scale in fields["scales"]:
            del scale["probabilities"]
        print_json(fields)
    else:
        _show(message, image)
    for kind, paths, picture in (
        ("boxes", boxes_to, message.overlay),
        ("maps", maps_to, message.maps),
    ):
        for path in paths.values():
            write_file(path, picture)
            note(f"Wrote the {kind} to {path}")
    if values:
        arrays = {f"scale{number}": array for number, array in enumerate(result.maps)}
        write_arrays(values, arrays | {"classes": [each.index for each in message.classes]})


def _show(message: ScanResponse, image: Path) -> None:
    if message.detections:
        print_boxes(message.detections, str(image))
    else:
        best = max(message.classes, key=lambda each: each.probability)
        say(
            f"No window reaches the threshold. The best is {best.label}, at {best.probability:.3f}."
        )
    scales = ", ".join(f"{each.scale:.3g}" for each in message.scales)
    windows = sum(scale.shape[0] * scale.shape[1] for scale in message.scales)
    say(f"{windows:,} windows, at scales {scales}.")
    if not message.exact:
        say("With this network's padding or gates, a score also reflects what is near a window.")
