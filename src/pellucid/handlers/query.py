"""Questions about discrete networks, and samples from any probabilistic model."""

import dataclasses
import weakref
from collections.abc import Iterator
from typing import Any

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.handlers.context import Handler
from pellucid.handlers.query_messages import (
    MarginalsEncoder,
    cases_response,
    findings_of,
    network_samples,
    other_samples,
)
from pellucid.pgm import questions
from pellucid.pgm.cases import answer_cases
from pellucid.pgm.evidence import Evidence, resolve_evidence, resolve_targets
from pellucid.pgm.formats import kind_of, read_evidence
from pellucid.pgm.network import Network
from pellucid.pgm.posterior import DEFAULT_SAMPLES, EXACT
from pellucid.pgm.questions import Method
from pellucid.pgm.reasons import DEFAULT_TOP
from pellucid.pgm.sampling import check_sampling, draw_batches
from pellucid.pgm.why import why
from pellucid.progress import Progress
from pellucid.v1 import query_pb2 as pb

_ENCODERS: "weakref.WeakKeyDictionary[Network, MarginalsEncoder]" = weakref.WeakKeyDictionary()
_SERVICES = {
    "gaussian": "GaussianService, or `pellucid query`",
    "classifier": "MixtureService, or `pellucid query`",
    "mixture": "MixtureService, or `pellucid query`",
}


class QueryHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["QueryService"]

    def warm_up(self) -> None:
        questions.warm_up()

    def query(self, request: pb.QueryRequest, progress: Progress) -> pb.QueryResponse:
        name, network, evidence = self._open(request)
        targets, method = _targets(network, request), self._method(request)
        found = questions.estimate_marginals(network, evidence, targets, method, progress)
        if (encoder := _ENCODERS.get(network)) is None:
            encoder = _ENCODERS[network] = MarginalsEncoder(network)
        response = encoder.response(found, targets)
        response.model, response.method = name, method.name
        if method.name != EXACT:
            response.approximate = True
        return response

    def query_joint(
        self, request: pb.QueryJointRequest, progress: Progress
    ) -> pb.QueryJointResponse:
        name, network, evidence = self._open(request)
        targets = _targets(network, request)
        joint = questions.joint(network, evidence, targets, self._memory_mb, progress)
        return pb.QueryJointResponse(
            model=name,
            method=joint.method,
            log_evidence=joint.log_evidence,
            variables=joint.variables,
            combinations=[
                pb.StateCombination(states=states, probability=probability)
                for states, probability in joint.probabilities.items()
            ],
        )

    def query_most_probable(
        self, request: pb.QueryMostProbableRequest, progress: Progress
    ) -> pb.QueryMostProbableResponse:
        name, network, evidence = self._open(request)
        targets = _targets(network, request)
        best = questions.most_probable(network, evidence, targets, self._memory_mb, progress)
        return pb.QueryMostProbableResponse(
            model=name,
            method=best.method,
            log_evidence=best.log_evidence,
            variables=best.states.keys(),
            states=best.states.values(),
            probability=best.probability,
            log_probability=best.log_probability,
        )

    def query_why(self, request: pb.QueryWhyRequest, progress: Progress) -> pb.QueryWhyResponse:
        name, network, evidence = self._open(request)
        top = request.top if request.HasField("top") else DEFAULT_TOP
        target, state = request.target or None, request.state or None
        reasons = why(network, evidence, target, state, top, self._memory_mb, progress)
        return pb.QueryWhyResponse(model=name, **dataclasses.asdict(reasons))

    def query_cases(
        self, request: pb.QueryCasesRequest, progress: Progress
    ) -> Iterator[pb.QueryCasesResponse]:
        name, network, evidence = self._open(request)
        targets, method = _targets(network, request), self._method(request)
        reached = 0.0

        def advance(fraction: float, *_: Any, **__: Any) -> None:
            nonlocal reached
            progress(reached := fraction)

        with self.context.path_of(request.cases) as path:
            title = request.cases.name or "cases.csv"
            batches = answer_cases(
                network, path, evidence, targets, request.keep, method, advance, title
            )
            for answers in batches:
                yield cases_response(answers, name, reached)

    def estimate_cost(
        self, request: pb.EstimateCostRequest, progress: Progress
    ) -> pb.EstimateCostResponse:
        name, network, evidence = self._open(request)
        cost = questions.cost(network, evidence, _targets(network, request))
        return pb.EstimateCostResponse(
            model=name, budget_bytes=self._memory_mb * 2**20, **dataclasses.asdict(cost)
        )

    def sample(self, request: pb.SampleRequest, progress: Progress) -> Iterator[pb.SampleResponse]:
        check_sampling(request.count, request.seed)
        loaded = self.context.probabilistic_model(request.model)
        if isinstance(network := loaded.model, Network):
            evidence = self._evidence(network, request.evidence)
            draws = draw_batches(
                network, evidence, request.count, request.seed, self._memory_mb, progress
            )
            batches = network_samples(network, draws)
        else:
            batches = other_samples(loaded.model, request)
        for columns in batches:
            progress(0.0)
            yield pb.SampleResponse(model=loaded.name, method=EXACT, columns=columns)

    @property
    def _memory_mb(self) -> int:
        return self.context.settings.query_memory_mb

    def _method(self, request: pb.QueryRequest | pb.QueryCasesRequest) -> Method:
        if not request.HasField("method"):
            return Method(memory_mb=self._memory_mb)
        method = request.method
        samples = method.samples if method.HasField("samples") else DEFAULT_SAMPLES
        return Method(method.name or EXACT, samples, method.seed, self._memory_mb)

    def _open(self, request: Any) -> tuple[str, Network, Evidence]:
        loaded = self.context.probabilistic_model(request.model)
        if not isinstance(loaded.model, Network):
            kind = kind_of(loaded.model)
            raise UnsupportedError(
                f"{loaded.name} is a model of the kind {kind!r}, and this question is for discrete "
                f"networks. Use {_SERVICES.get(kind, 'SequenceService, or `pellucid sequence`')}."
            )
        return loaded.name, loaded.model, self._evidence(loaded.model, request.evidence)

    def _evidence(self, network: Network, message: pb.Evidence) -> Evidence:
        known = findings_of(message)
        if (file := known.pop("uai", None)) is not None:
            cases = read_evidence(self.context.read(file), network, file.name or None)
            if len(cases) != 1 or cases[0].keys() & message.given:
                raise InvalidInputError(
                    "The evidence file must hold one case, about variables that are not also "
                    "given. For several cases, pass it with --cases."
                )
            known["given"] = {**cases[0], **message.given}
        return resolve_evidence(network, **known)


def _targets(network: Network, request: Any) -> list[int] | None:
    return resolve_targets(network, request.targets or None)
