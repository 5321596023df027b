"""pellucid classify"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import print_table
from pellucid.cli.photo_commands import expand_folders, images_argument, report_each
from pellucid.client import Client
from pellucid.client.vision_results import Classified


@click.command()
@click.argument("model")
@images_argument
@click.option(
    "--top", default=5, show_default=True, type=click.IntRange(1, 10**6), help="Classes to show."
)
@card_options
@json_option
def command(model: str, images: tuple[Path, ...], top: int, as_json: bool, **card: Any) -> None:
    """Name what is in each image.

    MODEL is a catalog name, an ONNX file or hf:owner/repo. An IMAGE may be a folder.
    """
    photos = expand_folders(images)
    report_each(Client.for_model(model).classify_stream(model, photos, top, **card), as_json, _show)


def _show(result: Classified) -> None:
    rows = [(p.label, p.index, f"{p.probability:.4f}") for p in result.predictions]
    print_table(("label", "index", "probability"), rows, title=result.image)
