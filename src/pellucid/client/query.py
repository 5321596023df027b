"""Questions about discrete networks, and samples from any probabilistic model."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from pellucid.client.calls import Calls
from pellucid.client.sources import Source
from pellucid.client.values import as_names
from pellucid.errors import suggest
from pellucid.pgm.names import Names
from pellucid.pgm.posterior import EXACT, Findings, Posterior, States, Targets
from pellucid.progress import Progress, silent
from pellucid.status import from_item_error
from pellucid.v1 import query_pb2 as pb
from pellucid.v1.query_pb2_grpc import QueryServiceStub

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pellucid.pgm.case_answers import CaseAnswers
    from pellucid.pgm.tables import Column


class Known(Findings, total=False):
    """What every question takes besides `given`."""

    uai: Source | None  # A UAI evidence file with one case.


class QueryResult(Posterior):
    """The library's `Posterior`, read from `message` as it is used."""

    def __init__(self, message: pb.QueryResponse) -> None:
        self.message = message
        sampled = message.HasField("effective_samples")
        super().__init__(
            _ByVariable(message, "probabilities"),
            message.log_evidence if message.HasField("log_evidence") else None,
            message.method,
            _ByVariable(message, "standard_errors") if sampled else None,
            message.effective_samples if sampled else None,
            message.notes,
        )


class QueryCalls(Calls):
    """`given` maps variables to observed states. `Findings` lists the other kinds of evidence."""

    def query(
        self,
        /,
        model: str,
        given: States | None = None,
        targets: Targets = None,
        *,
        method: str = EXACT,
        samples: int | None = None,
        seed: int = 0,
        **known: Unpack[Known],
    ) -> QueryResult:
        """The posterior of each target, or of every variable, and log P(evidence)."""
        request = fill_question(self, pb.QueryRequest(model=model), given, targets, known)
        _set_method(request.method, method, samples, seed)
        return QueryResult(self._stub(QueryServiceStub).Query(request))

    def query_joint(
        self,
        /,
        model: str,
        given: States | None = None,
        targets: Targets = None,
        **known: Unpack[Known],
    ) -> pb.QueryJointResponse:
        """The posterior of each combination of the targets' states."""
        request = fill_question(self, pb.QueryJointRequest(model=model), given, targets, known)
        return self._stub(QueryServiceStub).QueryJoint(request)

    def query_most_probable(
        self,
        /,
        model: str,
        given: States | None = None,
        targets: Targets = None,
        **known: Unpack[Known],
    ) -> pb.QueryMostProbableResponse:
        """The likeliest states of the targets together (MAP), or of all that is unknown (MPE)."""
        request = fill_question(
            self, pb.QueryMostProbableRequest(model=model), given, targets, known
        )
        return self._stub(QueryServiceStub).QueryMostProbable(request)

    def query_why(
        self,
        /,
        model: str,
        given: States | None = None,
        target: str | None = None,
        state: str | None = None,
        *,
        top: int | None = None,
        **known: Unpack[Known],
    ) -> pb.QueryWhyResponse:
        """What moved a variable and what could. By default, the one that moved most."""
        request = pb.QueryWhyRequest(model=model, target=target or "", state=state or "", top=top)
        fill_question(self, request, given, None, known)
        return self._stub(QueryServiceStub).QueryWhy(request)

    def estimate_cost(
        self,
        /,
        model: str,
        given: States | None = None,
        targets: Targets = None,
        **known: Unpack[Known],
    ) -> pb.EstimateCostResponse:
        """What an exact `query` would take, and what the service allows."""
        request = fill_question(self, pb.EstimateCostRequest(model=model), given, targets, known)
        return self._stub(QueryServiceStub).EstimateCost(request)

    def query_cases(
        self,
        /,
        model: str,
        cases: Source,
        given: States | None = None,
        targets: Targets = None,
        *,
        keep: Iterable[str] = (),
        method: str = EXACT,
        samples: int | None = None,
        seed: int = 0,
        progress: Progress = silent,
        **known: Unpack[Known],
    ) -> "Iterator[CaseAnswers]":
        """`query` for each row of a table, a batch at a time. `given` holds for every row."""
        request = pb.QueryCasesRequest(model=model, cases=self.attach(cases), keep=as_names(keep))
        _set_method(request.method, method, samples, seed)
        fill_question(self, request, given, targets, known)
        for response in self._stub(QueryServiceStub).QueryCases(request):
            progress(response.fraction)
            yield case_answers(response)

    def sample_batches(
        self,
        /,
        model: str,
        count: int,
        given: States | None = None,
        *,
        seed: int = 0,
        **known: Unpack[Known],
    ) -> "Iterator[dict[str, Column | NDArray[Any]]]":
        """`sample` in bounded memory: a `Column` of text or an array of numbers for each name."""
        request = pb.SampleRequest(model=model, count=count, seed=seed)
        fill_question(self, request, given, None, known)
        for response in self._stub(QueryServiceStub).Sample(request):
            yield {
                column.name: doubles(column.numbers) if column.numbers else text_column(column)
                for column in response.columns
            }

    def sample(
        self,
        /,
        model: str,
        count: int,
        given: States | None = None,
        *,
        seed: int = 0,
        **known: Unpack[Known],
    ) -> "dict[str, NDArray[Any]]":
        """Draws from a model of any kind: an array of states or numbers for each variable."""
        import numpy as np

        parts: dict[str, list[NDArray[Any]]] = {}
        for batch in self.sample_batches(model, count, given, seed=seed, **known):
            for name, cells in batch.items():
                if not isinstance(cells, np.ndarray):
                    cells = np.array(cells.labels, object)[cells.codes]
                parts.setdefault(name, []).append(cells)
        return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def fill_question(
    client: Calls, request: Any, given: States | None, targets: Targets, known: Known
) -> Any:
    """Put the evidence and targets in a request, and return it."""
    if targets is not None:
        request.targets.extend(as_names(targets))
    observed = request.evidence.given
    for name, state in (given or {}).items():
        observed[str(name)] = str(state)
    if known:
        _add_known(client, request.evidence, **known)
    return request


def _add_known(
    client: Calls,
    evidence: pb.Evidence,
    excluded: Any = None,
    likelihoods: Any = None,
    do: States | None = None,
    assume_causal: bool = False,
    uai: Source | None = None,
) -> None:
    evidence.assume_causal = assume_causal
    evidence.do.update({name: str(state) for name, state in (do or {}).items()})
    for name, states in (excluded or {}).items():
        evidence.excluded[name].states.extend(as_names(states))
    for name, weights in (likelihoods or {}).items():
        if isinstance(weights, Mapping):
            evidence.likelihoods[name].weights.update({str(s): weights[s] for s in weights})
        else:
            evidence.likelihoods[name].in_order.extend(weights)
    if uai is not None:
        evidence.uai.CopyFrom(client.attach(uai))


class _ByVariable(Mapping[str, dict[str, float]]):
    def __init__(self, message: pb.QueryResponse, field: str) -> None:
        self._marginals, self._field = message.marginals, field

    @cached_property
    def _names(self) -> Names:
        return Names(self)

    def __getitem__(self, name: str) -> dict[str, float]:
        if (position := self._names.find(name)) is None:
            raise KeyError(f"There is no answer for {name!r}. {suggest(str(name), self)}")
        marginal = self._marginals[position]
        return dict(zip(marginal.states, getattr(marginal, self._field), strict=True))

    def __iter__(self) -> Iterator[str]:
        return (marginal.variable for marginal in self._marginals)

    def __len__(self) -> int:
        return len(self._marginals)


def _set_method(message: pb.InferenceMethod, name: str, samples: int | None, seed: int) -> None:
    if name != EXACT:
        message.CopyFrom(pb.InferenceMethod(name=name, samples=samples, seed=seed))


def doubles(data: bytes) -> "NDArray[Any]":
    import numpy as np

    return np.frombuffer(data, "<f8")


def text_column(message: pb.TableColumn) -> "Column":
    import numpy as np

    from pellucid.pgm.tables import Column

    return Column(message.name, list(message.labels), np.frombuffer(message.codes, "<i4"))


def case_answers(response: pb.QueryCasesResponse) -> "CaseAnswers":
    import numpy as np

    from pellucid.pgm.case_answers import CaseAnswers

    rows, errors = len(response.lines), response.standard_errors
    return CaseAnswers(
        np.array(response.lines, np.int64),
        [text_column(column) for column in response.kept],
        {target.variable: tuple(target.states) for target in response.targets},
        doubles(response.probabilities).reshape(rows, -1),
        doubles(response.log_evidence),
        {row: from_item_error(response.errors[row]) for row in sorted(response.errors)},
        response.method,
        doubles(errors).reshape(rows, -1) if errors else None,
    )
