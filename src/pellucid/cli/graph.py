"""`pellucid graph`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from pellucid.cli.options import INPUT_FILE, OUTPUT_FILE, json_option
from pellucid.cli.output import note, print_json, print_table, say, write_file
from pellucid.cli.query_options import assume_causal_option, check_companions, one_each
from pellucid.client import Client
from pellucid.v1 import graph_pb2 as pb

_FORMATS = {".svg": "svg", ".dot": "dot", ".gv": "dot"}
_TESTS_SHOWN = 20


def _findings(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    """A variable that is observed, with no value given, has the value ""."""
    valued = one_each(context, option, tuple(value for value in values if "=" in value))
    return {value: "" for value in values if "=" not in value} | valued


@click.command("graph")
@click.argument("model")
@click.option("--from", "first", multiple=True, metavar="VAR", help="One side of a d-separation.")
@click.option("--to", "second", multiple=True, metavar="VAR", help="The other side.")
@click.option(
    "--given",
    multiple=True,
    metavar="VAR[=STATE]",
    callback=_findings,
    help="An observed variable.",
)
@click.option("--paths", type=int, metavar="N", help="How many paths to explain.  [default: 10]")
@click.option("--blanket", multiple=True, metavar="VAR", help="Show a variable's Markov blanket.")
@click.option(
    "--test", "table", type=INPUT_FILE, help="Test a table against the graph's independences."
)
@click.option("--alpha", type=float, help="The level of that test.  [default: 0.05]")
@click.option("-o", "--output", type=OUTPUT_FILE, help="Draw the graph to a .svg or .dot file.")
@click.option(
    "--do", multiple=True, metavar="VAR=STATE", callback=one_each, help="Draw an intervention."
)
@assume_causal_option
@click.option(
    "--beliefs/--no-beliefs",
    default=None,
    help="Draw each variable's posterior.  [default: when findings have values]",
)
@json_option
def command(
    model: str,
    first: Sequence[str],
    second: Sequence[str],
    given: Mapping[str, str],
    paths: int | None,
    blanket: Sequence[str],
    table: Path | None,
    alpha: float | None,
    output: Path | None,
    do: Mapping[str, str],
    assume_causal: bool,
    beliefs: bool | None,
    as_json: bool,
) -> None:
    """Show a model's graph, ask what it implies, or draw it.

    With no question, prints the factorisation and the number of parameters. Repeat --from, --to
    and --given for sets of variables.

    \b
      pellucid graph asia.bif --from tub --to smoke --given dysp
      pellucid graph asia.bif --test patients.csv
      pellucid graph asia.bif --given xray=yes -o asia.svg
    """
    if output and output.suffix.lower() not in _FORMATS:
        raise click.UsageError(f"End the name of the drawing in one of: {', '.join(_FORMATS)}.")
    if bool(first) != bool(second):
        raise click.UsageError("d-separation needs both --from and --to.")
    if (do or beliefs) and (first or blanket or table or not output):
        raise click.UsageError("--do and --beliefs are for a drawing alone, as in -o graph.svg.")
    check_companions({"--given": given}, "--from and --to, or with -o", first or output)
    check_companions({"--paths": paths is not None}, "--from and --to", first)
    check_companions({"--alpha": alpha is not None}, "--test", table)
    check_companions({"--no-beliefs": beliefs is False}, "-o", output)
    check_companions({"--assume-causal": assume_causal}, "--do", do)

    def show(answer: Any, view: Callable[[Any], None]) -> None:
        (print_json if as_json else view)(answer)

    client = Client.for_model(model)
    if first:
        verdict = client.d_separation(model, first, second, given, paths)
        show(verdict, partial(_show_separation, first, second, list(given)))
    for variable in blanket:
        show(client.markov_blanket(model, variable), _show_blanket)
    if table:
        show(client.check_independences(model, table, alpha), _show_tests)
    if output:
        drawing = client.draw_graph(
            model,
            {name: value for name, value in given.items() if value},
            observed=[name for name, value in given.items() if not value],
            do=do,
            beliefs=beliefs,
            assume_causal=assume_causal,
            file_format=_FORMATS[output.suffix.lower()],
        )
        write_file(output, drawing.text.encode())
        show({"model": model, "output": str(output)}, lambda _: say(f"Wrote {output}"))
    if not (first or blanket or table or output):
        show(client.describe_graph(model), _show_summary)


def _show_summary(summary: pb.DescribeGraphResponse) -> None:
    for text in summary.notes:
        note(text)
    arrows = sum(len(node.parents) for node in summary.nodes)
    learned = ", learned from data" * summary.learned_structure
    say(f"{summary.model} ({summary.kind}): {len(summary.nodes)} nodes, {arrows} arrows{learned}")
    columns = ["variable", "parents", *(["states"] if summary.kind == "network" else [])]
    rows = ([n.name, ", ".join(n.parents), ", ".join(n.states)] for n in summary.nodes)
    print_table(columns, [row[: len(columns)] for row in rows])
    say(f"Factorisation: {summary.factorisation}")
    counts = f"Free parameters: {summary.free_parameters:,.0f}"
    if full := summary.full_joint_parameters:
        counts += (
            f", against {format(int(full), ',') if full.isdigit() else full} for the full joint"
        )
    say(counts)


def _show_separation(
    first: Sequence[str],
    second: Sequence[str],
    given: Sequence[str],
    verdict: pb.CheckSeparationResponse,
) -> None:
    one, other = (s[0] if len(s) == 1 else f"{{{', '.join(s)}}}" for s in (first, second))
    relation = "d-separated" if verdict.separated else "not d-separated"
    say(f"{one} and {other} are {relation} given {', '.join(given) or 'nothing'}.")
    for path in verdict.paths:
        say(f"  {'open   ' if path.open else 'blocked'}  {path.text}")
        for reason in path.reason.split("; "):
            say(f"             {reason}")
    if verdict.more_paths:
        blocked = ", all blocked" * verdict.separated
        say(f"There are more paths{blocked}. Raise --paths to see them.")
    elif not verdict.paths:
        say("No path joins them.")


def _show_blanket(blanket: pb.GetMarkovBlanketResponse) -> None:
    say(f"Markov blanket of {blanket.variable}")
    say(f"  parents:     {', '.join(blanket.parents) or 'none'}")
    say(f"  children:    {', '.join(blanket.children) or 'none'}")
    say(f"  co-parents:  {', '.join(blanket.co_parents) or 'none'}")


def _show_tests(report: pb.CheckIndependencesResponse) -> None:
    for text in report.notes:
        note(text)
    rejected = [test for test in report.tests if test.rejected]
    say(f"The table contradicts {len(rejected):,} of {len(report.tests):,} implied independences.")
    if rejected:
        print_table(
            ["variable", "depends on", "given", "adjusted p"],
            [
                [test.first, test.second, ", ".join(test.given), f"{test.adjusted_p_value:.2g}"]
                for test in rejected[:_TESTS_SHOWN]
            ],
        )
    if len(rejected) > _TESTS_SHOWN:
        say(f"These are the strongest {_TESTS_SHOWN}. --json lists every test.")
    if report.untestable:
        say(f"{report.untestable:,} more had too few rows or too little variation to test.")
    say(f"Method: {report.method}, adjusted by Holm's method")
