"""Rows of a table as sequences: grouped, put in time order, and with skipped times as gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.features import (
    IGNORE,
    Cells,
    Data,
    Feature,
    Frame,
    as_numbers,
    as_text,
    encode,
    infer_features,
    used,
    with_role,
)
from pellucid.pgm.names import fold
from pellucid.pgm.parameters import Floats, Integers
from pellucid.pgm.sequences.times import read_times

_TIME_NAMES = frozenset({"date", "day", "frame", "month", "step", "t", "time", "week", "year"})
_MOST_GAPS_A_ROW = 20


@dataclass(frozen=True)
class Layout:
    """Where each step comes from. Sequences lie end to end, `lengths[s]` steps each.

    `rows` holds each step's row of the table, or -1 for a gap; None keeps the table's order.
    """

    lengths: Integers
    ids: Sequence[str] = ()
    rows: Integers | None = None
    by: str = ""
    time: str = ""
    times: NDArray[Any] | None = None

    @cached_property
    def bounds(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def places(self) -> Integers:
        """How many steps of its own sequence come before each step."""
        return np.arange(self.bounds[-1]) - np.repeat(self.bounds[:-1], self.lengths)

    @property
    def notes(self) -> list[str]:
        gaps = 0 if self.rows is None else np.count_nonzero(self.rows < 0)
        what = f"Steps that {self.time!r} skips" if self.time else "Empty rows"
        return [f"{what} are read as gaps: {gaps:,}."] if gaps else []

    def require_one(self) -> None:
        if len(self.lengths) > 1:
            raise InvalidInputError("A stream follows one sequence. Give each its own stream.")

    def arrange(self, values: Floats, gap: float = np.nan) -> Floats:
        if self.rows is None:
            return values
        return np.where(self.rows[:, None] < 0, gap, values[self.rows])

    def place(self, step: int) -> str:
        """A step of the joined sequences, in words."""
        sequence = int(np.searchsorted(self.bounds, step, side="right")) - 1
        where = f"step {step - self.bounds[sequence] + 1}"
        if len(self.lengths) > 1:
            where += f" of sequence {self.ids[sequence] if self.ids else sequence + 1}"
        return where

    def following(self, steps: int) -> NDArray[Any] | None:
        """The times after each sequence's last, where its steps are even: one row a sequence."""
        if self.times is None:
            return None
        strides = np.delete(np.diff(self.times), self.bounds[1:-1] - 1)
        if not len(strides) or (strides != strides[0]).any():
            return None
        return self.times[self.bounds[1:] - 1, None] + strides[0] * np.arange(1, steps + 1)


@dataclass(frozen=True)
class Series:
    """Encoded observations, one row a step and NaN for a gap, with their layout."""

    values: Floats
    layout: Layout


def read_series(
    data: Data,
    features: Sequence[Feature],
    lengths: ArrayLike | None = None,
    by: str = "",
    time: str = "",
) -> Series:
    """`data` as a model with these features reads it. See `lay_out` for the rest."""
    if isinstance(data, Series):
        return data
    frame = Frame(data, [feature.name for feature in features])
    values = encode(frame, features)
    layout = lay_out(frame, [frame.name_of(f.name) for f in features], lengths, by, time)
    return Series(layout.arrange(values), layout)


def training_series(
    frame: Frame,
    kinds: Mapping[str, str] | None,
    lengths: ArrayLike | None,
    by: str,
    time: str,
    counts: bool = True,
) -> tuple[list[Feature], Series]:
    """Every column's kind, and the series of those that are used."""
    stated = [frame.name_of(name) for name in kinds or () if name != "*"]
    layout = lay_out(frame, stated, lengths, by, time)
    roles = {name: role for name, role in [(layout.by, "sequence"), (layout.time, "time")] if name}
    columns = infer_features(frame, {**(kinds or {}), **dict.fromkeys(roles, IGNORE)}, counts)
    for name, role in roles.items():
        columns = with_role(columns, name, role)
    return columns, Series(layout.arrange(encode(frame, used(columns))), layout)


def lay_out(
    frame: Frame, taken: Sequence[str], lengths: ArrayLike | None, by: str, time: str
) -> Layout:
    """Split the rows by `lengths` or by the column `by`, and order them by the column `time`.

    Of the columns not `taken`, one named `sequence` stands in for `by`, and one of dates or of
    evenly stepping whole numbers for `time`. Where nothing but its place tells a step's time, an
    empty row is a gap.
    """
    spare = [name for name in frame.columns if name not in taken and len(frame.columns) > 1]
    if lengths is not None:
        sizes = np.asarray(lengths)
        if by or sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 1).any():
            raise InvalidInputError("Give `lengths` as whole numbers from 1, and without `by`.")
        if sizes.sum() != frame.rows:
            raise InvalidInputError(
                f"The lengths add up to {sizes.sum():,}, but there are {frame.rows:,} rows."
            )
        layout = Layout(sizes.astype(np.int64))
    elif by := by or next((name for name in spare if fold(name) == "sequence"), ""):
        layout = _grouped(frame, frame.name_of(by))
    else:
        layout = Layout(np.array([frame.rows]))
    for name in [frame.name_of(time)] if time else [name for name in spare if name != layout.by]:
        if timed := _timed(frame, layout, name, stated=bool(time)):
            return timed
    if len(frame.after_empty) and lengths is None and not by:
        rows = np.insert(np.arange(frame.rows), frame.after_empty, -1)
        return Layout(np.array([len(rows)]), rows=rows)
    return layout


def _grouped(frame: Frame, by: str) -> Layout:
    column = as_text(by, frame[by])
    if (blank := column.holds("")).any():
        raise InvalidInputError(
            f"{column.where(int(blank.argmax()))} is blank. Name every row's sequence."
        )
    codes, firsts, members = np.unique(column.codes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    rows = np.argsort(firsts[members], kind="stable")
    return Layout(np.bincount(members)[order], [column.labels[c] for c in codes[order]], rows, by)


def _refuse_blank_times(name: str, cells: Cells) -> None:
    """A column that would be the time but for a blank must not be passed over in silence."""
    if fold(name) not in _TIME_NAMES or (numbers := as_numbers(cells)) is None:
        return
    blank = np.isnan(numbers)
    if blank.any() and _is_steady(np.diff(numbers[~blank])):
        raise InvalidInputError(
            f"{as_text(name, cells).where(int(blank.argmax()))} is blank. Give every row a time, "
            f"or, if {name!r} is not the time, rename it."
        )


def _is_steady(strides: NDArray[Any]) -> bool:
    return bool(len(strides) and ((strides > 0).all() or (strides < 0).all()))


def _timed(frame: Frame, layout: Layout, name: str, stated: bool) -> Layout | None:
    """The layout in the order of the column `name`, if that is stated or looks to be the time."""
    times = read_times(name, frame[name])
    if times is None and stated:
        raise InvalidInputError(
            f"{name!r} cannot be the time. Give every row a number, or a date such as 2024-01-31."
        )
    if times is None:
        _refuse_blank_times(name, frame[name])
        return None
    rows = np.arange(frame.rows) if layout.rows is None else layout.rows
    within = np.ones(frame.rows - 1, np.bool_)
    within[layout.bounds[1:-1] - 1] = False
    if not stated and times.dtype.kind != "M":
        strides = np.diff(times[rows])[within]
        steady = _is_steady(strides)
        even = steady and len(strides) >= 8 and np.mean(np.abs(strides) == 1) >= 0.8
        if not (even or (steady and fold(name) in _TIME_NAMES)):
            return None
    sequence = np.repeat(np.arange(len(layout.lengths)), layout.lengths)
    rows = rows[np.lexsort((times[rows], sequence))]
    times = times[rows]
    strides = np.diff(times)
    if (repeated := within & (times[1:] == times[:-1])).any():
        raise InvalidInputError(
            f"{name!r} is {times[repeated.argmax()]} on more than one row. If the table holds "
            "several sequences, name the column that tells them apart (--by). If "
            f"{name!r} is not the time, give it the kind 'ignore' or remove it."
        )
    layout = replace(layout, rows=rows, time=name, times=times)
    if times.dtype.kind == "f" or not within.any():
        return layout
    unit = strides[within].min()
    spans = np.append(np.where(within, strides // unit, 1), 1)
    regular = not (strides[within] % unit).any() and np.mean(spans[:-1][within] == 1) >= 0.5
    if not regular or spans.sum() > _MOST_GAPS_A_ROW * frame.rows:
        return layout
    since = np.arange(spans.sum()) - np.repeat(np.cumsum(spans) - spans, spans)
    return replace(
        layout,
        lengths=np.add.reduceat(spans, layout.bounds[:-1]),
        rows=np.where(since == 0, np.repeat(rows, spans), -1),
        times=np.repeat(times, spans) + since * unit,
    )
