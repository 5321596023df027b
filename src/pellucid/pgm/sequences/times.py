"""Reading a column as times: numbers, or dates as people write them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.features import Cells, as_numbers, as_text

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?)?")
_DAYS = (
    *("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_FORMATS = (
    *(day + clock for day in _DAYS for clock in ("", " %H:%M", " %H:%M:%S")),
    *("%b %Y", "%B %Y"),
)


def read_times(name: str, cells: Cells) -> NDArray[Any] | None:
    """Whole numbers, fractions, or dates in the coarsest unit that they keep to. Else None."""
    if (numbers := as_numbers(cells)) is not None:
        if not (np.abs(numbers) < 2**62).all():
            return None
        return numbers.astype(np.int64) if (numbers == np.rint(numbers)).all() else numbers
    column = as_text(name, cells)
    if not (readings := list(_readings([label for label in column.labels if label]))):
        return None
    dates, *others = readings
    if any((other != dates).any() for other in others):
        raise InvalidInputError(
            f"The dates in {name!r} could have the day first or the month first. "
            "Write them as 2024-01-31."
        )
    if "" in column.labels:
        row = int(column.holds("").argmax())
        raise InvalidInputError(f"{column.where(row)} is blank. Give every row a date.")
    return _coarsest(dates)[column.codes]


def _readings(labels: Sequence[str]) -> Iterator[NDArray[np.datetime64]]:
    """The dates under each format that fits them all."""
    if all(map(_ISO.fullmatch, labels)):
        with contextlib.suppress(ValueError):
            yield np.array(labels, "datetime64")
    elif all(map(_ISO.match, labels)):  # A time zone follows, which NumPy does not read.
        with contextlib.suppress(ValueError, OverflowError):
            yield np.array([_in_utc(label) for label in labels], "datetime64")
    elif any(map(str.isdigit, labels[0])):
        for layout in _FORMATS:
            with contextlib.suppress(ValueError):
                moments = [datetime.strptime(label, layout) for label in labels]
                yield np.array(moments, "datetime64[s]")


def _in_utc(label: str) -> str:
    moment = datetime.fromisoformat(label)
    return (moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment).isoformat()


def _coarsest(dates: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
    """Months and years differ in days, so their first or last days count as whole units."""
    days = dates.astype("datetime64[D]")
    if (days != dates).any():
        return dates
    for unit in ("datetime64[Y]", "datetime64[M]"):
        if any(((days + shift).astype(unit) == days + shift).all() for shift in (0, 1)):
            return days.astype(unit)
    return days
