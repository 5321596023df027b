"""pellucid visualize, and what it shares with dream and stylize."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pellucid.cli.jobs import finish
from pellucid.cli.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    Command,
    card_options,
    job_options,
    json_option,
    together,
)
from pellucid.cli.output import note, print_json, print_table, say, to_dict, write_file
from pellucid.cli.photo_commands import expand_folders, images_argument, spare_photos
from pellucid.client import Client
from pellucid.v1.synthesis_pb2 import SynthesisResponse
from pellucid.vision.paths import format_for

_MOST_TABLE_ROWS = 24


def _indices(_: click.Context, __: click.Parameter, typed: Sequence[str]) -> list[int]:
    """Numbers and ranges, as in `3,10-12`."""
    indices: list[int] = []
    for word in " ".join(typed).replace(",", " ").split():
        span = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", word)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise click.BadParameter(f"{word!r} is no number or range. Write them as in 3,10-12.")
        indices += range(int(span[1]), int(span[2] or span[1]) + 1)
    return indices


def number(name: str, kind: type, text: str) -> Any:
    return click.option(name, type=kind, metavar="N" if kind is int else "X", help=text)


def depth_option(default: float) -> Any:
    return number("--depth", float, f"Or choose a layer, from 0 (first) to 1 (last) ({default}).")


def picture_options(command: Command) -> Command:
    output = click.option("-o", "--output", type=OUTPUT_FILE, help="A .png, .jpg or .webp file.")
    return together(output, card_options, job_options, json_option)(command)


def search_options(steps: str, rate: float | str) -> Any:
    return together(
        number("--steps", int, steps),
        number("--learning-rate", float, f"Adam's step ({rate})."),
        number("--seed", int, "The same seed gives the same picture (0)."),
    )


def _layer_options(depth: float) -> Any:
    layer = click.option("--layer", metavar="NAME", help="A layer that `pellucid inspect` lists.")
    return together(layer, depth_option(depth))


def _channels_option(default: str) -> Any:
    names, text = ("--channels", "--channel"), f"As in 3,10-12 ({default})."
    return click.option(*names, multiple=True, callback=_indices, metavar="LIST", help=text)


_channels_argument = click.argument("channels", nargs=-1, required=True, callback=_indices)
_maximize_options = together(
    number("--size", int, "The picture's longer side (that of the model's input)."),
    search_options("Steps for each picture (256).", 0.05),
    picture_options,
)


@click.group("visualize")
def command() -> None:
    """See what a network's filters, channels and classes respond to."""


@command.command()
@click.argument("model")
@_channels_option("the first 128")
@picture_options
def filters(**options: Any) -> None:
    """Draw the first layer's kernels."""
    make("draw_filters", **options)


@command.command()
@click.argument("model")
@click.argument("image", type=INPUT_FILE)
@_layer_options(0.25)
@_channels_option("the 32 that vary most")
@picture_options
def maps(image: Path, **options: Any) -> None:
    """Draw a layer's feature maps for a photo."""
    make("draw_feature_maps", [image], image=image, **options)


@command.command()
@click.argument("model")
@images_argument
@_layer_options(0.3)
@_channels_option("the first 8")
@number("--top", int, "Patches for each channel (8).")
@picture_options
def patches(images: Sequence[Path], **options: Any) -> None:
    """Find what excites channels most, in photos or folders of them."""
    photos = expand_folders(images)
    make("top_patches", photos, photos=photos, **options)


@command.command("class")
@click.argument("model")
@click.argument("classes", nargs=-1, required=True)
@_maximize_options
def classes(**options: Any) -> None:
    """Make the picture that each class, by name or index, answers to most."""
    make("maximize", **options)


@command.command()
@click.argument("model")
@_channels_argument
@_layer_options(0.65)
@_maximize_options
def channel(**options: Any) -> None:
    """Make the picture that each channel, as in 3,10-12, answers to most."""
    make("maximize", **options)


@command.command()
@click.argument("model")
@_channels_argument
@_layer_options(0.65)
@click.option(
    "--position", multiple=True, callback=_indices, metavar="ROW,COLUMN", help="(The middle.)"
)
@_maximize_options
def unit(**options: Any) -> None:
    """Make the picture that one unit of each channel answers to most."""
    make("maximize", unit=True, **options)


def make(
    call: str,
    inputs: Sequence[Path] = (),
    *,
    model: str,
    output: Path | None,
    detach: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run one of the client's calls. A bad output is refused before the work, not after."""
    if bool(output) == detach:
        raise click.UsageError(
            "With --detach, give -o to `pellucid jobs fetch`."
            if detach
            else "Say where the picture goes, as in -o out.png."
        )
    if output:
        format_for(output.suffix)
    spare_photos(inputs, output)
    client = Client.for_model(model)
    if made := finish(getattr(client, call)(model, **options), detach, as_json):
        present_job(client, made.message, as_json=as_json, output=output, values=None)


def present_job(
    client: Client,
    response: SynthesisResponse,
    *,
    as_json: bool,
    output: Path | None,
    values: Path | None,
) -> None:
    if values:
        raise click.UsageError("This job has a picture and no values. Use -o.")
    if output:
        write_file(output, _encoded(response.png, output.suffix))
    if as_json:
        fields = {name: value for name, value in to_dict(response).items() if name != "png"}
        print_json(fields | ({"output": str(output)} if output else {}))
    else:
        _show(response)
        size = f"{response.width} x {response.height}"
        note(f"Wrote {output} ({size})" if output else f"Give -o to save the picture ({size}).")
    for name, error in sorted(response.skipped.items()):
        note(f"Left out {name}: {error.message}")
    if response.skipped:
        raise SystemExit(1)


def _encoded(png: bytes, suffix: str) -> bytes:
    if format_for(suffix) == "PNG":
        return png
    from pellucid.vision.images import encode_image, read_image

    return encode_image(read_image(png), suffix)


def _show(made: SynthesisResponse) -> None:
    say(f"{made.model} at {', '.join(made.layers)}")
    if made.HasField("objective"):
        say(f"objective: {made.objective:.4g}")
    rows = [to_dict(panel) for panel in made.panels]
    if rows and (len(rows) <= _MOST_TABLE_ROWS or rows[0]["image"]):
        columns = [
            c for c in ("label", "value", "probability", "image") if rows[0].get(c, "") != ""
        ]
        print_table(columns, ([row[column] for column in columns] for row in rows))
