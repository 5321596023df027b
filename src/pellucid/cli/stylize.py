"""pellucid stylize"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import INPUT_FILE
from pellucid.cli.visualize import make, number, picture_options, search_options


def _choice(name: str, *choices: str) -> Any:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(name, type=kind, help=f"({choices[0]})")


@click.command()
@click.argument("model")
@click.argument("image", type=INPUT_FILE)
@click.argument("style", type=INPUT_FILE)
@number("--content-weight", float, "More keeps the photo plainer to see (1).")
@number("--style-weight", float, "More paints over it harder (1).")
@number("--smoothness", float, "More leaves less grain (1).")
@number("--style-scale", float, "The size of the style's strokes (1).")
@click.option("--content-layer", metavar="NAME", help="Where content is compared.")
@click.option(
    "--style-layer", "style_layers", multiple=True, metavar="NAME", help="Repeat it for several."
)
@click.option(
    "--layer-weight",
    "layer_weights",
    type=float,
    multiple=True,
    metavar="X",
    help="Once for each style layer (equal).",
)
@_choice("--start", "content", "noise")
@_choice("--optimizer", "lbfgs", "adam")
@number("--size", int, "Scale a larger photo down to this longer side (1024).")
@number("--scales", int, "How many sizes to work at, each twice the last (from about 128).")
@search_options("Steps at the last size (20). Smaller ones take more.", 0.15)
@number("--tile", int, "A picture with more pixels than this square is worked in tiles (520).")
@picture_options
def command(image: Path, style: Path, **options: Any) -> None:
    """Repaint IMAGE in the style of the picture STYLE."""
    make("stylize", [image, style], image=image, style=style, **options)
