"""Calls about naive Bayes classifiers and mixtures."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pellucid.client.calls import Calls
from pellucid.client.query import case_answers
from pellucid.client.sources import Source
from pellucid.client.values import as_cells, as_names, by_variable, table_source
from pellucid.pgm.posterior import Posterior
from pellucid.progress import Progress, silent
from pellucid.v1 import mixture_pb2 as pb
from pellucid.v1.mixture_pb2_grpc import MixtureServiceStub

if TYPE_CHECKING:
    from pellucid.pgm.case_answers import CaseAnswers


class MixtureAnswer(Posterior):
    """The target's posterior. `shares` is what each feature adds to `label`'s log odds."""

    def __init__(self, message: pb.QueryMixtureResponse) -> None:
        beliefs = by_variable(message.marginals)
        super().__init__(beliefs, message.log_evidence, message.method, notes=message.notes)
        self.message, self.label, self.rival = message, message.label, message.rival
        self.shares = {share.feature: share.log_odds for share in message.shares}


class MixtureCalls(Calls):
    def query_mixture(
        self, model: str, given: Mapping[str, Any] | None = None, label: str = "", rival: str = ""
    ) -> MixtureAnswer:
        """The class or cluster of one row, and the shares of `label`'s odds against `rival`.

        By default those are the two likeliest. Columns that `given` leaves out are missing.
        """
        request = pb.QueryMixtureRequest(
            model=model, given=as_cells(given), label=label, rival=rival
        )
        return MixtureAnswer(self._stub(MixtureServiceStub).QueryMixture(request))

    def query_mixture_cases(
        self,
        model: str,
        cases: Source | Mapping[str, Any],
        given: Mapping[str, Any] | None = None,
        *,
        keep: Iterable[str] = (),
        progress: Progress = silent,
    ) -> "Iterator[CaseAnswers]":
        """The class of each row of a table, a batch at a time. `given` holds for every row."""
        request = pb.QueryMixtureCasesRequest(
            model=model,
            cases=self.attach(table_source(cases)),
            given=as_cells(given),
            keep=as_names(keep),
        )
        for response in self._stub(MixtureServiceStub).QueryMixtureCases(request):
            progress(response.answers.fraction)
            yield case_answers(response.answers)
