"""`pellucid convert`."""

from pathlib import Path

import click

from pellucid.cli.options import OUTPUT_FILE, json_option
from pellucid.cli.output import note, print_json, say, write_file
from pellucid.client import Client


@click.command("convert")
@click.argument("model")
@click.argument("target", required=False, type=OUTPUT_FILE)
@click.option("-o", "--output", type=OUTPUT_FILE, help="The same as TARGET.")
@json_option
def command(model: str, target: Path | None, output: Path | None, as_json: bool) -> None:
    """Save a probabilistic model in another format.

    TARGET ends in .yaml or .json, or for a discrete network also .bif or .net. Add .gz to pack it.

    \b
      pellucid convert asia.xdsl asia.bif
    """
    if not (path := target or output) or (target and output):
        raise click.UsageError("Name one file to write, like: pellucid convert a.xdsl a.bif")
    if path.exists() and Path(model).exists() and path.samefile(model):
        raise click.UsageError("That would overwrite the source, and lose its comments and layout.")
    response = Client.for_model(model).convert_model(model, path.name)
    write_file(path, response.data)
    if as_json:
        print_json({"model": response.model, "output": str(path), "notes": list(response.notes)})
        return
    for text in response.notes:
        note(text)
    say(f"Wrote {path}")
