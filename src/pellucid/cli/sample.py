"""`pellucid sample`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import OUTPUT_FILE, json_option
from pellucid.cli.output import note, progress_bar
from pellucid.cli.query_options import INT32, evidence_options, seed_option


@click.command()
@click.argument("model")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(1, INT32),
    metavar="N",
    default=10,
    show_default=True,
    help="How many rows, or steps of a sequence model.",
)
@evidence_options
@seed_option
@click.option("-o", "--output", type=OUTPUT_FILE, help="A CSV, TSV or Parquet file to write.")
@json_option
def command(
    model: str, count: int, evidence: dict[str, Any], seed: int, output: Path | None, as_json: bool
) -> None:
    """Draw samples from a probabilistic model, as CSV. Given evidence, they are still exact."""
    from pellucid.cli import query_rows
    from pellucid.client import Client

    query_rows.check_output(output, as_json, model)

    def batches() -> Iterator[query_rows.Batch]:
        done = 0
        for batch in Client.for_model(model).sample_batches(model, count, seed=seed, **evidence):
            yield list(batch.items())
            done += len(next(iter(batch.values())))
            progress(done / count)

    with progress_bar("Sampling") as progress:
        if as_json:
            query_rows.write_json_lines(map(query_rows.sample_objects, batches()), output)
        else:
            query_rows.write_table(batches(), output)
    if output:
        note(f"Wrote {count:,} samples to {output}.")
