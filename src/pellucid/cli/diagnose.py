"""`pellucid diagnose`."""

from pathlib import Path
from typing import Any

import click

from pellucid.api import is_local
from pellucid.cli.options import card_options, json_option
from pellucid.cli.output import print_json, print_table, say
from pellucid.cli.photo_commands import expand_folders
from pellucid.cli.query_options import evidence_options, one_each, settled
from pellucid.client import Client
from pellucid.client.diagnosis import Diagnosed
from pellucid.pgm.names import fold

_EXAMPLES = """\b
Examples:
  pellucid diagnose crop.yaml leaf.jpg --classifier leaves --variable Leaf \\
      --map clean=healthy --map '*=spotted' --prior uniform --given Rain=heavy
  pellucid diagnose door.yaml frames/ --classifier doors --prior open=120 --prior shut=880
"""


def _prior(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    if [value.lower() for value in values] == ["uniform"]:
        return "uniform"
    weights = one_each(context, option, values)
    return {label: click.FLOAT(weight, option, context) for label, weight in weights.items()}


@click.command(epilog=_EXAMPLES)
@click.argument("model")
@click.argument(
    "images",
    metavar="IMAGE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option("--classifier", metavar="MODEL", required=True, help="What classifies the photos.")
@click.option(
    "--variable", metavar="VAR", multiple=True, help="What they show: once, or once for each."
)
@click.option(
    "--map",
    "mapping",
    metavar="LABEL=STATE",
    multiple=True,
    callback=one_each,
    help="A label's state. LABEL can be an index, a range such as 281-285, or * for the rest.",
)
@click.option(
    "--prior",
    metavar="uniform|LABEL=COUNT",
    multiple=True,
    callback=_prior,
    help="The classifier's training prior, by label or by state. Required.",
)
@click.option(
    "--combine",
    type=click.Choice(["independent", "average"], case_sensitive=False),
    help="Whether several photos of a variable are each fresh evidence, or views of one thing.",
)
@click.option("--target", "targets", metavar="VAR", multiple=True, help="Answer only for these.")
@click.option("--explain", is_flag=True, help="Start a Grad-CAM job for each photo.")
@evidence_options
@card_options
@json_option
def command(
    model: str,
    images: tuple[Path, ...],
    classifier: str,
    evidence: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Use what a classifier sees in photos as evidence in a Bayesian network.

    If MODEL is a hidden Markov model, the photos are frames in order, and are smoothed.
    """
    if options["explain"] and is_local(classifier):
        raise click.UsageError(
            "--explain starts jobs, so it needs a classifier in the catalog. For a file or hub "
            "id, run `pellucid explain` on the photos."
        )
    if is_local(classifier) and not is_local(model):
        raise click.UsageError("A model in the catalog needs a classifier in the catalog too.")
    found = Client.for_model(model).diagnose(
        model, classifier, expand_folders(images), **options, **evidence
    )
    if as_json:
        print_json(found.message)
        return
    if found:
        _show_posteriors(found, set() if options["targets"] else settled(evidence))
    else:
        _show_frames(found)
    for photo in found.photos:
        if photo.explanation_job:
            say(
                f"Grad-CAM of {photo.image}: pellucid jobs fetch {photo.explanation_job} -o why.png"
            )


def _show_posteriors(found: Diagnosed, hidden: set[str]) -> None:
    shown = [variable for variable in found if fold(variable) not in hidden]
    rows = [
        ["" if place else variable, state, f"{found.before[variable][state]:.4f}", f"{p:.4f}"]
        for variable in shown
        for place, (state, p) in enumerate(found[variable].items())
    ]
    print_table(["variable", "state", "without photos", "with photos"], rows)
    say()
    most = sorted(shown, key=lambda name: -max(photo.moved[name] for photo in found.photos))[:4]
    print_table(
        ["photo", "label", "probability", *(f"moved {name}" for name in most)],
        (
            [p.image, p.label, f"{p.probability:.3f}", *(f"{p.moved[name]:.4f}" for name in most)]
            for p in found.photos
        ),
    )


def _show_frames(found: Diagnosed) -> None:
    print_table(
        ["frame", "label", "probability", "path", *(f"P({s})" for s in found.photos[0].states)],
        (
            [p.image, p.label, f"{p.probability:.3f}", p.state, *(f"{s:.4f}" for s in p.smoothed)]
            for p in found.photos
        ),
    )
