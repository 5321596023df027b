"""Arrays of answers into messages, without a Python step for each number."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm.approximate import Estimate
from pellucid.pgm.case_answers import CaseAnswers
from pellucid.pgm.exact.engine import engine_of
from pellucid.pgm.formats import kind_of
from pellucid.pgm.network import Network
from pellucid.pgm.sampling import Draws
from pellucid.pgm.tables import Column
from pellucid.status import to_item_error
from pellucid.v1 import query_pb2 as pb

MAX_NOTES = 3
MESSAGE_CELLS = 250_000  # Keeps a message under the 4 MB that gRPC clients take by default.


def findings_of(message: pb.Evidence) -> dict[str, Any]:
    """Only the fields that are set: reading an empty one takes longer than a finding does."""
    known = {field.name: value for field, value in message.ListFields()}
    if ruled_out := known.get("excluded"):
        known["excluded"] = {name: ruled_out[name].states for name in ruled_out}
    if soft := known.get("likelihoods"):
        known["likelihoods"] = {name: _weights(name, soft[name]) for name in soft}
    return known


def _weights(variable: str, likelihood: pb.StateLikelihood) -> dict[str, float] | list[float]:
    if likelihood.weights and likelihood.in_order:
        raise InvalidInputError(
            f"The likelihood on {variable!r} has both `weights` and `in_order`. Keep one."
        )
    return dict(likelihood.weights) or list(likelihood.in_order)


class MarginalsEncoder:
    """Building a message for each variable takes longer than inference on a small network.

    So the response is serialised once. Protobuf ends each marginal with its probabilities, as
    plain doubles, and an answer is written over those.
    """

    def __init__(self, network: Network) -> None:
        self._cells = engine_of(network).cells
        self._notes = list(network.notes[:MAX_NOTES])
        if more := len(network.notes[MAX_NOTES:]):
            self._notes.append(f"The network has {more:,} more notes like these.")
        self._blanks = [
            pb.QueryResponse(
                marginals=[
                    pb.Marginal(variable=v.name, states=v.states, probabilities=[0] * len(v.states))
                ]
            ).SerializeToString()
            for v in network.variables
        ]
        self._all = np.frombuffer(b"".join(self._blanks), np.uint8)
        ends = np.cumsum([len(blank) for blank in self._blanks])
        self._holes = np.concatenate(
            [
                np.arange(end - 8 * len(variable.states), end)
                for end, variable in zip(ends, network.variables, strict=True)
            ]
        )

    def response(self, found: Estimate, targets: Sequence[int] | None) -> pb.QueryResponse:
        numbers = found.marginals.astype("<f8", copy=False)
        if targets is None:
            filled = self._all.copy()
            filled[self._holes] = numbers.view(np.uint8)
            response = pb.QueryResponse.FromString(filled.tobytes())
        else:
            response = pb.QueryResponse()
            for target in targets:
                answer = numbers[self._cells(target)].tobytes()
                response.MergeFromString(self._blanks[target][: -len(answer)] + answer)
        if found.log_evidence is not None:
            response.log_evidence = found.log_evidence
        if self._notes:
            response.notes.extend(self._notes)
        if found.standard_errors is not None and found.effective_samples is not None:
            answered = range(len(self._blanks)) if targets is None else targets
            for marginal, target in zip(response.marginals, answered, strict=True):
                marginal.standard_errors.extend(found.standard_errors[self._cells(target)].tolist())
            response.effective_samples = found.effective_samples
        if found.warning:
            response.notes.append(found.warning)
        return response


def cases_response(answers: CaseAnswers, model: str, fraction: float) -> pb.QueryCasesResponse:
    errors = answers.standard_errors
    return pb.QueryCasesResponse(
        model=model,
        method=answers.method,
        targets=[
            pb.Marginal(variable=name, states=states) for name, states in answers.states.items()
        ],
        lines=answers.lines.tolist(),
        kept=map(column_message, answers.kept),
        probabilities=_doubles(answers.probabilities),
        standard_errors=b"" if errors is None else _doubles(errors),
        log_evidence=_doubles(answers.log_evidence),
        errors={row: to_item_error(error) for row, error in answers.errors.items()},
        fraction=fraction,
    )


def column_message(column: Column) -> pb.TableColumn:
    codes = column.codes.astype("<i4", copy=False).tobytes()
    return pb.TableColumn(name=column.name, labels=column.labels, codes=codes)


def network_samples(network: Network, batches: Iterable[Draws]) -> Iterator[list[pb.TableColumn]]:
    rows = MESSAGE_CELLS // len(network)
    for draws in batches:
        for start in range(0, draws.shape[1], rows):
            yield [
                column_message(Column(variable.name, variable.states, states[start : start + rows]))
                for variable, states in zip(network.variables, draws, strict=True)
            ]


def other_samples(model: Any, request: pb.SampleRequest) -> Iterator[list[pb.TableColumn]]:
    """Batches of samples from a model that is not a discrete network."""
    kind = kind_of(model)
    evidence = {field.name: value for field, value in request.evidence.ListFields() if value}
    if evidence.keys() - ({"given", "do", "assume_causal"} if kind == "gaussian" else set()):
        raise UnsupportedError(
            f"A model of the kind {kind!r} cannot be sampled with that evidence. Leave it out."
        )
    columns = model.sample_columns(request.count, request.seed, **evidence)
    rows = max(MESSAGE_CELLS // len(columns), 1)
    for start in range(0, request.count, rows):
        yield [any_column(name, cells[start : start + rows]) for name, cells in columns.items()]


def any_column(name: str, cells: NDArray[Any]) -> pb.TableColumn:
    if cells.dtype.kind in "fiu":
        return pb.TableColumn(name=name, numbers=_doubles(cells))
    return column_message(Column.of(name, cells.tolist()))


def _doubles(numbers: NDArray[Any]) -> bytes:
    return numbers.astype("<f8", copy=False).tobytes()
