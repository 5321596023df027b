"""`pellucid fit`."""

from pathlib import Path
from typing import Any

import click

from pellucid.cli.jobs import finish
from pellucid.cli.options import INPUT_FILE, OUTPUT_FILE, job_options, json_option
from pellucid.cli.output import print_json, print_table, say, to_dict, write_file
from pellucid.cli.query_options import INT32, one_each
from pellucid.client import Client
from pellucid.v1.learning_pb2 import FitResponse

_KINDS = ("network", "gaussian", "classifier", "mixture", "chain", "hmm", "state-space")
_COLUMNS_SHOWN = 60
_COUNT = click.IntRange(0, INT32)
_EXAMPLES = """\b
Examples:
  pellucid fit classifier votes.csv --target party -o votes.json
  pellucid fit hmm readings.csv --states 3 --by machine --kind faults=count --name machines
  pellucid fit state-space sales.csv --trend --period 12 -o sales.yaml
  pellucid fit network survey.csv --require 'age->income' -o survey.bif
"""


def _arrows(
    _: click.Context, __: click.Parameter, values: tuple[str, ...]
) -> list[tuple[str, str]]:
    arrows = [
        (parent.strip(), child.strip()) for parent, _, child in (v.partition("->") for v in values)
    ]
    if not all(parent and child for parent, child in arrows):
        raise click.BadParameter("Write an arrow as 'PARENT->CHILD', with the quotes.")
    return arrows


def _sizes(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, int]:
    return {
        name: _COUNT(size, option, context)
        for name, size in one_each(context, option, values).items()
    }


@click.command(epilog=_EXAMPLES)
@click.argument("kind", metavar="KIND", type=click.Choice(_KINDS, case_sensitive=False))
@click.argument("table", type=INPUT_FILE)
@click.option("-o", "--output", type=OUTPUT_FILE, help="Fit in this process, and save this file.")
@click.option(
    "--name", default="", help="Fit as a job, and store it in the catalog under this name."
)
@click.option("--column", "columns", metavar="COLUMN", multiple=True, help="Model only these.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out.")
@click.option(
    "--kind",
    "kinds",
    metavar="COLUMN=KIND",
    multiple=True,
    callback=one_each,
    help="categorical, normal, count, exponential, gamma, lognormal, half-normal, student-t or "
    "uniform, in place of the inferred kind. The column * is all the rest.",
)
@click.option("--target", metavar="COLUMN", help="The classes, or an HMM's known states.")
@click.option(
    "--states", "--clusters", "states", type=_COUNT, metavar="N", help="How many to find."
)
@click.option("--order", type=_COUNT, metavar="M", help="A chain's memory.  [default: 1]")
@click.option("--by", metavar="COLUMN", help="What tells sequences apart.")
@click.option("--time", metavar="COLUMN", help="What orders the steps.")
@click.option("--diagonal", is_flag=True, default=None, help="Normal columns do not covary.")
@click.option("--trend", is_flag=True, default=None, help="Give a state-space level a slope.")
@click.option("--period", type=_COUNT, metavar="N", help="The steps in a state-space season.")
@click.option("--pseudocount", type=float, help="Added to every count.")
@click.option(
    "--structure",
    type=click.Choice(["hill-climb", "chow-liu", "exact", "given"], case_sensitive=False),
    help="How a network's arrows are found. 'given' takes just the required ones.",
)
@click.option("--template", type=INPUT_FILE, help="A network whose arrows and states are kept.")
@click.option(
    "--require",
    "required",
    metavar="'A->B'",
    multiple=True,
    callback=_arrows,
    help="An arrow to keep.",
)
@click.option(
    "--forbid",
    "forbidden",
    metavar="'A->B'",
    multiple=True,
    callback=_arrows,
    help="An arrow to rule out.",
)
@click.option("--max-parents", type=_COUNT, metavar="N", help="Of any variable.")
@click.option(
    "--score", type=click.Choice(["bic", "bdeu"], case_sensitive=False), help="Of a structure."
)
@click.option(
    "--latent", metavar="NAME=STATES", multiple=True, callback=_sizes, help="A hidden variable."
)
@click.option(
    "--missing", metavar="TEXT", multiple=True, help="What marks a network's missing cells."
)
@click.option("--restarts", type=_COUNT, metavar="N", help="Starting points to try.  [default: 5]")
@click.option("--max-iterations", type=_COUNT, metavar="N", help="From each.  [default: 500]")
@click.option("--tolerance", type=float, help="The least gain a row to go on for.  [default: 1e-6]")
@click.option("--seed", type=_COUNT, metavar="N", help="Of the starting points.  [default: 0]")
@job_options
@json_option
def command(
    kind: str,
    table: Path,
    output: Path | None,
    name: str,
    ignore: tuple[str, ...],
    detach: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a probabilistic model to a CSV, TSV or Parquet table.

    KIND is network, gaussian, classifier, mixture, chain, hmm or state-space.
    """
    if not (output or name):
        raise click.UsageError("Say where the model goes: -o FILE, or --name NAME for the catalog.")
    if detach and (output or not name):
        raise click.UsageError("--detach goes with --name alone. Get a file with `jobs fetch -o`.")
    options["kinds"] |= dict.fromkeys(ignore, "ignore")
    client = Client() if name else Client.local()
    job = client.fit(kind, table, name, file_name=output.name if output else "", **options)
    if fitted := finish(job, detach, as_json):
        present_job(client, fitted, as_json=as_json, output=output, values=None)


def present_job(
    client: Client, fitted: FitResponse, *, as_json: bool, output: Path | None, values: Path | None
) -> None:
    if values:
        raise click.UsageError("A fit has no --values. Save its model with -o FILE.")
    if output:
        data = client.read(fitted.file)
        if output.name != fitted.file.name:
            from pellucid.pgm.formats import export_model, read_model

            data, renamed = export_model(read_model(data, fitted.file.name), output.name)
            fitted.notes.extend(renamed)
        write_file(output, data)
    if as_json:
        fields = {
            key: value for key, value in to_dict(fitted).items() if key not in ("file", "summary")
        }
        print_json(fields | ({"file": str(output)} if output else {}))
        return
    columns = [[column.name, column.kind, column.reason] for column in fitted.columns]
    if (more := len(columns) - _COLUMNS_SHOWN) > 0:
        columns[_COLUMNS_SHOWN:] = [[f"and {more:,} more", "", "see --json"]]
    print_table(["column", "kind", "why"], columns)
    if fitted.summary:
        say()
        print_table(fitted.summary[0].cells, (row.cells for row in fitted.summary[1:]))
    say()
    for text in fitted.notes:
        say(text)
    say(
        f"{fitted.rows:,} rows, {fitted.free_parameters:,.0f} free parameters, log-likelihood "
        f"{fitted.log_likelihood:,.2f}, BIC {fitted.bic:,.2f} (higher is better)."
    )
    say(f"Saved {' and '.join(map(str, filter(None, [fitted.model, output])))}.")
