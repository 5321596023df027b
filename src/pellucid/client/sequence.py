"""Calls about Markov chains, hidden Markov models and state-space models."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pellucid.client.calls import Calls
from pellucid.client.query import doubles, text_column
from pellucid.client.sources import Source
from pellucid.client.values import as_cells, require_options, table_source
from pellucid.notebook import html_table
from pellucid.v1 import sequence_pb2 as pb
from pellucid.v1.sequence_pb2_grpc import SequenceServiceStub

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pellucid.pgm.tables import Column


class SequenceAnswer(Mapping[str, "NDArray[Any]"]):
    """The table of results by column, so `pandas.DataFrame(dict(answer))` makes a data frame."""

    def __init__(self, responses: Iterable[pb.QuerySequencesResponse]) -> None:
        import numpy as np

        messages = list(responses)
        first, self._columns = messages[0], dict[str, "NDArray[Any]"]()
        self.model, self.task, self.log_likelihood = first.model, first.task, first.log_likelihood
        self.notes, self.plot = list(first.notes), first.plot
        for parts in zip(*map(columns_of, messages), strict=True):
            arrays = [
                c if isinstance(c, np.ndarray) else np.array(c.labels, object)[c.codes]
                for _, c in parts
            ]
            self._columns[parts[0][0]] = np.concatenate(arrays)

    def __getitem__(self, column: str) -> "NDArray[Any]":
        return self._columns[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"<SequenceAnswer {self.task}: {', '.join(self)}>"

    def _repr_png_(self) -> bytes | None:
        return self.plot if self.plot.startswith(b"\x89PNG") else None

    def _repr_html_(self) -> str | None:
        if self._repr_png_():
            return None
        return html_table(list(self), zip(*self.values(), strict=True), self.task)


class SequenceCalls(Calls):
    def query_sequences(
        self, /, model: str, table: Source | Mapping[str, Any], task: str = "", **options: Any
    ) -> SequenceAnswer:
        """Do a `task` (smooth, filter, viterbi, forecast or score) on the sequences in a table.

        The table is a file, a dict of columns or a data frame. Options: `by`, `time`, `steps`,
        `coverage` and `plot_format`, as in `QuerySequencesRequest`.
        """
        return SequenceAnswer(self.query_sequences_batches(model, table, task, **options))

    def query_sequences_batches(
        self, /, model: str, table: Source | Mapping[str, Any], task: str = "", **options: Any
    ) -> Iterator[pb.QuerySequencesResponse]:
        """`query_sequences` a batch of rows at a time. `columns_of` unpacks each."""
        require_options(options, ("by", "time", "steps", "coverage", "plot_format"))
        file = self.attach(table_source(table))
        request = pb.QuerySequencesRequest(model=model, table=file, task=task, **options)
        yield from self._stub(SequenceServiceStub).QuerySequences(request)

    def filter_stream(
        self, model: str, observations: Iterable[Mapping[str, Any]]
    ) -> Iterator[pb.FilterStreamResponse]:
        """The hidden state after each observation, as it arrives. None is a gap.

        An observation that cannot be used counts as a gap too, and its answer has an `error`.
        """
        requests = (
            pb.FilterStreamRequest(model=model, observation=as_cells(o)) for o in observations
        )
        yield from self._stub(SequenceServiceStub).FilterStream(requests)


def columns_of(response: pb.QuerySequencesResponse) -> "list[tuple[str, Column | NDArray[Any]]]":
    return [(c.name, doubles(c.numbers) if c.numbers else text_column(c)) for c in response.columns]
