"""`pellucid sequence`."""

import csv
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pellucid.cli.options import INPUT_FILE, OUTPUT_FILE, json_option
from pellucid.cli.output import note, print_json, print_table, say, write_file
from pellucid.cli.query_options import INT32
from pellucid.client import Client
from pellucid.client.sequence import columns_of
from pellucid.errors import InvalidInputError
from pellucid.text import decode_text

if TYPE_CHECKING:
    from pellucid.cli.query_rows import Batch

_TASKS = ("smooth", "filter", "viterbi", "score")
_ROWS_SHOWN = 40
_FEED = "Standard input"
_EXAMPLES = """\b
Examples:
  pellucid sequence machine.json readings.csv --plot states.png -o states.csv
  pellucid sequence sales.yaml sales.csv --forecast 12 --plot forecast.png
  tail -n +1 -f readings.csv | pellucid sequence machine.json --follow
"""


@click.command(epilog=_EXAMPLES)
@click.argument("model")
@click.argument("table", type=INPUT_FILE, required=False)
@click.option("--smooth", is_flag=True, help="Each step's state, given the whole sequence.")
@click.option("--filter", is_flag=True, help="Each step's state, given the steps so far.")
@click.option("--viterbi", is_flag=True, help="The likeliest path of states.")
@click.option("--score", is_flag=True, help="Each sequence's log-likelihood.")
@click.option("--forecast", type=click.IntRange(1, INT32), metavar="STEPS", help="What comes next.")
@click.option("--follow", is_flag=True, help="Filter CSV lines from standard input as they arrive.")
@click.option("--coverage", type=float, help="The probability in an interval.  [default: 0.95]")
@click.option("--by", metavar="COLUMN", help="What tells sequences apart.")
@click.option("--time", metavar="COLUMN", help="What orders the steps.")
@click.option("--plot", type=OUTPUT_FILE, help="Draw the first sequence to a PNG, SVG or PDF file.")
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="A CSV, TSV or Parquet file for the results."
)
@json_option
def command(
    model: str,
    table: Path | None,
    plot: Path | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Follow the sequences in a table with a chain, an HMM or a state-space model.

    Without options, smooths them, or for a chain predicts the next symbol. A blank cell is a gap.
    """
    from pellucid.cli import query_rows

    steps = options["forecast"]
    asked = [task for task in (*_TASKS, "forecast", "follow") if options.pop(task)]
    if len(asked) > 1:
        raise click.UsageError(f"--{asked[0]} and --{asked[1]} are different questions. Ask one.")
    client = Client.for_model(model)
    if asked == ["follow"]:
        if table or plot or output or any(options.values()):
            raise click.UsageError("--follow reads standard input, and takes only --json.")
        _follow(client, model, as_json)
        return
    if table is None:
        raise click.UsageError("Give a TABLE of observations, or --follow for standard input.")
    query_rows.check_output(output, as_json, model, table)
    plot_format = (plot.suffix[1:].lower() or plot.name) if plot else ""
    responses = client.query_sequences_batches(
        model, table, *asked, steps=steps, plot_format=plot_format, **options
    )
    first = next(responses)
    batches = map(columns_of, itertools.chain([first], responses))
    if as_json:
        query_rows.write_json_lines(map(query_rows.sample_objects, batches), output)
    elif output or not sys.stdout.isatty():
        query_rows.write_table(batches, output)
    else:
        _show(batches)
    if plot:
        write_file(plot, first.plot)
    for text in first.notes:
        note(text)
    together = " with this path" if first.task == "viterbi" else ""
    files = " and ".join(str(file) for file in (output, plot) if file)
    written = f" Wrote {files}." if files else ""
    note(f"Log-likelihood{together}: {first.log_likelihood:,.4f}.{written}")


def _show(batches: "Iterator[Batch]") -> None:
    from pellucid.cli.query_rows import sample_objects

    batch = next(batches)
    rows = sample_objects(batch)
    cells = [list(map(_cell, row.values())) for row in rows[:_ROWS_SHOWN]]
    print_table([name for name, _ in batch], cells)
    if more := len(rows) - len(cells) + sum(len(rest[0][1]) for rest in batches):
        note(f"There are {more:,} more rows. Save them all with -o FILE.")


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if value.is_integer() or abs(value) >= 1e4 else f"{value:.4g}"


def _follow(client: Client, model: str, as_json: bool) -> None:
    failed = False
    for answer in client.filter_stream(model, _arrivals()):
        if answer.HasField("error"):
            failed = True
            note(f"Step {answer.step} counts as a gap. {answer.error.message}")
        if as_json:
            print_json(answer)
        elif answer.probabilities:
            beliefs = zip(answer.states, answer.probabilities, strict=True)
            say(f"{answer.step}  " + "  ".join(f"{state} {p:.4f}" for state, p in beliefs))
        else:
            tracks = zip(answer.states, answer.means, answer.variances, strict=True)
            say(
                f"{answer.step}  "
                + "  ".join(f"{s} {m:.6g} (sd {abs(v) ** 0.5:.3g})" for s, m, v in tracks)
            )
    if failed:
        raise click.exceptions.Exit(1)


def _arrivals() -> Iterator[dict[str, str]]:
    """The table reader waits for a block of rows. A live feed has just its header to go by."""
    from pellucid.pgm.tables.dialect import sniff

    lines = (decode_text(line, _FEED) for line in sys.stdin.buffer)
    dialect = sniff(next(filter(str.strip, lines), ""), _FEED)
    rows = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True)
    for cells in rows:
        if len(dialect.header) > 1 and len(cells) < 2 and not "".join(cells).strip():
            continue  # An empty line is a gap only where there is one column, as in a file.
        if cells and len(cells) != len(dialect.header):
            raise InvalidInputError(
                f"Line {rows.line_num + 1} has {len(cells)} cell(s), not {len(dialect.header)}. "
                "Start with the header, and give every line as many cells as it has."
            )
        yield {name: cell for name, cell in zip(dialect.header, cells, strict=False) if name}
