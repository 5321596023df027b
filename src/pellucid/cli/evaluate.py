"""pellucid models evaluate"""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.jobs import finish
from pellucid.cli.options import card_options, job_options, json_option
from pellucid.cli.output import note, print_json, print_table, say
from pellucid.cli.photo_commands import PATH
from pellucid.client import Client
from pellucid.v1.vision_pb2 import EvaluateResponse

_METRICS = {
    "top1": "top-1",
    "top5": "top-5",
    "map": "mAP (IoU 0.5 to 0.95)",
    "map50": "mAP (IoU 0.5)",
    "precision": "precision (IoU 0.5)",
    "recall": "recall (IoU 0.5)",
    "mean_iou": "mean IoU",
    "pixel_accuracy": "pixel accuracy",
}
# For each task: a class's score, what it is counted over, and what a shift can change.
_TERMS = {
    "classify": ("accuracy", "photos", "top classes"),
    "detect": ("AP", "boxes", "sets of objects"),
    "segment": ("IoU", "pixels", "pixels"),
}
_CLASSES_SHOWN = 10


@click.command()
@click.argument("model")
@click.argument("folder", type=PATH)
@click.option("--rank-presets", is_flag=True, help="Try every preset, and list them best first.")
@click.option(
    "--shift",
    type=click.IntRange(0, 64),
    help="Also run each photo moved by this many input pixels. Default: 2; 0 halves the time.",
)
@card_options
@job_options
@json_option
def command(model: str, folder: Path, detach: bool, as_json: bool, **options: Any) -> None:
    """Measure a model on a folder of labelled photos.

    \b
    FOLDER holds, for
      a classifier: a folder for each class, or a CSV with the columns file and label;
      a detector:   images/ with YOLO boxes in labels/, or COCO's annotations.json;
      a segmenter:  images/ with PNG masks in masks/.
    """
    client = Client.for_model(model)
    if result := finish(client.evaluate(model, folder, **options), detach, as_json):
        present_job(client, result, as_json=as_json, output=None, values=None)


def present_job(
    client: Client,
    response: EvaluateResponse,
    *,
    as_json: bool,
    output: Path | None,
    values: Path | None,
) -> None:
    if output or values:
        raise click.UsageError("This job has no file to save. --json gives all its figures.")
    if as_json:
        print_json(response)
    elif response.presets:
        _show_presets(response)
    else:
        _show_scores(response)
    if response.unmatched:
        names = ", ".join(response.unmatched[:8]) + (", ..." if response.unmatched[8:] else "")
        note(
            f"Not scored, since the model has no such classes ({len(response.unmatched)}): {names}"
        )
    for failure in response.failures:
        note(f"Left out {failure.image}: {failure.error.message}")
    if response.failures:
        raise SystemExit(1)


def _show_presets(response: EvaluateResponse) -> None:
    keys = [key for key in _METRICS if key in response.metrics]
    rows = [(p.preset, *(f"{p.metrics[key]:.1%}" for key in keys)) for p in response.presets]
    title = f"{response.model} on {response.photos} photos"
    print_table(("preset", *(_METRICS[key] for key in keys)), rows, title=title)
    best = response.presets[0].metrics[keys[0]]
    tied = [p.preset for p in response.presets if p.metrics[keys[0]] == best]
    say(f"Best: {' or '.join(f'--preset {preset}' for preset in tied)}")


def _show_scores(response: EvaluateResponse) -> None:
    score, unit, changed = _TERMS[response.task]
    rows = [
        (name, f"{response.metrics[k]:.1%}")
        for k, name in _METRICS.items()
        if k in response.metrics
    ]
    if response.HasField("shift_changes"):
        rows.append((f"{changed} changed by a shift", f"{response.shift_changes:.1%}"))
    print_table(("measure", "value"), rows, title=f"{response.model} on {response.photos} photos")
    classes = sorted(response.classes, key=lambda scored: (-scored.support, scored.score))
    title = "By class"
    if len(classes) > _CLASSES_SHOWN:
        title = f"The {_CLASSES_SHOWN} commonest of {len(classes)} classes (--json has all)"
    by_class = [(c.label, f"{c.score:.1%}", f"{c.support:,.0f}") for c in classes[:_CLASSES_SHOWN]]
    print_table(("class", score, unit), by_class, title=title)
