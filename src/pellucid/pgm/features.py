"""Columns as a model sees them: their kinds, and their cells as numbers and back."""

import itertools
import unicodedata
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, LimitExceededError, suggest
from pellucid.pgm.names import Names, fold
from pellucid.pgm.parameters import Floats
from pellucid.pgm.tables import MISSING, UNKNOWN, Column, Table, read_table
from pellucid.pgm.tables.column import looks_numeric

MAX_CATEGORIES = 100_000
MAX_MAGNITUDE = 1e100  # Squares and their sums stay finite.
CATEGORICAL, IGNORE = "categorical", "ignore"
_ABOVE_ZERO, _FROM_ZERO = ("lognormal", "gamma"), ("count", "exponential", "half-normal")
KINDS = (CATEGORICAL, "normal", *_FROM_ZERO, *_ABOVE_ZERO, "student-t", "uniform", IGNORE)
_OTHER_NAMES = {"poisson": "count", "gaussian": "normal", "bernoulli": CATEGORICAL}

Cells: TypeAlias = Column | Floats
# A table or its path, a mapping or data frame of columns, or an array or list of rows.
Data: TypeAlias = Any

# A column is read to infer its kind, to see whether it is the time, and for its values.
_PARSED = weakref.WeakKeyDictionary[Column, Floats | None]()


@dataclass(frozen=True)
class Feature:
    """A column as a model sees it. `reason` says why it was given this kind."""

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    reason: str = field(default="", compare=False)


class Frame:
    """Named columns of equal length, from whichever form of `Data` the caller has."""

    def __init__(self, data: Data, names: Sequence[str] | None = None) -> None:
        """`names` are for an array, which has none of its own."""
        if isinstance(data, str | PathLike):
            data = read_table(data)
        self.columns: dict[str, Cells]
        # For each empty row between two others in the file, the row that follows it.
        self.after_empty = np.zeros(0, np.int64)
        if isinstance(data, Table):
            self.columns = {name: data[name] for name in data.names}
            rows = np.searchsorted(data.lines, data.empty_lines)
            self.after_empty = rows[(rows > 0) & (rows < len(data))]
        else:
            pairs = data.items() if hasattr(data, "items") else _array_columns(data, names)
            self.columns = {str(name): _cells(str(name), values) for name, values in pairs}
        self.names = Names(self.columns, "column")
        sizes = set(map(len, self.columns.values()))
        if len(sizes) > 1:
            raise InvalidInputError("The columns differ in length. Fill the gaps with None.")
        self.rows = max(sizes, default=0)
        if not self.rows:
            raise InvalidInputError("There are no rows. Give a header and at least one row.")

    def name_of(self, typed: str) -> str:
        return list(self.columns)[self.names.index(typed)]

    def __getitem__(self, name: str) -> Cells:
        return self.columns[name if name in self.columns else self.name_of(name)]


def _array_columns(data: Data, names: Sequence[str] | None) -> list[tuple[str, Any]]:
    array = data if isinstance(data, np.ndarray) else np.array(data, object)
    if array.ndim not in (1, 2) or (array.size and np.ndim(array.flat[0])):
        raise InvalidInputError(
            "Give one row a step. For several sequences, join them and pass their `lengths`."
        )
    columns = array[None] if array.ndim == 1 else array.T
    names = names or [f"x{number + 1}" for number in range(len(columns))]
    if len(names) != len(columns):
        raise InvalidInputError(
            f"Each row needs {len(names)} values ({', '.join(names)}), not {len(columns)}."
        )
    return list(zip(names, columns, strict=True))


def _cells(name: str, values: Any) -> Cells:
    if isinstance(values, Column):
        return values
    array = np.asarray(values) if hasattr(values, "dtype") else np.array(values, object)
    if array.ndim != 1:
        raise InvalidInputError(f"Give the column {name!r} as a flat list of values.")
    if array.dtype.kind in "iuf":
        return array.astype(np.float64, copy=False)
    return Column.of(name, array)


def as_text(name: str, cells: Cells) -> Column:
    return cells if isinstance(cells, Column) else Column.of(name, cells)


def as_numbers(cells: Cells) -> Floats | None:
    """The column's values, with NaN for the missing ones, if they are all numbers."""
    if not isinstance(cells, Column):
        return cells
    if cells not in _PARSED:
        try:  # Trying is far quicker than asking first.
            _PARSED[cells] = cells.numbers()
        except InvalidInputError:
            if cells.is_numeric():
                raise
            _PARSED[cells] = None
    return _PARSED[cells]


def infer_features(
    frame: Frame, kinds: Mapping[str, str] | None = None, counts: bool = True
) -> list[Feature]:
    """Every column's kind. `kinds` overrides by name, and its key `*` stands for all the rest.

    An empty kind is inferred. Without `counts`, every column of numbers is normal.
    """
    stated = {
        name if name == "*" else frame.name_of(name): _OTHER_NAMES.get(fold(kind), fold(kind))
        for name, kind in (kinds or {}).items()
    }
    features = []
    for name, cells in frame.columns.items():
        if kind := stated.get(name, stated.get("*")):
            reason = "as asked"
            if kind not in KINDS:
                raise InvalidInputError(f"There is no column kind {kind!r}. {suggest(kind, KINDS)}")
        else:
            kind, reason = _infer(name, cells, counts)
        categories = tuple(as_text(name, cells).categories()[0]) if kind == CATEGORICAL else ()
        if len(categories) > MAX_CATEGORIES:
            raise LimitExceededError(
                f"{name!r} has {len(categories):,} categories, past the limit of "
                f"{MAX_CATEGORIES:,}. Group them, or give it the kind 'ignore'."
            )
        if kind == CATEGORICAL and not categories:
            raise InvalidInputError(f"{name!r} has no values. Give it the kind 'ignore'.")
        features.append(Feature(name, kind, categories, reason))
    return features


def _infer(name: str, cells: Cells, counts: bool) -> tuple[str, str]:
    numbers = as_numbers(cells)
    if numbers is None:
        return _infer_text(name, as_text(name, cells))
    seen = numbers[~np.isnan(numbers)]
    if not len(seen) or seen.min() == seen.max():
        return IGNORE, "constant" if len(seen) else "empty"
    low, high = seen.min(), seen.max()
    if max(-low, high) > MAX_MAGNITUDE or (seen != np.rint(seen)).any():
        return "normal", "numbers"
    if len(seen) >= 8 and (np.diff(seen) == 1).all():
        return IGNORE, "counts the rows"
    if counts and ((seen == low) | (seen == high)).all():
        return CATEGORICAL, "two whole numbers"
    if counts and low == 1 and high <= 10:
        return CATEGORICAL, "codes from 1"
    if counts and low >= 0 and seen.mean() <= 20 and seen.var() <= 10 * seen.mean():
        return "count", "small whole numbers"
    return "normal", "numbers"


def _infer_text(name: str, column: Column) -> tuple[str, str]:
    labels, codes = column.categories()
    uses = np.bincount(codes[codes >= 0], minlength=len(labels))
    numeric = np.array([looks_numeric(label.strip("$€£% ")) for label in labels], np.bool_)
    # A few whole numbers among words, as in 1, 2, 3, "4 or more", are labels.
    fractions = sum(
        not label.lstrip("-").isdigit() for label in itertools.compress(labels, numeric)
    )
    if (numeric.sum() > 10 or fractions > 2) and uses[numeric].sum() >= 0.6 * uses.sum():
        try:
            column.numbers()
        except InvalidInputError as error:
            raise InvalidInputError(
                f"{error} Most of {name!r} is numbers; if they are labels, give it the kind "
                "'categorical'."
            ) from None
    if len(labels) < 2:
        return IGNORE, "constant"
    if len(labels) >= 20 and len(labels) > 0.9 * uses.sum():
        return IGNORE, "differs on nearly every row"
    require_one_spelling(name, labels)
    return CATEGORICAL, f"{len(labels)} labels"


def require_one_spelling(name: str, labels: Sequence[str]) -> None:
    """`Yes` and `yes` are likely one label, but `Aa` and `aa` are two, so the user must say."""
    spellings: dict[str, str] = {}
    for label in labels:
        other = spellings.setdefault(fold(unicodedata.normalize("NFKC", label)), label)
        if other != label:
            raise InvalidInputError(
                f"{name!r} has both {other[:80]!r} and {label[:80]!r}. Spell them alike or, if "
                "they are different labels, give the column the kind 'categorical'."
            )


def used(features: Sequence[Feature]) -> list[Feature]:
    """The features to model, of which there must be one."""
    if kept := [feature for feature in features if feature.kind != IGNORE]:
        return kept
    why = "; ".join(f"{feature.name}: {feature.reason}" for feature in features[:12])
    raise InvalidInputError(f"No column is left to model ({why}). State a column's kind to use it.")


def with_role(columns: Sequence[Feature], name: str, role: str) -> list[Feature]:
    """Say why a column that has another use is not among the features."""
    return [replace(each, reason=f"the {role}") if each.name == name else each for each in columns]


def encode(
    frame: Frame, features: Sequence[Feature], faults: dict[int, str] | None = None
) -> Floats:
    """One column a feature: a number or a category's position, and NaN where it is missing.

    A bad cell is an error. Given `faults`, it is noted there by row and read as missing.
    """
    columns = []
    for feature in features:
        if frame.names.find(feature.name) is None:
            raise InvalidInputError(
                f"The model needs a column named {feature.name!r}, and the table has "
                f"{', '.join(list(frame.columns)[:12])}. Rename one, or add it with blank cells."
            )
        cells = frame[feature.name]
        read = _positions if feature.kind == CATEGORICAL else _numbers
        values, wrong, remedy = read(feature, cells)
        if wrong.any():
            column = as_text(feature.name, cells)
            for row in np.flatnonzero(wrong).tolist():
                text = column.labels[column.codes[row]]
                fault = f"{text[:80]!r} is not allowed. {remedy}"
                if faults is None:
                    where = column.where(row) if frame.rows > 1 else f"Column {feature.name!r}"
                    raise InvalidInputError(f"{where}: {fault}")
                faults.setdefault(row, f"Column {feature.name!r}: {fault}")
            values = np.where(wrong, np.nan, values)
        columns.append(values)
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


def require_values(features: Sequence[Feature], values: Floats) -> None:
    for feature, column in zip(features, values.T, strict=True):
        if np.isnan(column).all():
            raise InvalidInputError(f"{feature.name!r} has no values. Give it the kind 'ignore'.")


def _positions(feature: Feature, cells: Cells) -> tuple[Floats, NDArray[np.bool_], str]:
    labels = feature.categories
    remedy = f"The model knows {', '.join(labels[:12])}{' and more' * (len(labels) > 12)}."
    remedy += " Use one of those, or leave it blank."
    if not isinstance(cells, Column) and labels == tuple(map(str, range(len(labels)))):
        return cells, (cells < 0) | (cells >= len(labels)) | (cells > np.floor(cells)), remedy
    codes = as_text(feature.name, cells).encode(labels)
    return np.where(codes == MISSING, np.nan, codes), codes == UNKNOWN, remedy


def _numbers(feature: Feature, cells: Cells) -> tuple[Floats, NDArray[np.bool_], str]:
    values = as_numbers(cells)
    if values is None:
        column = as_text(feature.name, cells)
        words = np.array([not looks_numeric(label) for label in column.labels])[column.codes]
        words &= ~column.missing()
        labels = [label if looks_numeric(label) else "" for label in column.labels]
        values = np.where(words, np.inf, replace(column, labels=labels).numbers())
    wrong = (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)
    needs = f"a number within ±{MAX_MAGNITUDE:g}"
    if feature.kind in _ABOVE_ZERO:
        wrong, needs = wrong | (values <= 0), "a number above zero"
    elif feature.kind == "count":
        wrong, needs = wrong | (values < 0) | (values > np.floor(values)), "a whole number from 0"
    elif feature.kind in _FROM_ZERO:
        wrong, needs = wrong | (values < 0), "a number from 0"
    return values, wrong, f"A column of the kind {feature.kind!r} needs {needs}, or a blank."


def decode(features: Sequence[Feature], values: Floats) -> dict[str, NDArray[Any]]:
    """The reverse of `encode`, for rows with nothing missing."""
    columns: dict[str, NDArray[Any]] = {}
    for feature, column in zip(features, values.T, strict=True):
        if feature.kind == CATEGORICAL:
            columns[feature.name] = np.array(feature.categories, object)[column.astype(np.int64)]
        else:
            columns[feature.name] = column.astype(np.int64) if feature.kind == "count" else column
    return columns
