"""pellucid segment"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import print_table, write_file
from pellucid.cli.photo_commands import (
    PATH,
    destinations,
    expand_folders,
    images_argument,
    is_folder,
    report_each,
    suffix_of,
)
from pellucid.client import Client
from pellucid.client.vision_results import Segmented
from pellucid.errors import InvalidInputError


@click.command()
@click.argument("model")
@images_argument
@click.option(
    "--mask",
    type=PATH,
    help="Write a PNG whose pixel values are class indices; for several images, a folder.",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="Draw the classes on the photo to this picture; for several images, a folder.",
)
@click.option(
    "--tile",
    type=click.IntRange(1, 10**6),
    metavar="PIXELS",
    help="Run a large image in overlapping tiles of this size, in place of shrinking it whole.",
)
@click.option(
    "--overlap",
    type=click.FloatRange(0, 0.75),
    help="Share of a tile that its neighbour covers. Default: 0.25.",
)
@card_options
@json_option
def command(
    model: str,
    images: tuple[Path, ...],
    mask: Path | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Give each pixel a class, and measure each class's area.

    MODEL is a catalog name, an ONNX file or hf:owner/repo. An IMAGE may be a folder.
    """
    if mask and not is_folder(mask) and mask.suffix.lower() != ".png":
        raise InvalidInputError(f"A mask is a PNG, which keeps exact values. Rename {mask}.")
    photos = expand_folders(images)
    paths = {
        "mask": destinations(mask, photos, ".mask.png"),
        "overlay": destinations(output, photos, ".overlay.jpg"),
    }
    if mask and paths["mask"] == paths["overlay"]:
        raise InvalidInputError("The overlay would replace the mask. Give each its own file.")

    def save(result: Any) -> dict[str, str]:
        chosen = {kind: files[result.source] for kind, files in paths.items() if files}
        for kind, path in chosen.items():
            write_file(path, getattr(result, kind))
        return {kind: str(path) for kind, path in chosen.items()}

    results = Client.for_model(model).segment_stream(
        model, photos, overlay_suffix=suffix_of(paths["overlay"]), **options
    )
    report_each(results, as_json, _show, save)


def _show(result: Segmented) -> None:
    rows = [(a.label, a.index, f"{a.pixels:,}", f"{a.fraction:.1%}") for a in result.areas]
    print_table(("label", "index", "pixels", "share"), rows, title=result.image)
