"""Answers about discrete networks, for people to read."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

from pellucid.cli.output import note, print_table, say
from pellucid.pgm.names import fold

if TYPE_CHECKING:
    from pellucid.v1 import query_pb2 as pb

BAR_WIDTH = 20


def show_marginals(answer: "pb.QueryResponse", hidden: Collection[str]) -> None:
    """Leaves out the variables in `hidden`, which are in folded case."""
    errors = ["std. error"] if answer.HasField("effective_samples") else []
    rows = [
        [
            "" if place else marginal.variable,
            state,
            _chance(marginal.probabilities[place]),
            *(f"{marginal.standard_errors[place]:.2g}" for _ in errors),
            _bar(marginal.probabilities[place]),
        ]
        for marginal in answer.marginals
        if fold(marginal.variable) not in hidden
        for place, state in enumerate(marginal.states)
    ]
    if rows:
        print_table(["variable", "state", "probability", *errors, ""], rows)
    method = answer.method + (" (approximate)" if answer.approximate else "")
    if errors:
        method += f", {answer.effective_samples:,.0f} effective samples"
    _footer(method, answer.log_evidence if answer.HasField("log_evidence") else None)
    for text in answer.notes:
        note(text)


def show_joint(answer: "pb.QueryJointResponse") -> None:
    rows = [[*c.states, _chance(c.probability), _bar(c.probability)] for c in answer.combinations]
    print_table([*answer.variables, "probability", ""], rows)
    _footer(answer.method, answer.log_evidence)


def show_most_probable(answer: "pb.QueryMostProbableResponse") -> None:
    print_table(["variable", "state"], list(zip(answer.variables, answer.states, strict=True)))
    say(f"Together these have probability {_from_log(answer.log_probability)}, given the evidence.")
    _footer(answer.method, answer.log_evidence)


def show_cost(answer: "pb.EstimateCostResponse") -> None:
    verdict = "within" if answer.memory_bytes <= answer.budget_bytes else "over"
    say(
        f"An exact answer builds {answer.entries:,.0f} table entries and holds "
        f"{answer.memory_bytes / 2**20:,.1f} MB, which is {verdict} the budget of "
        f"{answer.budget_bytes / 2**20:,.0f} MB."
    )


def show_why(answer: "pb.QueryWhyResponse") -> None:
    event = f"{answer.target}={answer.state}"
    now = _chance(answer.probability)
    say(
        f"P({event}) is {now}"
        + (f", from {_chance(answer.prior)} before any finding." if answer.impacts else ".")
    )
    _section(
        f"How each finding moved P({event})",
        ["finding", "without it", "change", "on its own", "shift in all states"],
        [
            [
                i.finding,
                _chance(i.without),
                _change(answer.probability - i.without),
                _chance(i.alone),
                _chance(i.shift),
            ]
            for i in answer.impacts
        ],
    )
    for away in answer.explaining_away:
        rival = "" if away.finding.startswith(f"{away.cause}=") else f", through {away.cause}"
        say(
            f"\nExplained away: {away.effect} raised it from {_chance(away.before)} to "
            f"{_chance(away.raised)}. {away.finding} accounts for that{rival}, "
            f"and brings it to {now}."
        )
    if answer.conflict > 0:
        say(
            f"\nThe findings are {_from_log(answer.conflict)} times less likely together than if "
            "they were unrelated. One may be wrong, or this is a rare case."
        )
    elif len(answer.impacts) > 1 and not answer.conflicts:
        say("\nThe findings do not conflict.")
    _section(
        "Findings that conflict",
        ["finding", "with", "times less likely"],
        [[pair.first, pair.second, f"{pair.ratio:.3g}"] for pair in answer.conflicts],
    )
    _section(
        "Most worth observing next",
        ["variable", "bits", "uncertainty removed"],
        [[n.variable, f"{n.bits:.3g}", f"{n.share:.1%}"] for n in answer.observe_next],
    )
    _section(
        "Table entries that matter most",
        ["entry", "value", "slope"],
        [[_entry(e), _chance(e.value), f"{e.slope:+.3g}"] for e in answer.sensitivities],
    )
    say("")
    _footer(answer.method, answer.log_evidence)


def _section(title: str, header: list[str], rows: list[list[str]]) -> None:
    if rows:
        say("")
        print_table(header, rows, title)


def _entry(entry: "pb.EntrySensitivity") -> str:
    given = ", ".join(f"{name}={entry.given[name]}" for name in sorted(entry.given))
    return f"P({entry.variable}={entry.state}{given and f' | {given}'})"


def _footer(method: str, log_evidence: float | None) -> None:
    evidence = ""
    if log_evidence:
        evidence = f" P(evidence) = {_from_log(log_evidence)}, log {log_evidence:.6g}."
    say(f"Method: {method}.{evidence}")


def _chance(probability: float) -> str:
    """Only what is impossible or certain reads as 0 or 1."""
    if probability in (0, 1):
        return f"{probability:.0f}"
    if probability > 0.99995:
        return ">0.9999"
    return f"{probability:.4f}" if probability >= 0.001 else f"{probability:.1e}"


def _change(difference: float) -> str:
    if abs(difference) < 1e-12:
        return "0"
    return f"{difference:+.4f}" if abs(difference) >= 0.001 else f"{difference:+.1e}"


def _from_log(logarithm: float) -> str:
    if abs(logarithm) < 700:
        return f"{math.exp(logarithm):.4g}"
    exponent, rest = divmod(logarithm / math.log(10), 1)
    return f"{10**rest:.4g}e{exponent:+.0f}"


def _bar(probability: float) -> str:
    return "█" * round(probability * BAR_WIDTH)
