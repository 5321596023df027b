"""A column of text cells, and its readings as states or as numbers."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, suggest
from pellucid.pgm.names import Names, fold

MISSING = -1
UNKNOWN = -2
# In any letter case. `None` is left out, as it is a state in many real networks.
MISSING_MARKERS = frozenset({"", "?", "*", "na", "n/a", "#n/a", "<na>", "nan", "null"})

Codes = NDArray[np.int32]

_GROUP_MARKS = {".": ",", ",": "."}  # What parts the thousands, by decimal mark.
_NUMBER = {
    point: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+)(?:[{point}][0-9]*)?"
        rf"|[{point}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    for point, group in _GROUP_MARKS.items()
}
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")


def looks_numeric(text: str) -> bool:
    """Whether the text is a number, with either decimal mark."""
    return any(number.fullmatch(text.translate(_TYPOGRAPHY)) for number in _NUMBER.values())


class Numerals(Sequence[str]):
    """Numbers, made into text only if something reads them as text."""

    def __init__(self, values: NDArray[np.float64]) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self._texts[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    @cached_property
    def _texts(self) -> list[str]:
        return list(map(_text, self.values.tolist()))


@dataclass(frozen=True, eq=False)
class Column:
    """Cell `i` holds `labels[codes[i]]`, so each distinct text is interpreted only once."""

    name: str
    labels: Sequence[str]
    codes: Codes
    lines: NDArray[np.int64] | None = None  # For messages: each cell's row in its file.
    semicolons: bool = False  # Such files come from places where 1.120 can mean 1120.

    @classmethod
    def of(cls, name: str, values: Iterable[object]) -> "Column":
        """A column of any values. None, NaN and NaT become blank cells."""
        if hasattr(values, "dtype") and (array := np.asarray(values)).dtype.kind in "biufUM":
            distinct, places = np.unique(array, return_inverse=True)
            if array.dtype == np.float64:
                return cls(name, Numerals(distinct), places.astype(np.int32))
            if array.dtype.kind == "M":
                distinct = np.where(np.isnat(distinct), "", distinct.astype(str))
            named = cls.of(name, distinct.tolist())
            return replace(named, codes=named.codes[places])
        position: dict[str, int] = {}
        codes = [position.setdefault(_text(value), len(position)) for value in values]
        return cls(name, list(position), np.array(codes, np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    def text(self) -> list[str]:
        return np.array(self.labels, object)[self.codes].tolist()

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Column":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        labels = [self.labels[code] for code in used.tolist()]
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, labels=labels, codes=codes.astype(np.int32), lines=lines)

    def holds(self, text: str) -> NDArray[np.bool_]:
        """Which cells are exactly this text."""
        return np.array([label == text for label in self.labels], bool)[self.codes]

    def missing(self, markers: Collection[str] = MISSING_MARKERS) -> NDArray[np.bool_]:
        """Which cells are blank or hold a marker."""
        return np.array(self._absent(markers), bool)[self.codes]

    def encode(self, states: Sequence[str], missing: Collection[str] = MISSING_MARKERS) -> Codes:
        """Each cell's position in `states`, or MISSING, or UNKNOWN. A state beats a marker."""
        names = Names(states)
        found = []
        for label, absent in zip(self.labels, self._absent(missing), strict=True):
            position = names.find(label)
            if position is None and re.fullmatch(r"-?[0-9]+[.,]0{1,2}", label):
                # A column of whole numbers with gaps is saved as floats by most tools.
                position = names.find(label.rstrip("0")[:-1])
            found.append((MISSING if absent else UNKNOWN) if position is None else position)
        return np.array(found, np.int32)[self.codes]

    def encode_strictly(
        self, states: Sequence[str], missing: Collection[str] = MISSING_MARKERS
    ) -> Codes:
        """As `encode`, but a cell that is not one of the states is an error."""
        codes = self.encode(states, missing)
        for row in np.flatnonzero(codes == UNKNOWN)[:1].tolist():
            label = self.labels[self.codes[row]]
            raise InvalidInputError(
                f"{self.where(row)}: {label[:80]!r} is not a state. {suggest(label, states)}"
            )
        return codes

    def categories(
        self, missing: Collection[str] = MISSING_MARKERS
    ) -> tuple[tuple[str, ...], Codes]:
        """The distinct values in natural order, and each cell's position in them or MISSING."""
        absent = self._absent(missing)
        present = {label for label, gap in zip(self.labels, absent, strict=True) if not gap}
        states = tuple(sorted(present, key=_natural_order))
        position = {state: index for index, state in enumerate(states)}
        found = [position.get(label, MISSING) for label in self.labels]
        return states, np.array(found, np.int32)[self.codes]

    def is_numeric(self, missing: Collection[str] = MISSING_MARKERS) -> bool:
        """Whether the column has values, and all of them are numbers."""
        markers = _folded(missing)
        values = (label for label in self.labels if label.casefold() not in markers)
        return looks_numeric(next(values, "")) and all(map(looks_numeric, values))

    def numbers(self, missing: Collection[str] = MISSING_MARKERS) -> NDArray[np.float64]:
        """The cells as finite numbers, with NaN for the missing. Reads decimal commas too."""
        unmarked = missing is MISSING_MARKERS  # Other markers could be numbers, like -999.
        if (
            isinstance(self.labels, Numerals)
            and unmarked
            and not np.isinf(self.labels.values).any()
        ):
            return self.labels.values[self.codes]
        present = np.flatnonzero(~np.array(self._absent(missing), bool))
        words = [self.labels[code] for code in present.tolist()]
        values = np.full(len(self.labels), np.nan)
        try:
            if self.semicolons or "_" in "".join(words):  # Python reads 1_0 as ten.
                raise ValueError
            values[present] = np.array(words, np.float64)
        except ValueError:
            values[present] = self._local_numbers(words)
        if not (finite := np.isfinite(values[present])).all():
            raise self._fault(words[finite.argmin()], "is not a finite number. Leave it blank")
        return values[self.codes]

    def _local_numbers(self, words: list[str]) -> list[float]:
        """The whole column shares one decimal mark, so one clear value settles the others."""
        plain = [word.translate(_TYPOGRAPHY) for word in words]
        misfits = {
            point: [w for w, p in zip(words, plain, strict=True) if not number.fullmatch(p)]
            for point, number in _NUMBER.items()
        }
        point = min(misfits, key=lambda point: len(misfits[point]))
        if misfits[point]:
            raise self._fault(
                misfits[point][0],
                "is not a number like the others. Correct it, or leave it blank if it is missing",
            )
        if not any(misfits.values()):
            marked = [word for word in words if "," in word or "." in word]
            all_fractions = len(marked) == len(words) and not any("," in word for word in words)
            if marked and not all_fractions:
                raise self._fault(
                    marked[0],
                    "could have a decimal mark or a thousands separator. Save the column "
                    "without thousands separators, and with 2 or 4 decimals if it has any",
                )
        to_python = str.maketrans(point, ".", " '" + _GROUP_MARKS[point])
        return [float(word.translate(to_python)) for word in plain]

    def _absent(self, markers: Collection[str]) -> list[bool]:
        folded = _folded(markers)
        return [label.casefold() in folded for label in self.labels]

    def where(self, row: int) -> str:
        """The start of a message about one cell."""
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"Column {self.name!r}, {place}"

    def _fault(self, label: str, problem: str) -> InvalidInputError:
        row = int(self.holds(label).argmax())
        return InvalidInputError(f"{self.where(row)}: {label[:80]!r} {problem}.")


def _folded(markers: Collection[str]) -> set[str]:
    return {"", *map(fold, [markers] if isinstance(markers, str) else markers)}


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _natural_order(label: str) -> tuple[float, list[str], str]:
    """Numbers by value, then text with `s2` before `s10`."""
    value = float(label) if re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", label) else math.inf
    parts = re.split(r"([0-9]+)", label.casefold())
    return value, [part.zfill(20) if part.isdigit() else part for part in parts], label
