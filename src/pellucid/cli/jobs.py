"""`pellucid jobs`, and how any command sees its job through."""

import itertools
import pkgutil
from datetime import UTC
from pathlib import Path
from typing import Any, TypeVar

import click

from pellucid.api import JOB_STATES
from pellucid.cli.options import OUTPUT_FILE, json_option
from pellucid.cli.output import (
    JSON_FIELDS,
    note,
    print_json,
    print_table,
    progress_bar,
    to_dict,
    write_file,
)
from pellucid.client import Client, Job
from pellucid.errors import InvalidInputError

Result = TypeVar("Result")

# The module whose `present_job` shows a result, by the proto file that defines the result.
_PRESENTERS = {
    "explain": "explain_views",
    "attack": "attack",
    "synthesis": "visualize",
    "vision": "evaluate",
    "analysis": "optimize",
    "learning": "fit",
}


def finish(job: Job[Result], detach: bool, as_json: bool) -> Result | None:
    """The job's result, unless it is to be left running. Ctrl-C cancels it."""
    if detach:
        if not job.metadata.HasField("create_time"):
            raise InvalidInputError(
                "--detach needs a catalog model, since a file or hub id runs in this process. "
                "Add the model with `pellucid models add`."
            )
        print_json({"id": job.id, "state": job.state})
        return None
    try:
        return _wait(job, None)
    except KeyboardInterrupt:
        job.cancel()
        raise


@click.group("jobs")
def command() -> None:
    """List, show, wait for, cancel and fetch the jobs of the running stack."""


@command.command("list")
@click.option("--state", type=click.Choice(JOB_STATES, case_sensitive=False), help="Just these.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@json_option
def list_jobs(state: str | None, limit: int, as_json: bool) -> None:
    """List jobs, newest first."""
    _show(list(itertools.islice(Client().list_jobs(state or ""), limit)), as_json)


@command.command()
@click.argument("job_id", metavar="ID")
@click.option("--preview", type=OUTPUT_FILE, help="Save the picture of the work so far.")
@json_option
def show(job_id: str, preview: Path | None, as_json: bool) -> None:
    """Show where a job stands."""
    job = Client().job(job_id)
    _show([job], as_json)
    if preview and not job.metadata.preview:
        raise InvalidInputError("The job has no preview. Image syntheses have one while they run.")
    if preview:
        from pellucid.vision.images import encode_image, read_image

        write_file(preview, encode_image(read_image(job.metadata.preview), preview.suffix))


@command.command()
@click.argument("job_id", metavar="ID")
@click.option("--timeout", type=click.FloatRange(0), help="Give up after this many seconds.")
@json_option
def wait(job_id: str, timeout: float | None, as_json: bool) -> None:
    """Wait for a job to end. Fails unless the job succeeds."""
    job = Client().job(job_id)
    try:
        _wait(job, timeout)
    finally:
        _show([job], as_json)


@command.command()
@click.argument("job_id", metavar="ID")
@json_option
def cancel(job_id: str, as_json: bool) -> None:
    """Stop a job."""
    job = Client().job(job_id)
    job.cancel()
    _show([job], as_json)


@command.command()
@click.argument("job_id", metavar="ID")
@click.option("-o", "--output", type=OUTPUT_FILE, help="Save the job's picture or file.")
@click.option("--values", type=OUTPUT_FILE, help="Save an explanation's values, as .npy.")
@json_option
def fetch(job_id: str, output: Path | None, values: Path | None, as_json: bool) -> None:
    """Show and save a job's result, waiting for it if need be."""
    client = Client()
    job = client.job(job_id)
    result = _wait(job, None)
    module = _PRESENTERS[Path(result.DESCRIPTOR.file.name).stem]
    present = pkgutil.resolve_name(f"{__package__}.{module}:present_job")
    click.get_current_context().meta[JSON_FIELDS] = {"id": job.id, "state": job.state}
    present(client, result, as_json=as_json, output=output, values=values)


def _wait(job: Job[Result], timeout: float | None) -> Result:
    with progress_bar(job.metadata.kind) as progress:
        return job.wait(timeout, progress)


def _show(jobs: list[Job[Any]], as_json: bool) -> None:
    if as_json:
        for job in jobs:
            fields = to_dict(job.metadata)
            del fields["preview"]
            print_json(fields | ({"error": str(job.error)} if job.error else {}))
    elif jobs:
        header = ("id", "state", "kind", "model", "progress", "accepted", "note")
        print_table(header, map(_row, jobs))
    else:
        note("There are no such jobs.")


def _row(job: Job[Any]) -> tuple[object, ...]:
    about = job.metadata
    accepted = about.create_time.ToDatetime(UTC).astimezone().strftime("%b %d %H:%M:%S")
    progress = f"{about.progress:.0%}"
    remark = job.error or about.note
    return job.id, job.state, about.kind, " ".join(about.models), progress, accepted, remark
