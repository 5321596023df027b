"""`pellucid query`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pellucid.cli import query_views as views
from pellucid.cli.options import INPUT_FILE, OUTPUT_FILE, json_option
from pellucid.cli.output import note, print_json, progress_bar
from pellucid.cli.query_options import (
    INT32,
    check_companions,
    evidence_options,
    seed_option,
    settled,
)
from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm.posterior import DEFAULT_SAMPLES, EXACT, LIKELIHOOD_WEIGHTING, METHODS
from pellucid.pgm.reasons import DEFAULT_TOP

if TYPE_CHECKING:
    from pellucid.client import Client
    from pellucid.pgm.case_answers import CaseAnswers

_QUESTIONS = ("joint", "mpe", "why", "cost", "cases")
# The options that each kind of model but a discrete network takes.
_OTHER_KINDS = {
    "gaussian": {"given", "do", "assume_causal", "joint"},
    "classifier": {"given", "why", "cases"},
    "mixture": {"given", "why", "cases"},
}
_EXAMPLES = """\b
Examples:
  pellucid query alarm.bif CO --given HR=HIGH
  pellucid query alarm.bif CO=LOW --given HR=HIGH --not BP=HIGH --why
  pellucid query alarm.bif CO --cases patients.csv --keep id -o answers.csv
"""


@click.command(epilog=_EXAMPLES)
@click.argument("model")
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@evidence_options
@click.option("--joint", is_flag=True, help="Each combination of the variables' states.")
@click.option("--mpe", is_flag=True, help="The most probable combination of states.")
@click.option("--why", is_flag=True, help="What moved VARIABLE or VARIABLE=STATE, and what could.")
@click.option("--cost", is_flag=True, help="Only estimate what exact marginals would take.")
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    default=EXACT,
    help="For marginals. The last two are approximate.",
)
@click.option(
    "--samples",
    type=click.IntRange(1, INT32),
    metavar="N",
    help=f"For likelihood weighting.  [default: {DEFAULT_SAMPLES}]",
)
@seed_option
@click.option(
    "--top",
    type=click.IntRange(1, INT32),
    metavar="N",
    help=f"The length of --why's lists.  [default: {DEFAULT_TOP}]",
)
@click.option("--cases", type=INPUT_FILE, help="A table with a case in each row, to answer as CSV.")
@click.option(
    "--keep", metavar="COLUMN", multiple=True, help="A column of --cases to pass through."
)
@click.option("-o", "--output", type=OUTPUT_FILE, help="A CSV, TSV or Parquet file for --cases.")
@json_option
def command(**options: Any) -> None:
    """Ask a probabilistic model what is likely, given evidence.

    Without options, gives the exact posterior of each VARIABLE, or of all of them.
    """
    from pellucid.client import Client

    query = _Query(Client.for_model(options["model"]), **options)
    query.check()
    try:
        query.ask_network()
    except UnsupportedError:
        # Asked only now, so that a network's query takes one call.
        kind = query.client.get_model(query.model).kind
        if kind not in _OTHER_KINDS:
            raise
        query.ask_other(kind)


@dataclass(frozen=True)
class _Query:
    client: "Client"
    model: str
    variables: tuple[str, ...]
    evidence: dict[str, Any]
    joint: bool
    mpe: bool
    why: bool
    cost: bool
    method: str
    samples: int | None
    seed: int
    top: int | None
    cases: Path | None
    keep: tuple[str, ...]
    output: Path | None
    as_json: bool

    def stated(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name)]

    def check(self) -> None:
        questions = [f"--{name}" for name in self.stated(*_QUESTIONS)]
        if len(questions) > 1:
            raise click.UsageError(f"{' and '.join(questions)} are different questions. Ask one.")
        if self.method != EXACT and questions and not self.cases:
            raise click.UsageError(f"{questions[0]} is always exact. Leave out --method.")
        sampled = self.method == LIKELIHOOD_WEIGHTING
        sampling = {"--samples": self.samples, "--seed": self.seed}
        check_companions(sampling, f"--method {LIKELIHOOD_WEIGHTING}", sampled)
        check_companions({"--keep": self.keep, "--output": self.output}, "--cases", self.cases)
        check_companions({"--top": self.top}, "--why", self.why)

    def ask_network(self) -> None:
        client, model, known = self.client, self.model, self.evidence
        asked = {"targets": self.variables, **known}
        how: dict[str, Any] = {"method": self.method, "samples": self.samples, "seed": self.seed}
        if self.cases:
            self.write_cases(client.query_cases, **asked, **how)
        elif self.joint:
            self.show(client.query_joint(model, **asked), views.show_joint)
        elif self.mpe:
            self.show(client.query_most_probable(model, **asked), views.show_most_probable)
        elif self.cost:
            self.show(client.estimate_cost(model, **asked), views.show_cost)
        elif self.why:
            for variable in self.variables or [""]:
                target, _, state = variable.partition("=")
                reasons = client.query_why(model, target=target, state=state, top=self.top, **known)
                self.show(reasons, views.show_why)
        else:
            answer = client.query(model, **asked, **how).message
            hidden = set() if self.variables else settled(known)
            self.show(answer, lambda message: views.show_marginals(message, hidden))

    def ask_other(self, kind: str) -> None:
        from pellucid.cli import gaussian, mixture

        known, takes = self.evidence, _OTHER_KINDS[kind]
        stated = [*known, *self.stated(*_QUESTIONS, "top")]
        if self.method != EXACT or not takes.issuperset(stated):
            options = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(takes))
            raise UnsupportedError(f"A model of the kind {kind!r} takes only these: {options}.")
        given = known.get("given", {})
        if kind == "gaussian":
            gaussian.query(
                self.client,
                self.model,
                self.variables,
                given,
                known.get("do", {}),
                assume_causal="assume_causal" in known,
                joint=self.joint,
                as_json=self.as_json,
            )
        elif self.cases:
            if self.variables:
                mixture.ask(self.client, self.model, self.variables, {})
            self.write_cases(self.client.query_mixture_cases, given=given)
        else:
            answer = mixture.ask(self.client, self.model, self.variables, given, self.why)
            self.show(answer, mixture.show_why if self.why else mixture.show)

    def show(self, answer: Any, view: Callable[[Any], None]) -> None:
        (print_json if self.as_json else view)(answer)

    def write_cases(self, ask: "Callable[..., Iterator[CaseAnswers]]", **arguments: Any) -> None:
        from pellucid.cli import query_rows

        query_rows.check_output(self.output, self.as_json, self.model, self.cases)
        rows = failed = 0
        first_failure = ""

        def batches() -> "Iterator[CaseAnswers]":
            nonlocal rows, failed, first_failure
            for answers in ask(self.model, self.cases, keep=self.keep, progress=bar, **arguments):
                rows, failed = rows + len(answers), failed + len(answers.errors)
                for row, error in answers.errors.items():
                    first_failure = first_failure or f"(line {answers.lines[row]}): {error}"
                yield answers
            if not rows:
                raise InvalidInputError(f"{self.cases} has a header but no rows. Add the cases.")

        with progress_bar("Answering") as bar:
            if self.as_json:
                query_rows.write_json_lines(map(query_rows.case_objects, batches()), self.output)
            else:
                query_rows.write_table(map(query_rows.case_columns, batches()), self.output)
        if self.output:
            note(f"Wrote {rows:,} cases to {self.output}.")
        if failed:
            note(f"{failed:,} of {rows:,} cases failed. The first {first_failure}")
            raise click.exceptions.Exit(1)
