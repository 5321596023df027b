"""pellucid models optimize"""

from pathlib import Path
from typing import Any

import click

from pellucid.api import is_local
from pellucid.cli.jobs import finish
from pellucid.cli.options import OUTPUT_FILE, card_options, job_options, json_option
from pellucid.cli.output import note, print_json, print_table, say, write_file
from pellucid.cli.photo_commands import FRACTION, PATH
from pellucid.client import Client
from pellucid.errors import InvalidInputError
from pellucid.v1.analysis_pb2 import OptimizeResponse

_ENOUGH_TEST_PHOTOS = 100


@click.command()
@click.argument("model")
@click.argument("folder", type=PATH)
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="Write an ONNX file instead of a new version."
)
@click.option(
    "--min-agreement",
    type=FRACTION,
    help="Keep nothing that agrees with the original less than this. Default: 0.9.",
)
@card_options
@job_options
@json_option
def command(
    model: str, folder: Path, output: Path | None, detach: bool, as_json: bool, **options: Any
) -> None:
    """Make an int8 version of a model, from photos like those it will see.

    Some photos in FOLDER calibrate it, and the others measure how well it agrees with the
    original. They need no labels. A catalog model gains a version; a file needs --output.
    """
    if output is None and is_local(model):
        raise InvalidInputError("Say where the int8 model goes, with -o FILE.onnx.")
    if output and output.suffix.lower() != ".onnx":
        raise InvalidInputError(f"The result is an ONNX file. Use {output.with_suffix('.onnx')}.")
    if output and output.exists() and output.resolve().is_relative_to(Path(model).resolve()):
        raise InvalidInputError(f"{output} is of the original model. Write somewhere else.")
    client = Client.for_model(model)
    job = client.optimize(model, folder, return_file=bool(output), **options)
    if result := finish(job, detach, as_json):
        present_job(client, result, as_json=as_json, output=output, values=None)


def present_job(
    client: Client,
    response: OptimizeResponse,
    *,
    as_json: bool,
    output: Path | None,
    values: Path | None,
) -> None:
    returned = response.HasField("file")
    if values or (output and not returned):
        raise click.UsageError("This job has no such file to save. --json gives all its figures.")
    if output:
        write_file(output, client.read(response.file))
        response.optimized = str(output)
    elif returned:
        note("The model is in the job's result: `pellucid jobs fetch ID -o FILE.onnx` saves it.")
    response.ClearField("file")
    for failure in response.skipped:
        note(f"Left out {failure.image}: {failure.error.message}")
    if as_json:
        print_json(response)
        return
    times = f"{response.original_ms:.3g} ms to {response.optimized_ms:.3g} ms on one core"
    rows = [
        ("speed", f"{response.speedup:.1f} times: {times}"),
        ("agreement", f"{response.agreement:.1%} ({response.agreement_of})"),
        (
            "photos",
            f"{response.calibration_photos} to calibrate, {response.test_photos} others to test",
        ),
        (
            "reduced JPEG",
            f"{'on' if response.reduced_jpeg else 'off'}: {response.reduced_jpeg_reason}",
        ),
    ]
    print_table(("", response.optimized or "int8"), rows, title=f"{response.model} in int8")
    if response.test_photos < _ENOUGH_TEST_PHOTOS:
        say("With so few photos, the agreement is a rough figure. A few hundred make it firm.")
    if response.speedup < 1:
        say("It is slower than the original on this processor, though smaller.")
    if not returned:
        say(
            f"Calls that give no version now use {response.optimized}. To go back: "
            f"pellucid models remove {response.optimized}"
        )
