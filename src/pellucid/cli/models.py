"""`pellucid models`."""

from datetime import UTC
from pathlib import Path

import click

from pellucid.cli.main import LazyGroup
from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import note, print_json, print_table, progress_bar, say
from pellucid.client import Client
from pellucid.v1.catalog_pb2 import Model

_MEASURING = {
    "evaluate": ("evaluate:command", "Measure accuracy on a labelled folder."),
    "optimize": ("optimize:command", "Make a faster int8 version, and measure it."),
}


@click.group("models", cls=LazyGroup, sections={"Measuring": _MEASURING})
def command() -> None:
    """Manage the catalog of the running stack."""


@command.command()
@click.argument("source")
@click.option("--name", help="The name in the catalog. The default comes from SOURCE.")
@card_options
@json_option
def add(
    source: str,
    name: str | None,
    preset: str | None,
    card: Path | None,
    labels: Path | None,
    as_json: bool,
) -> None:
    """Add a file or hf:owner/repo, as the next version of a name."""
    with progress_bar("Uploading") as progress:
        model = Client().add_model(source, name, preset, card, labels, progress)
    if as_json:
        print_json(model)
    else:
        say(f"Added {_title(model)}.")
    for field in model.fields:
        if field.name == "note":
            note(field.value)


@command.command("list")
@json_option
def list_models(as_json: bool) -> None:
    """List every version of every model."""
    models = list(Client().list_models())
    if as_json:
        for model in models:
            print_json(model)
    elif models:
        print_table(("name", "version", "kind", "size", "added"), map(_row, models))
    else:
        note("The catalog is empty. Try: pellucid models add hf:timm/resnet18.a1_in1k")


@command.command()
@click.argument("model")
@card_options
@json_option
def show(
    model: str, preset: str | None, card: Path | None, labels: Path | None, as_json: bool
) -> None:
    """Show each field of a model's card, and where it came from."""
    found = Client.for_model(model).get_model(model, preset, card, labels)
    if as_json:
        print_json(found)
    else:
        rows = ((field.name, field.value, field.source) for field in found.fields)
        print_table(("field", "value", "from"), rows, _title(found))


@command.command()
@click.argument("model")
@json_option
def remove(model: str, as_json: bool) -> None:
    """Remove name@version, or every version of a name."""
    removed = Client().remove_model(model)
    if as_json:
        print_json({"removed": removed})
    else:
        say(f"Removed {', '.join(removed)}.")


def _title(model: Model) -> str:
    version = f"@{model.version}" if model.version else ""
    return f"{model.name}{version} ({model.kind}, {_size(model)})"


def _size(model: Model) -> str:
    return f"{model.size_mb:,.1f} MB" if model.size_mb >= 1 else f"{model.size_mb * 1000:.1f} kB"


def _row(model: Model) -> tuple[object, ...]:
    added = model.create_time.ToDatetime(UTC).astimezone().strftime("%Y-%m-%d %H:%M")
    return model.name, model.version, model.kind, _size(model), added
