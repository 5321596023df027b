"""What `pellucid query` does for a linear-Gaussian network."""

from collections.abc import Mapping, Sequence

from pellucid.cli.output import print_json, print_table, say
from pellucid.client import Client


def query(
    client: Client,
    model: str,
    targets: Sequence[str],
    given: Mapping[str, str],
    do: Mapping[str, str],
    *,
    assume_causal: bool = False,
    joint: bool = False,
    as_json: bool = False,
) -> None:
    answer = client.query_gaussian(
        model, given, targets, do=do, assume_causal=assume_causal, joint=joint
    )
    if as_json:
        print_json(answer.message)
        return
    print_table(
        ["variable", "mean", "sd", "95% interval"],
        [
            [name, f"{mean:.6g}", f"{sd:.4g}", _interval(mean, sd)]
            for name, mean, sd in answer.components()
        ],
    )
    if joint:
        rows = zip(answer.columns, answer.covariance, strict=True)
        cells = [[name, *(f"{value:.4g}" for value in row)] for name, row in rows]
        print_table(["covariance", *answer.columns], cells)
    density = f"; log density of the evidence {answer.log_evidence:.6g}" if given else ""
    say(f"Method: {answer.method}{density}")


def _interval(mean: float, sd: float) -> str:
    return f"{mean - 1.959964 * sd:.4g} to {mean + 1.959964 * sd:.4g}" if sd else "known"
