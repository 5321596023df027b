"""pellucid attack and pellucid robustness"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.jobs import finish
from pellucid.cli.options import INPUT_FILE, card_options, job_options, json_option
from pellucid.cli.output import note, print_json, print_table, say, to_dict, write_file
from pellucid.cli.photo_commands import PATH, spare_photos
from pellucid.client import Client
from pellucid.errors import InvalidInputError
from pellucid.v1.attack_pb2 import AttackResponse, MeasureRobustnessResponse
from pellucid.vision.paths import list_images

_method_option = click.option("--method", metavar="M", help="pgd (the default) or fgsm.")
_steps_option = click.option(
    "--steps", type=click.IntRange(1, 10_000), metavar="N", help="PGD's steps (10)."
)


def _numbers(_: click.Context, __: click.Parameter, typed: tuple[str, ...]) -> list[float]:
    try:
        return [float(word) for text in typed for word in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("write levels of 255, as in 1,2,4,8") from None


@click.command()
@click.argument("model")
@click.argument("image", type=PATH)
@_method_option
@click.option(
    "--epsilon",
    type=float,
    metavar="LEVELS",
    help="The most a value may move, in levels of 255 (4).",
)
@click.option("--target", metavar="T", help="The class to reach. By default any other will do.")
@_steps_option
@click.option("--step-size", type=float, metavar="LEVELS", help="PGD's step (2.5 epsilon / steps).")
@click.option("-o", "--output", type=PATH, help="A .png file for the example.")
@card_options
@job_options
@json_option
def command(
    model: str, image: Path, output: Path | None, detach: bool, as_json: bool, **options: Any
) -> None:
    """Change a photo, too little to see, so that a classifier's answer changes."""
    _check_output(output, detach)
    spare_photos([image], output)
    client = Client.for_model(model)
    if result := finish(client.attack(model, image, **options), detach, as_json):
        present_job(client, result, as_json=as_json, output=output, values=None)


@click.command()
@click.argument("model")
@click.argument("folder", type=PATH)
@_method_option
@click.option(
    "--epsilon",
    "--epsilons",
    "epsilons",
    metavar="LEVELS,...",
    multiple=True,
    callback=_numbers,
    help="In levels of 255 (1,2,4,8).",
)
@_steps_option
@click.option("--other-model", metavar="MODEL", help="See how often the examples fool this too.")
@click.option("--other-preset", metavar="NAME", help="--preset for the second model.")
@click.option("--other-card", type=INPUT_FILE, help="--card for the second model.")
@click.option("--other-labels", type=INPUT_FILE, help="--labels for the second model.")
@click.option("-o", "--output", type=PATH, help="A .png file for the plot.")
@card_options
@job_options
@json_option
def robustness(
    model: str, folder: Path, output: Path | None, detach: bool, as_json: bool, **options: Any
) -> None:
    """Measure a classifier's accuracy under attack, against epsilon.

    FOLDER holds a folder for each class, or a CSV with the columns file and label.
    """
    _check_output(output, detach)
    spare_photos(list_images(folder), output)
    client = Client.for_model(model)
    if result := finish(client.measure_robustness(model, folder, **options), detach, as_json):
        present_job(client, result, as_json=as_json, output=output, values=None)


def present_job(
    client: Client,
    response: AttackResponse | MeasureRobustnessResponse,
    *,
    as_json: bool,
    output: Path | None,
    values: Path | None,
) -> None:
    _check_output(output)
    if values:
        raise click.UsageError("This job has a picture and no values. Use -o.")
    if as_json:
        print_json({k: v for k, v in to_dict(response).items() if k not in ("png", "plot")})
    elif isinstance(response, AttackResponse):
        _show_attack(response)
    else:
        _show_robustness(response)
    if not as_json:
        note(f"Differentiated {response.graph}.")
    if output:
        write_file(output, response.png if isinstance(response, AttackResponse) else response.plot)
        note(f"Wrote {output}")
    if isinstance(response, MeasureRobustnessResponse) and response.skipped:
        for name, error in sorted(response.skipped.items()):
            note(f"Left out {name}: {error.message}")
        raise SystemExit(1)


def _check_output(output: Path | None, detach: bool = False) -> None:
    if output and detach:
        raise click.UsageError("With --detach, give -o to `pellucid jobs fetch`.")
    if output and output.suffix.lower() != ".png":
        raise InvalidInputError(
            f"The result is a PNG, which keeps every level exact. Use {output.with_suffix('.png')}."
        )


def _show_attack(found: AttackResponse) -> None:
    rows = [("before", found.before), ("after", found.after)]
    if found.HasField("target") and found.target != found.after:
        rows.append(("target", found.target))
    cells = [(when, str(p.index), p.label, f"{p.probability:.3f}") for when, p in rows]
    title = f"{found.method.upper()} on {found.model}, epsilon {found.epsilon}"
    print_table(("", "index", "label", "probability"), cells, title=title)
    verdict = "succeeded" if found.succeeded else "failed"
    say(
        f"The attack {verdict}: {found.before.label} is left with {found.remaining:.3f}, and no "
        f"value moved by more than {found.largest_change} of 255."
    )


def _show_robustness(found: MeasureRobustnessResponse) -> None:
    columns = {"accuracy": "accuracy"}
    if found.other_model:
        columns |= {"other_accuracy": "second model's accuracy", "transfer_rate": "fool it too"}
    rows = [
        (str(point.epsilon), *(f"{shares[k]:.1%}" if k in shares else "" for k in columns))
        for point, shares in ((point, to_dict(point)) for point in found.points)
    ]
    title = f"{found.method.upper()} on {found.model}, {found.photos} photos"
    print_table(("epsilon", *columns.values()), rows, title=title)
