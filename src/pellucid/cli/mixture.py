"""What `pellucid query` does for one row of a classifier or a mixture."""

from collections.abc import Mapping

from pellucid.cli.output import print_json, print_table, say
from pellucid.cli.query_views import show_marginals
from pellucid.client import Client
from pellucid.v1.query_pb2 import QueryResponse


def query(
    client: Client,
    model: str,
    given: Mapping[str, str],
    *,
    why: bool = False,
    as_json: bool = False,
) -> None:
    answer = client.query_mixture(model, given).message
    if as_json:
        print_json(answer)
        return
    show_marginals(QueryResponse(method=answer.method, marginals=answer.marginals), ())
    if why:
        parts = [(share.feature, share.log_odds) for share in answer.shares]
        rows = [
            [
                name,
                f"{share:+.3f}",
                "" if share == 0 else answer.label if share > 0 else answer.rival,
            ]
            for name, share in [
                *parts,
                ("(prior)", answer.prior_log_odds),
                ("(total)", answer.log_odds),
            ]
        ]
        say()
        title = f"Log odds of {answer.label} against {answer.rival}"
        print_table(["feature", "share", "favours"], rows, title)
