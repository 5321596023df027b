"""pellucid dream"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import INPUT_FILE
from pellucid.cli.visualize import depth_option, make, number, picture_options, search_options


@click.command()
@click.argument("model")
@click.argument("image", type=INPUT_FILE)
@click.option("--layer", "layers", multiple=True, metavar="NAME", help="Repeat it for several.")
@depth_option(0.7)
@number("--size", int, "Scale a larger photo down to this longer side (2048).")
@number("--octaves", int, "How many sizes to work at (4).")
@number("--octave-scale", float, "How much larger each is than the last (1.4).")
@search_options(
    "Steps at each octave (8). A very small one takes fewer.", "0.23, and more for under 8 steps"
)
@number("--tile", int, "The longest side that the network sees at once (256).")
@picture_options
def command(image: Path, **options: Any) -> None:
    """Amplify what a network sees in a photo: textures in early layers, things in late ones."""
    make("dream", [image], image=image, **options)
