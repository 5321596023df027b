"""Questions for Markov chains, hidden Markov models and state-space models."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.handlers.context import Handler
from pellucid.handlers.query_messages import any_column, column_message
from pellucid.pgm.formats import kind_of
from pellucid.pgm.names import Names
from pellucid.pgm.sequences import tasks
from pellucid.pgm.sequences.hmm import Beliefs
from pellucid.pgm.tables import Column, read_table
from pellucid.progress import Progress
from pellucid.status import to_item_error
from pellucid.v1 import sequence_pb2 as pb
from pellucid.v1.query_pb2 import TableColumn

_BATCH_CELLS = 250_000
_PLOT_FORMATS = ("png", "svg", "pdf")


class SequenceHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["SequenceService"]

    def warm_up(self) -> None:
        tasks.warm_up()

    def query_sequences(
        self, request: pb.QuerySequencesRequest, progress: Progress
    ) -> Iterator[pb.QuerySequencesResponse]:
        loaded = self.context.probabilistic_model(request.model)
        if (kind := kind_of(loaded.model)) not in tasks.TASKS:
            raise UnsupportedError(
                f"{loaded.name} is of the kind {kind!r}, not a model of sequences. "
                "Use `pellucid query`."
            )
        if request.plot_format and request.plot_format not in _PLOT_FORMATS:
            raise InvalidInputError(
                f"A plot cannot be {request.plot_format!r}. Use {', '.join(_PLOT_FORMATS)}."
            )
        with self.context.path_of(request.table) as path:
            table = read_table(path, request.table.name or "table.csv")
        series = loaded.model.read(table, by=request.by, time=request.time)
        progress(0.0)
        found = tasks.answer(
            loaded.model,
            series,
            request.task,
            request.steps if request.HasField("steps") else None,
            request.coverage if request.HasField("coverage") else None,
        )
        response = pb.QuerySequencesResponse(
            model=loaded.name,
            task=found.task,
            log_likelihood=found.log_likelihood,
            notes=[*loaded.model.notes, *series.layout.notes],
        )
        if request.plot_format:
            from pellucid.plotting import encode_figure

            response.plot = encode_figure(found.plot(), request.plot_format)
        rows, step = len(found.columns[0][1]), 1 + _BATCH_CELLS // len(found.columns)
        for first in range(0, rows, step):
            progress(first / rows)
            part = slice(first, first + step)
            response.columns.extend(_message(name, cells, part) for name, cells in found.columns)
            yield response
            response = pb.QuerySequencesResponse()

    def filter_stream(
        self, requests: Iterator[pb.FilterStreamRequest], progress: Progress
    ) -> Iterator[pb.FilterStreamResponse]:
        if (first := next(requests, None)) is None:
            return
        loaded = self.context.probabilistic_model(first.model)
        if not hasattr(model := loaded.model, "stream"):
            raise UnsupportedError(
                f"{loaded.name} is of the kind {kind_of(model)!r}, which has no hidden state to "
                "filter. Name a hidden Markov model or a state-space model."
            )
        online, columns = model.stream(), Names((f.name for f in model.features), "column")
        gap = np.full((1, len(model.features)), np.nan)
        for request in itertools.chain([first], requests):
            progress(0.0)
            response = pb.FilterStreamResponse(model=loaded.name, states=model.states)
            try:
                found = online.update(_row(request.observation, columns))
            except InvalidInputError as error:
                response.error.CopyFrom(to_item_error(error))
                found = online.update(gap)
            if isinstance(found, Beliefs):
                response.probabilities.extend(found.probabilities[0].tolist())
            else:
                response.means.extend(found.means[0].tolist())
                response.variances.extend(np.diag(found.covariances[0]).tolist())
            response.step, response.log_likelihood = online.steps, online.log_likelihood
            yield response


def _message(name: str, cells: Any, part: slice) -> TableColumn:
    if isinstance(cells, Column):
        return column_message(cells.take(part))
    return any_column(name, cells[part])


def _row(observation: Mapping[str, str], columns: Names) -> dict[str, list[str]]:
    """Other names are ignored, as in a table, unless one may be a column's name misspelt."""
    places = {name: columns.find(name) for name in observation}
    cells = {place: observation[name] for name, place in places.items() if place is not None}
    if len(cells) < len(columns.exact):
        for name in places:
            columns.index(name)
    return {name: [cells.get(place, "")] for name, place in columns.exact.items()}
