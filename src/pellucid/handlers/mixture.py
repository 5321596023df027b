"""Questions for naive Bayes classifiers and mixtures."""

from collections.abc import Iterator

from pellucid.errors import UnsupportedError
from pellucid.handlers.context import Handler
from pellucid.handlers.query_messages import cases_response
from pellucid.pgm.formats import kind_of
from pellucid.pgm.mixtures import Mixture
from pellucid.pgm.tables import open_table
from pellucid.progress import Progress
from pellucid.v1 import mixture_pb2 as pb


class MixtureHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["MixtureService"]

    def query_mixture(
        self, request: pb.QueryMixtureRequest, progress: Progress
    ) -> pb.QueryMixtureResponse:
        name, model = self._open(request.model)
        given = dict(request.given)
        posterior, shares = model.query(given), model.shares(given, request.label, request.rival)
        response = pb.QueryMixtureResponse(
            model=name,
            method=posterior.method,
            log_evidence=posterior.log_evidence or 0.0,
            notes=model.notes,
            label=shares.label,
            rival=shares.rival,
            log_odds=shares.log_odds,
            prior_log_odds=shares.prior,
            shares=[pb.FeatureShare(feature=f, log_odds=s) for f, s in shares.features.items()],
        )
        beliefs = posterior[model.target]
        response.marginals.add(
            variable=model.target, states=beliefs, probabilities=beliefs.values()
        )
        return response

    def query_mixture_cases(
        self, request: pb.QueryMixtureCasesRequest, progress: Progress
    ) -> Iterator[pb.QueryMixtureCasesResponse]:
        name, model = self._open(request.model)
        with (
            self.context.path_of(request.cases) as path,
            open_table(path, request.cases.name or "cases.csv") as cases,
        ):
            given = dict(request.given)
            for answers in model.query_cases(cases, given, keep=request.keep, progress=progress):
                response = cases_response(answers, name, cases.fraction)
                yield pb.QueryMixtureCasesResponse(answers=response)

    def _open(self, reference: str) -> tuple[str, Mixture]:
        loaded = self.context.probabilistic_model(reference)
        if not isinstance(loaded.model, Mixture):
            raise UnsupportedError(
                f"{loaded.name} is of the kind {kind_of(loaded.model)!r}. Name a classifier or a "
                "mixture."
            )
        return loaded.name, loaded.model
