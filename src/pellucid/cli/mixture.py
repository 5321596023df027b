"""What `pellucid query` does for one row of a classifier or a mixture."""

from collections.abc import Mapping, Sequence

from pellucid.cli.output import print_table, say
from pellucid.cli.query_views import show_marginals
from pellucid.client import Client
from pellucid.errors import InvalidInputError
from pellucid.pgm.names import fold
from pellucid.v1.mixture_pb2 import QueryMixtureResponse
from pellucid.v1.query_pb2 import QueryResponse


def ask(
    client: Client, model: str, names: Sequence[str], given: Mapping[str, str], why: bool = False
) -> QueryMixtureResponse:
    """`names` may hold the target, and with `why` the class to explain, as TARGET=CLASS."""
    asked, _, label = names[0].partition("=") if why and len(names) == 1 else ("", "", "")
    answer = client.query_mixture(model, given, label).message
    target = answer.marginals[0].variable
    for name in [asked] if asked else names:
        if fold(name) != fold(target):
            raise InvalidInputError(
                f"This model answers only for {target!r}, not {name!r}. State a column's value "
                "with --given COLUMN=VALUE."
            )
    return answer


def show(answer: QueryMixtureResponse) -> None:
    show_marginals(
        QueryResponse(method=answer.method, marginals=answer.marginals, notes=answer.notes), ()
    )


def show_why(answer: QueryMixtureResponse) -> None:
    show(answer)
    parts = [(share.feature, share.log_odds) for share in answer.shares]
    parts += [("(prior)", answer.prior_log_odds), ("(total)", answer.log_odds)]
    rows = [
        [name, f"{share:+.3f}", "" if share == 0 else answer.label if share > 0 else answer.rival]
        for name, share in parts
    ]
    say()
    title = f"Log odds of {answer.label} against {answer.rival}"
    print_table(["feature", "share", "favours"], rows, title)
