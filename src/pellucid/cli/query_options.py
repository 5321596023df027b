"""The options that state evidence, shared by the commands on probabilistic models."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import click

from pellucid.cli.options import INPUT_FILE
from pellucid.pgm.names import fold

INT32 = 2**31 - 1

seed_option = click.option(
    "--seed",
    type=click.IntRange(0, INT32),
    metavar="N",
    default=0,
    help="The same seed gives the same samples.",
)

assume_causal_option = click.option(
    "--assume-causal", is_flag=True, help="Treat a learned network's arrows as causes for --do."
)

_WEIGHT = re.compile(r"(.+?):\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(?:,|$)", re.IGNORECASE)


def _pairs(option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [value.partition("=") for value in values]
    for name, equals, rest in pairs:
        if not (name.strip() and rest.strip()):
            raise click.BadParameter(f"{name + equals + rest!r} is not {option.metavar}.")
    return [(name.strip(), rest.strip()) for name, _, rest in pairs]


def one_each(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, state in _pairs(option, values):
        if found.setdefault(name, state) != state:
            raise click.BadParameter(f"{name} is both {found[name]} and {state}. Keep one.")
    return found


def _several_each(
    _: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, state in _pairs(option, values):
        found.setdefault(name, []).append(state)
    return found


def _weights(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, dict[str, float]]:
    found = {}
    for name, text in one_each(context, option, values).items():
        parts = _WEIGHT.findall(text)
        try:
            found[name] = {state.strip(): float(weight) for state, weight in parts}
            understood = len(found[name]) == len(parts) and not _WEIGHT.sub("", text)
        except ValueError:
            understood = False
        if not understood:
            raise click.BadParameter(
                f"{text!r} is not a list of states, each once, with weights, as in yes:0.8,no:0.2."
            )
    return found


def check_companions(options: Mapping[str, object], needed: str, present: object) -> None:
    """Refuse any of `options` that is stated where it would do nothing."""
    for option, stated in options.items():
        if stated and not present:
            raise click.UsageError(f"{option} goes with {needed}.")


def settled(evidence: Mapping[str, Any]) -> set[str]:
    """The variables whose state was given or set, in folded case. A table need not show them."""
    return {fold(name) for kind in ("given", "do") for name in evidence.get(kind, ())}


def evidence_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `evidence`: the client's keyword arguments for what was stated."""

    @click.option(
        "--given", metavar="VAR=STATE", multiple=True, callback=one_each, help="An observation."
    )
    @click.option(
        "--not",
        "excluded",
        metavar="VAR=STATE",
        multiple=True,
        callback=_several_each,
        help="A state that is ruled out.",
    )
    @click.option(
        "--likelihood",
        "likelihoods",
        metavar="VAR=STATE:WEIGHT,...",
        multiple=True,
        callback=_weights,
        help="An uncertain finding: how likely what you saw is under each state.",
    )
    @click.option(
        "--do", metavar="VAR=STATE", multiple=True, callback=one_each, help="An intervention."
    )
    @assume_causal_option
    @click.option("--evidence", "uai", type=INPUT_FILE, help="A UAI evidence file with one case.")
    @functools.wraps(command)
    def collecting(**options: Any) -> None:
        names = ("given", "excluded", "likelihoods", "do", "assume_causal", "uai")
        evidence = {name: value for name in names if (value := options.pop(name))}
        check_companions({"--assume-causal": "assume_causal" in evidence}, "--do", "do" in evidence)
        command(evidence=evidence, **options)

    return collecting
