"""Markov chains of any order, over the symbols of one column."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.compiled import kernel
from pellucid.pgm.em import Fitted
from pellucid.pgm.features import CATEGORICAL, Data, Feature, Frame, decode, used
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.graph.dag import Diagram, Plate
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import (
    Floats,
    Integers,
    distributions,
    generator,
    normalised,
    require_between,
    require_pseudocount,
    require_room,
)
from pellucid.pgm.sequences.forecasts import COVERAGE, Chances, Forecast, require_horizon
from pellucid.pgm.sequences.inference import refuse_step
from pellucid.pgm.sequences.recursions import walk
from pellucid.pgm.sequences.series import Series, read_series, training_series

MAX_CHAIN_ENTRIES = 20_000_000  # In the transition table: symbols to the power of order + 1.
MAX_ORDER = 24


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    symbols: list[str]
    transitions: list[list[float]]
    starts: list[list[list[float]]] = []
    column: str = "symbol"


class MarkovChain:
    """A symbol depends on the `order` before it, through one table that every step shares.

    `transitions` has a row for each run of `order` symbols, the oldest varying slowest.
    `starts[n]` is the same for the first steps, which have only `n` symbols before them.
    """

    def __init__(
        self,
        symbols: Iterable[str],
        starts: Sequence[ArrayLike],
        transitions: ArrayLike,
        column: str = "symbol",
    ) -> None:
        self.symbols, self.order = tuple(symbols), len(starts)
        Names(self.symbols, "symbol")
        size = len(self.symbols)
        _require_size(size, self.order)
        self.features = (Feature(column, CATEGORICAL, self.symbols),)
        self.notes: list[str] = []
        self.starts = [
            distributions(table, (size**n, size), f"start table {n + 1}", self.notes)
            for n, table in enumerate(starts)
        ]
        self.transitions = distributions(
            transitions, (size**self.order, size), "the transitions", self.notes
        )
        self._rows = np.vstack([*self.starts, self.transitions])

    @property
    def transition_parameters(self) -> int:
        return len(self.transitions) * (len(self.symbols) - 1)

    @property
    def free_parameters(self) -> int:
        return len(self._rows) * (len(self.symbols) - 1)

    def read(
        self, data: Data, lengths: ArrayLike | None = None, by: str = "", time: str = ""
    ) -> Series:
        """Symbols as sequences. Each method takes this, or plain data and `lengths`."""
        return read_series(data, self.features, lengths, by, time)

    def log_likelihood(self, data: Data, lengths: ArrayLike | None = None) -> Floats:
        """log P(symbols), one a sequence. Gaps are summed out."""
        series = self.read(data, lengths)
        return np.add.reduceat(np.log(self._follow(series, 0)[0]), series.layout.bounds[:-1])

    def forecast(
        self, data: Data, steps: int, lengths: ArrayLike | None = None, coverage: float = COVERAGE
    ) -> Forecast:
        """Each symbol's probability at each of the `steps` after each sequence."""
        series = self.read(data, lengths)
        require_horizon(steps, len(series.layout.lengths), len(self.symbols))
        ahead = self._follow(series, steps)[1].reshape(-1, len(self.symbols))
        return Forecast({self.features[0].name: Chances(self.symbols, ahead)})

    def predict(self, history: Sequence[Any] = ()) -> dict[str, float]:
        """The probability of each symbol coming next."""
        chances = self._follow(self.read(history), 1)[1][0, 0] if len(history) else self._rows[0]
        return dict(zip(self.symbols, chances.tolist(), strict=True))

    def _follow(self, series: Series, steps: int) -> tuple[Floats, Floats]:
        codes = np.nan_to_num(series.values[:, 0], nan=-1).astype(np.int64)
        chances, ahead = follow(self._rows, self.order, codes, series.layout.bounds, steps)
        if chances.min() == 0:
            refuse_step(series.layout.place(int(chances.argmin())))
        return chances, ahead

    def sample_columns(self, count: int, seed: int | None = None) -> dict[str, NDArray[Any]]:
        """One sequence of `count` symbols."""
        require_room(count, 1)
        random, size, context, head = generator(seed), len(self.symbols), 0, []
        for table in self.starts[:count]:
            head.append(random.choice(size, p=table[context]))
            context = context * size + int(head[-1])
        rest = walk(self.transitions.cumsum(axis=1), context, random.random(count - len(head)))
        return decode(self.features, np.append(head, rest)[:, None])

    def diagram(self) -> Diagram:
        now = f"{self.features[0].name}[t]"
        before = [f"{self.features[0].name}[t-{lag}]" for lag in range(self.order, 0, -1)]
        parents = {**{name: [] for name in before}, now: before}
        return Diagram(parents, observed=set(parents), plates=[Plate("each step t", [now])])

    def to_data(self) -> dict[str, Any]:
        return {
            "column": self.features[0].name,
            "symbols": list(self.symbols),
            "starts": [table.tolist() for table in self.starts],
            "transitions": self.transitions.tolist(),
        }

    @classmethod
    def from_data(cls, data: object) -> Self:
        stored = structured(data, _Stored)
        return cls(stored.symbols, stored.starts, stored.transitions, stored.column)


@kernel
def follow(
    rows: Floats, order: int, codes: Integers, bounds: Integers, steps: int
) -> tuple[Floats, Floats]:
    """Each symbol's probability given those before it, and the `steps` after each sequence.

    `rows` stacks the start tables on the transitions. Only the runs of recent symbols that a
    gap leaves possible are tracked, which is usually one.
    """
    size = rows.shape[1]
    runs = size**order
    chances, ahead = np.ones(len(codes)), np.zeros((len(bounds) - 1, steps, size))
    live, weights = np.zeros(runs, np.int64), np.zeros(runs)
    reached, mass = np.zeros(runs, np.int64), np.zeros(runs)
    for s in range(len(bounds) - 1):
        live[0], weights[0], count, offset = 0, 1.0, 1, 0
        for t in range(bounds[s], bounds[s + 1] + steps):
            code = codes[t] if t < bounds[s + 1] else -1
            found, total = 0, 0.0
            for n in range(count):
                for symbol in range(max(code, 0), size if code < 0 else code + 1):
                    chance = weights[n] * rows[offset + live[n], symbol]
                    run = (live[n] * size + symbol) % runs
                    if chance > 0 and mass[run] == 0:
                        reached[found], found = run, found + 1
                    mass[run] += chance
                    total += chance
                    if t >= bounds[s + 1]:
                        ahead[s, t - bounds[s + 1], symbol] += chance
            if t < bounds[s + 1]:
                chances[t] = total
            for n in range(found):
                live[n], weights[n], mass[reached[n]] = reached[n], mass[reached[n]] / total, 0.0
            count = found
            if t - bounds[s] < order:
                offset += size ** (t - bounds[s])
    return chances, ahead


def _require_size(symbols: int, order: int) -> None:
    require_between(order, 0, MAX_ORDER, "an order")
    if symbols ** (order + 1) > MAX_CHAIN_ENTRIES:
        raise LimitExceededError(
            f"Order {order} over {symbols:,} symbols needs {symbols ** (order + 1):,} table "
            f"entries, past the limit of {MAX_CHAIN_ENTRIES:,}. Use a lower order."
        )


def fit_chain(
    data: Data,
    order: int = 1,
    *,
    lengths: ArrayLike | None = None,
    by: str = "",
    time: str = "",
    kinds: Mapping[str, str] | None = None,
    pseudocount: float = 0.1,
) -> Fitted[MarkovChain]:
    """Count each run of symbols that has no gap in it, plus `pseudocount`."""
    require_pseudocount(pseudocount)
    frame = Frame(data, None if hasattr(data, "items") else ["symbol"])
    kinds = {name: kind or CATEGORICAL for name, kind in ({"*": ""} | dict(kinds or {})).items()}
    columns, series = training_series(frame, kinds, lengths, by, time)
    feature, *others = used(columns)
    if others or feature.kind != CATEGORICAL:
        raise InvalidInputError(
            "A chain models one categorical column, but the table has "
            f"{', '.join(f.name for f in used(columns))}. Choose one with --column NAME."
        )
    size, layout = len(feature.categories), series.layout
    _require_size(size, order)
    before = layout.places
    runs, tables = series.values[:, 0].copy(), []
    for lag in range(order + 1):
        if lag:
            runs[lag:] += series.values[:-lag, 0] * size**lag
        counted = runs[(before == lag if lag < order else before >= order) & ~np.isnan(runs)]
        counts = np.bincount(counted.astype(np.int64), minlength=size ** (lag + 1))
        tables.append(normalised(counts.reshape(-1, size).astype(np.float64) + pseudocount))
    if not len(counted):
        raise InvalidInputError(f"No {order + 1} symbols come in a row. Use a lower order.")
    model = MarkovChain(feature.categories, tables[:-1], tables[-1], feature.name)
    total = float(model.log_likelihood(series).sum())
    notes = [*layout.notes, f"Transition parameters: {model.transition_parameters:,}."]
    return Fitted(model, total, len(runs), columns, notes=notes)
