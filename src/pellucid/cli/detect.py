"""pellucid detect"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import print_table, say, write_file
from pellucid.cli.photo_commands import (
    FRACTION,
    PATH,
    destinations,
    expand_folders,
    images_argument,
    report_each,
    suffix_of,
)
from pellucid.client import Client
from pellucid.client.vision_results import Detected
from pellucid.v1.vision_pb2 import Detection


@click.command()
@click.argument("model")
@images_argument
@click.option("--threshold", type=FRACTION, help="Lowest score to keep. Default: the card's.")
@click.option(
    "--iou",
    type=FRACTION,
    help="Drop a box that overlaps a better one of its class by more. Default: the card's.",
)
@click.option(
    "--limit", default=300, show_default=True, type=click.IntRange(1, 10_000), help="Most boxes."
)
@click.option("--normalized", is_flag=True, help="Give centres and sizes as fractions too.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="Draw the boxes to this picture, or for several images into this folder.",
)
@card_options
@json_option
def command(
    model: str, images: tuple[Path, ...], output: Path | None, as_json: bool, **options: Any
) -> None:
    """Find the objects in each image.

    MODEL is a catalog name, an ONNX file or hf:owner/repo. An IMAGE may be a folder. Boxes are
    in pixels of the upright photo.
    """
    photos = expand_folders(images)
    pictures = destinations(output, photos, ".boxes.jpg")

    def save(result: Any) -> dict[str, str]:
        if not pictures:
            return {}
        write_file(pictures[result.source], result.overlay)
        return {"overlay": str(pictures[result.source])}

    client = Client.for_model(model)
    results = client.detect_stream(model, photos, overlay_suffix=suffix_of(pictures), **options)
    report_each(results, as_json, _show, save)


def _show(result: Detected) -> None:
    if not result.detections:
        say(f"{result.image}: nothing found. A lower --threshold shows less certain boxes.")
        return
    print_boxes(result.detections, result.image)


def print_boxes(detections: Sequence[Detection], title: str) -> None:
    normalized = detections[0].HasField("normalized")
    place = ("centre x", "centre y", "width", "height") if normalized else ("x1", "y1", "x2", "y2")
    rows = [(d.label, d.index, f"{d.score:.3f}", *_place(d)) for d in detections]
    print_table(("label", "index", "score", *place), rows, title=title)


def _place(found: Detection) -> list[str]:
    if found.HasField("normalized"):
        box = found.normalized
        return [f"{value:.4f}" for value in (box.center_x, box.center_y, box.width, box.height)]
    return [f"{value:.0f}" for value in (found.box.x1, found.box.y1, found.box.x2, found.box.y2)]
