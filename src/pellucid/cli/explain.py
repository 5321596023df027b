"""pellucid explain"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pellucid.cli.explain_views import check_outputs, present_job, show_layers
from pellucid.cli.jobs import finish
from pellucid.cli.options import INPUT_FILE, card_options, job_options, json_option
from pellucid.cli.photo_commands import PATH, expand_folders, spare_photos
from pellucid.client import Client
from pellucid.client.sources import existing_file
from pellucid.errors import InvalidInputError
from pellucid.explain.requests import DetectedBox, Rectangle, Region, Request, Weighted


def _rectangles(_: click.Context, __: click.Parameter, typed: tuple[str, ...]) -> list[Rectangle]:
    try:
        rows = [map(float, text.replace(",", " ").split()) for text in typed]
        return [(x1, y1, x2, y2) for x1, y1, x2, y2 in rows]
    except ValueError:
        raise click.BadParameter("write four numbers, as in 10,20,200,180") from None


def _targets(
    labels: Sequence[str], boxes: Sequence[int], regions: Sequence[Rectangle]
) -> list[Request]:
    """The classes or, with boxes or regions, each of those for each class."""
    if not (boxes or regions):
        return list(labels)
    targets: list[Request] = []
    classes: Sequence[str | None] = labels or (None,)
    for label in classes:
        targets += [DetectedBox(rank, label) for rank in boxes]
        targets += [Region(label, region) for region in regions]
    return targets


def _weighted(path: Path, output: str | None) -> Weighted:
    import numpy as np

    try:
        with path.open("rb") as file:
            return Weighted(np.lib.format.read_array(file), output)
    except ValueError:
        raise InvalidInputError(f"{path} is not a .npy file of numbers. Use numpy.save.") from None


@click.command()
@click.argument("model")
@click.argument("images", metavar="IMAGE...", nargs=-1, type=PATH)
@click.option(
    "--method",
    metavar="M",
    help="gradcam, gradcam++, hirescam, layercam, saliency, smoothgrad, integrated-gradients or "
    "occlusion. By default gradcam, or hirescam for boxes and masks.",
)
@click.option(
    "--target",
    "labels_wanted",
    metavar="T",
    multiple=True,
    help="A class's name or index. Repeat for several.",
)
@click.option(
    "--box",
    "boxes",
    type=int,
    metavar="N",
    multiple=True,
    help="A detector's box, counted from 0 in `detect`'s order.",
)
@click.option(
    "--region",
    "regions",
    metavar="X1,Y1,X2,Y2",
    multiple=True,
    callback=_rectangles,
    help="Part of a segmenter's mask, in the photo's pixels.",
)
@click.option(
    "--weights",
    type=INPUT_FILE,
    multiple=True,
    help="A .npy file with a weight for each value of an output. Their sum is explained.",
)
@click.option("--weights-of", metavar="OUTPUT", help="That output. By default the card's.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="A file for the overlay (a contact sheet for several), or a folder for one each.",
)
@click.option("--values", type=PATH, help="A .npy file for the raw maps, or a folder.")
@click.option("--faithfulness", is_flag=True, help="Score each map beside random ones.")
@click.option("--list-layers", is_flag=True, help="List the layers that --layer can take.")
@click.option("--layer", help="Grad-CAM family: the layer. By default chosen from the graph.")
@click.option("--signed", is_flag=True, default=None, help="Grad-CAM family: no final ReLU.")
@click.option("--samples", type=int, metavar="N", help="SmoothGrad: noisy copies (32).")
@click.option("--noise", type=float, help="SmoothGrad: as a share of the input's range (0.15).")
@click.option("--seed", type=int, metavar="N", help="SmoothGrad: the noise's seed (0).")
@click.option("--steps", type=int, metavar="N", help="Integrated gradients: points (50).")
@click.option(
    "--tolerance", type=float, help="Integrated gradients: stop at this completeness error."
)
@click.option(
    "--baseline", help="Integrated gradients, occlusion: zero, black, grey, white or blur."
)
@click.option("--window", type=int, metavar="N", help="Occlusion: the square's side.")
@click.option("--stride", type=int, metavar="N", help="Occlusion: its step.")
@card_options
@job_options
@json_option
def command(
    model: str,
    images: tuple[Path, ...],
    labels_wanted: tuple[str, ...],
    boxes: tuple[int, ...],
    regions: list[Rectangle],
    weights: tuple[Path, ...],
    weights_of: str | None,
    output: Path | None,
    values: Path | None,
    list_layers: bool,
    detach: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Show which parts of a photo led a model to its answer. An IMAGE may be a folder."""
    client, photos = Client.for_model(model), expand_folders(images)
    if weights_of and not weights:
        raise click.UsageError("--weights-of names the output for --weights. Give that too.")
    targets = _targets(labels_wanted, boxes, regions)
    targets += [_weighted(path, weights_of) for path in weights]
    if list_layers:
        card = {name: options.pop(name) for name in ("preset", "card", "labels")}
        if any((targets, output, values, detach, *options.values())):
            raise click.UsageError("--list-layers explains nothing. Leave out the other options.")
        show_layers(client.explainable_layers(model, *photos[:1], **card), as_json)
        return
    if not photos:
        raise click.UsageError("Missing argument 'IMAGE...'.")
    if detach and (output or values):
        raise click.UsageError("With --detach, give -o and --values to `pellucid jobs fetch`.")
    for photo in photos if detach else ():  # A fetched job could not report one it never had.
        existing_file(photo)
    spare_photos(photos, output, values)
    check_outputs(output, values)

    job = client.explain_all(model, photos, targets=targets, **options)
    if result := finish(job, detach, as_json):
        present_job(client, result.message, as_json=as_json, output=output, values=values)
