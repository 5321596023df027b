"""Finding a variable or a state by the name that a person typed."""

import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from pellucid.errors import InvalidInputError, suggest

T = TypeVar("T")


def fold(name: str) -> str:
    """A name without what people vary: letter case, stray spaces and how accents are stored."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


class Names:
    """Positions of distinct names. Case and stray spaces are forgiven where unambiguous."""

    def __init__(self, names: Iterable[str], kind: str = "variable") -> None:
        """`kind` completes "There is no ... named", as in "state of 'HR'"."""
        self.kind = kind
        self.exact: dict[str, int] = {}
        for position, name in enumerate(names):
            if self.exact.setdefault(name, position) != position:
                raise InvalidInputError(f"More than one {kind} is named {name!r}. Rename one.")

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        folded: dict[str, int | None] = {}
        for name, position in self.exact.items():
            folded[fold(name)] = None if fold(name) in folded else position
        return folded

    def find(self, name: str) -> int | None:
        """The position of `name`, or None where it is unknown or ambiguous."""
        if name in self.exact:
            return self.exact[name]
        text = str(name)  # Python callers pass True or 3 for the states "True" and "3".
        return self.exact.get(text.strip(), self._folded.get(fold(text)))

    def index(self, name: str) -> int:
        """The position of `name`, or an error that suggests the nearest."""
        if name in self.exact:
            return self.exact[name]
        if (position := self.find(name)) is not None:
            return position
        text = str(name)
        if alike := [repr(known) for known in self.exact if fold(known) == fold(text)]:
            raise InvalidInputError(
                f"{text!r} could be {' or '.join(alike)}. Spell the {self.kind} exactly."
            )
        raise InvalidInputError(
            f"There is no {self.kind} named {text[:200]!r}. {suggest(text, self.exact)}"
        )

    def by_position(self, by_name: Mapping[str, T]) -> dict[int, T]:
        """The same values. Two spellings of one name must agree."""
        found: dict[int, T] = {}
        for name, value in by_name.items():
            position = self.index(name)
            if position in found and found[position] != value:
                raise InvalidInputError(
                    f"{name!r}, a {self.kind}, is given twice with different values. Keep one."
                )
            found[position] = value
        return found
