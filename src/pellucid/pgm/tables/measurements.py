"""Columns of many distinct numbers, which Arrow reads without a Python string for each."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pellucid.pgm.tables.column import MISSING_MARKERS, Codes, Numerals

_MARKER = f"(?i)^({'|'.join(map(re.escape, sorted(MISSING_MARKERS)))})$"


class Measurements(Numerals):
    """Distinct texts, each a plain finite number or a marker of a missing one."""

    def __init__(self, values: NDArray[np.float64], texts: Any) -> None:
        super().__init__(values)
        self._array = texts

    @classmethod
    def of(cls, texts: Any) -> "Measurements | None":
        """None if any text needs cleaning, a local number format, or an error."""
        import pyarrow.compute

        try:
            numbers = texts.cast(pa.float64())
        except pa.ArrowInvalid:
            try:
                unmarked = pyarrow.compute.replace_substring_regex(texts, _MARKER, "nan")
                numbers = unmarked.cast(pa.float64())
            except pa.ArrowInvalid:
                return None
        made = cls(_as_numpy(numbers, np.float64), texts)
        return made if all(gap.casefold() in MISSING_MARKERS for gap in made._gaps) else None

    @classmethod
    def merged(cls, parts: Sequence["Measurements"]) -> tuple["Measurements", list[Codes]]:
        """The distinct texts of all the parts, and where each part's are among them."""
        encoded = pa.concat_arrays([part._array for part in parts]).dictionary_encode()
        places = codes_of(encoded)
        values = np.empty(len(encoded.dictionary))
        values[places] = np.concatenate([part.values for part in parts])
        ends = np.cumsum([len(part) for part in parts])
        return cls(values, encoded.dictionary), np.split(places, ends[:-1])

    def __contains__(self, text: Any) -> bool:
        try:
            float(text)
        except ValueError:
            return text in self._gaps
        return text in self._texts

    @cached_property
    def _gaps(self) -> list[str]:
        return [self._array[i].as_py() for i in np.flatnonzero(~np.isfinite(self.values)).tolist()]

    @cached_property
    def _texts(self) -> list[str]:
        return self._array.to_pylist()


def codes_of(array: Any) -> Codes:
    """Where each cell of a dictionary array is in its dictionary."""
    return _as_numpy(array.indices, np.int32)


def _as_numpy(array: Any, dtype: type[np.number]) -> NDArray[Any]:
    """An array with no nulls. Arrow's own `to_numpy` imports pandas where it is installed."""
    return np.frombuffer(array.buffers()[1], dtype, len(array), dtype().itemsize * array.offset)
