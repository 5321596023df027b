"""The UAI competitions' models and evidence. Variables and states are named by their numbers."""

import bisect
import itertools
import re

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.pgm.formats.draft import AGRUM_ORDER, Draft, LineError
from pellucid.pgm.network import MAX_TABLE_ENTRIES, Network

# aGrUM orders tables against the standard. Its spacing and comments tell its files apart.
_AGRUM_START = re.compile(r"BAYES\n(\d+)\n(?:\d+ )++\n\1\n(?:(?:\d+ )++  # .+\n)++\n\n")


class _Words:
    """The format is a run of words, in which each count says how many follow."""

    def __init__(self, text: str) -> None:
        lines = [line.partition("#")[0].split() for line in text.split("\n")]
        self._words = list(itertools.chain.from_iterable(lines))
        self._line_ends = list(itertools.accumulate(map(len, lines)))
        self._taken = 0

    def __len__(self) -> int:
        return len(self._words) - self._taken

    @property
    def line(self) -> int:
        """The line of the last word taken."""
        return bisect.bisect_left(self._line_ends, self._taken) + 1

    def take(self, count: int) -> list[str]:
        if count > len(self):
            raise LineError(
                self.line,
                f"Expected {count:,} more numbers, but the file has {len(self):,}. Complete it.",
            )
        self._taken += count
        return self._words[self._taken - count : self._taken]

    def integers(self, count: int) -> list[int]:
        words = self.take(count)
        for word in words:
            if not word.isdecimal() or len(word) > 18:
                raise LineError(self.line, f"Expected a whole number, not {word[:40]!r}.")
        return [int(word) for word in words]

    def count(self) -> int:
        return self.integers(1)[0]

    def finish(self) -> None:
        if self:
            self.take(1)
            raise LineError(self.line, "More numbers follow than were announced. Check the counts.")


def read(text: str) -> Network:
    words = _Words(text)
    if (header := words.take(1)[0].upper()) not in ("BAYES", "MARKOV"):
        raise LineError(words.line, "A UAI file starts with BAYES or MARKOV. Add that line.")
    by_agrum = _AGRUM_START.match(text)
    draft = Draft(notes=[AGRUM_ORDER] if by_agrum else [])
    sizes = words.integers(words.count())
    if sum(sizes) > min(len(words), MAX_TABLE_ENTRIES):
        raise LimitExceededError(
            f"line {words.line}: {sum(sizes):,} states are declared, more than the file's tables "
            "can hold. Check the sizes."
        )
    for node, size in enumerate(sizes):
        draft.declare(str(node), [str(state) for state in range(size)], words.line)
    scopes = [words.integers(words.count()) for _ in range(words.count())]
    tables = [(words.take(words.count()), words.line) for _ in scopes]
    words.finish()
    try:
        for scope, (table, line) in zip(scopes, tables, strict=True):
            if not scope:
                raise LineError(line, "This table is over no variables. Remove it.")
            *parents, child = map(str, scope)
            draft.define_flat(child, parents[::-1] if by_agrum else parents, table, line)
        return draft.build()
    except InvalidInputError as error:
        if header == "BAYES":
            raise
        raise UnsupportedError(
            f"{error} Pellucid does not model undirected networks: it reads a MARKOV file only "
            "if that holds one conditional table for each variable."
        ) from None


def read_evidence(text: str, network: Network) -> list[dict[str, str]]:
    """The cases of an evidence file: one bare case, or a count of cases and then each."""
    words = _Words(text)
    first = words.count()
    if len(words) == 2 * first:
        return [_case(words, first, network)]
    cases = [_case(words, words.count(), network) for _ in range(first)]
    words.finish()
    return cases


def _case(words: _Words, findings: int, network: Network) -> dict[str, str]:
    case: dict[str, str] = {}
    for _ in range(findings):
        node, state = words.integers(2)
        if node >= len(network) or state >= len(network.variables[node].states):
            raise LineError(
                words.line,
                f"The network has no variable {node} with a state {state}. Both count from 0.",
            )
        variable = network.variables[node]
        if case.setdefault(variable.name, variable.states[state]) != variable.states[state]:
            raise LineError(words.line, f"Variable {node} is given two states. Keep one.")
    return case
