"""A discrete Bayesian network, as plain data."""

import bisect
import graphlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError, LimitExceededError, suggest
from pellucid.pgm.names import Names
from pellucid.pgm.posterior import (
    DEFAULT_SAMPLES,
    EXACT,
    Cost,
    Findings,
    Joint,
    MostProbable,
    Posterior,
    States,
    Targets,
)
from pellucid.pgm.reasons import DEFAULT_TOP, Reasons
from pellucid.progress import Progress, silent

if TYPE_CHECKING:
    from pellucid.pgm.case_answers import CaseAnswers
    from pellucid.pgm.evidence import Evidence
    from pellucid.pgm.formats.source import Source
    from pellucid.pgm.tables import Table

MAX_VARIABLES = 20_000
MAX_PARENTS = 31
MAX_TABLE_ENTRIES = 50_000_000  # Over all the tables of one network.
ROW_SUM_TOLERANCE = 0.01
NOTED_DRIFT = 1e-6  # A row whose sum is further from 1 than this gets a note.
ROUNDING_DRIFT = 1e-14  # One this near is kept as it is, so that saving and loading is exact.


class NodeError(InvalidInputError):
    """A fault in one variable, or one row of its table. A file's reader can add the line."""

    def __init__(self, message: str, variable: str = "", row: int | None = None) -> None:
        super().__init__(message)
        self.variable = variable
        self.row = row


@dataclass(frozen=True, eq=False)
class Variable:
    """`table[i, j, k]` is P(state k | the first parent in state i, the second in state j)."""

    name: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: NDArray[np.float64]

    def __init__(
        self, name: str, states: Iterable[str], parents: Iterable[str], table: ArrayLike
    ) -> None:
        """A network also accepts the table flat, or as one row per parent combination."""
        vars(self).update(
            name=name,
            states=tuple(states),
            parents=tuple(parents),
            table=np.asarray(table, np.float64),
        )

    @cached_property
    def state_names(self) -> Names:
        return Names(self.states, f"state of {self.name!r}")


class Network:
    """An immutable, checked network. Variables and states keep their declared order.

    Rows within `ROW_SUM_TOLERANCE` of summing to 1 are renormalised, and `notes` reports those
    that were off by more than rounding. With `learned_structure`, the arrows came from data
    and need not be causes, so an intervention needs `assume_causal`.
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        name: str = "",
        learned_structure: bool = False,
        notes: Iterable[str] = (),
    ) -> None:
        declared = tuple(variables)
        if not declared:
            raise InvalidInputError("The network has no variables. Declare at least one.")
        if len(declared) > MAX_VARIABLES:
            raise too_many_variables()
        if sum(variable.table.size for variable in declared) > MAX_TABLE_ENTRIES:
            raise LimitExceededError(
                f"A network can have {MAX_TABLE_ENTRIES:,} table entries. Simplify this one."
            )
        self.name = name
        self.learned_structure = learned_structure
        self.names = tuple(variable.name for variable in declared)
        self.variable_names = Names(self.names)
        self.order = topological_order({v.name: v.parents for v in declared})
        position = self.variable_names.exact
        self.parents = tuple(tuple(position[name] for name in v.parents) for v in declared)
        self.variables, renormalised = _checked(declared, self.parents)
        self.notes = (*notes, *renormalised)

    def __len__(self) -> int:
        return len(self.variables)

    def __getitem__(self, name: str) -> Variable:
        return self.variables[self.index(name)]

    def __repr__(self) -> str:
        arrows = sum(map(len, self.parents))
        return f"<Network {self.name!r}: {len(self)} variables, {arrows} arrows>"

    def index(self, name: str) -> int:
        """The position of a variable. An unknown name is an error that suggests the nearest."""
        return self.variable_names.index(name)

    def with_tables(self, tables: Iterable[ArrayLike]) -> "Network":
        """The same structure with other tables, one a variable."""
        variables = (
            Variable(old.name, old.states, old.parents, table)
            for old, table in zip(self.variables, tables, strict=True)
        )
        return Network(variables, self.name, self.learned_structure)

    def to_data(self) -> dict[str, Any]:
        from pellucid.pgm.formats.discrete import to_data

        return to_data(self)

    @staticmethod
    def from_data(data: object) -> "Network":
        from pellucid.pgm.formats.discrete import from_data

        return from_data(data)

    # The questions import their modules when asked, so that reading a file never loads numba.
    # `memory_mb` overrides the setting PELLUCID_QUERY_MEMORY_MB.

    def query(
        self,
        given: States | None = None,
        targets: Targets = None,
        *,
        method: str = EXACT,
        samples: int = DEFAULT_SAMPLES,
        seed: int = 0,
        memory_mb: int | None = None,
        progress: Progress = silent,
        **findings: Unpack[Findings],
    ) -> Posterior:
        """The posterior of each target, or of every variable, and log P(evidence)."""
        from pellucid.pgm.questions import Method, posterior

        how = Method(method, samples, seed, memory_mb)
        return posterior(self, *self._resolve(given, targets, findings), how, progress)

    def joint(
        self,
        given: States | None = None,
        targets: Targets = None,
        *,
        memory_mb: int | None = None,
        progress: Progress = silent,
        **findings: Unpack[Findings],
    ) -> Joint:
        """The posterior of each combination of the targets' states."""
        from pellucid.pgm.questions import joint

        return joint(self, *self._resolve(given, targets, findings), memory_mb, progress)

    def most_probable(
        self,
        given: States | None = None,
        targets: Targets = None,
        *,
        memory_mb: int | None = None,
        progress: Progress = silent,
        **findings: Unpack[Findings],
    ) -> MostProbable:
        """The likeliest states of the targets together (MAP), or of all that is unknown (MPE)."""
        from pellucid.pgm.questions import most_probable

        return most_probable(self, *self._resolve(given, targets, findings), memory_mb, progress)

    def why(
        self,
        given: States | None = None,
        target: str | None = None,
        state: str | None = None,
        *,
        top: int = DEFAULT_TOP,
        memory_mb: int | None = None,
        progress: Progress = silent,
        **findings: Unpack[Findings],
    ) -> Reasons:
        """What moved a variable and what could. By default, the one that moved most."""
        from pellucid.pgm.why import why

        evidence, _ = self._resolve(given, None, findings)
        return why(self, evidence, target, state, top, memory_mb, progress)

    def cost(
        self, given: States | None = None, targets: Targets = None, **findings: Unpack[Findings]
    ) -> Cost:
        """What an exact `query` would take, found without building any table."""
        from pellucid.pgm.questions import cost

        return cost(self, *self._resolve(given, targets, findings))

    def query_cases(
        self,
        cases: "Source | Table",
        given: States | None = None,
        targets: Targets = None,
        *,
        keep: Iterable[str] = (),
        method: str = EXACT,
        samples: int = DEFAULT_SAMPLES,
        seed: int = 0,
        memory_mb: int | None = None,
        progress: Progress = silent,
        **findings: Unpack[Findings],
    ) -> "Iterator[CaseAnswers]":
        """`query` for each row of a table, a batch at a time. `given` holds for every row."""
        from pellucid.pgm.cases import answer_cases
        from pellucid.pgm.questions import Method

        how = Method(method, samples, seed, memory_mb)
        return answer_cases(
            self, cases, *self._resolve(given, targets, findings), keep, how, progress
        )

    def sample(
        self,
        count: int,
        given: States | None = None,
        *,
        seed: int | None = 0,
        memory_mb: int | None = None,
        **findings: Unpack[Findings],
    ) -> dict[str, NDArray[Any]]:
        """Independent draws from the exact posterior: an array of state names for each variable."""
        from pellucid.pgm.sampling import sample_states

        draws = sample_states(self, count, self._resolve(given, None, findings)[0], seed, memory_mb)
        return {
            variable.name: np.array(variable.states, object).take(states)
            for variable, states in zip(self.variables, draws.T, strict=True)
        }

    def _resolve(
        self, given: States | None, targets: Targets, findings: Findings
    ) -> "tuple[Evidence, list[int] | None]":
        from pellucid.pgm.evidence import resolve_evidence, resolve_targets

        return resolve_evidence(self, given, **findings), resolve_targets(self, targets)


def topological_order(parents: Mapping[str, Sequence[str]]) -> tuple[int, ...]:
    """Positions of the variables, parents first. Refuses unknown parents and cycles."""
    for child, names in parents.items():
        if len(set(names)) < len(names):
            raise NodeError(f"{child!r} lists a parent twice. List each once.", child)
        for name in names:
            if name not in parents:
                raise NodeError(
                    f"{child!r} has the parent {name!r}, which is not declared. "
                    + suggest(name, parents),
                    child,
                )
    position = {name: index for index, name in enumerate(parents)}
    try:
        return tuple(position[name] for name in graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise NodeError(
            f"The arrows form a cycle: {' -> '.join(cycle)}. Remove one of them.", cycle[0]
        ) from None


def require_causal(learned_structure: bool, assume_causal: bool) -> None:
    """Refuse an intervention on arrows that nobody has said are causes."""
    if learned_structure and not assume_causal:
        raise InvalidInputError(
            "This network's arrows were learned from data, and a learned arrow need not be a "
            "cause. If you know that they are, say so with --assume-causal (assume_causal=True)."
        )


def too_many_variables() -> LimitExceededError:
    return LimitExceededError(f"A network can have {MAX_VARIABLES:,} variables. Split this one.")


def describe_row(parents: Mapping[str, Sequence[str]], row: int) -> str:
    """Which of each parent's states a row of a table is for, like "Rain=no, Hose=low"."""
    places = map(int, np.unravel_index(row, [len(states) for states in parents.values()]))
    return ", ".join(
        f"{name}={parents[name][place]}" for name, place in zip(parents, places, strict=True)
    )


def _checked(
    declared: Sequence[Variable], parents: Sequence[Sequence[int]]
) -> tuple[tuple[Variable, ...], list[str]]:
    """The variables with read-only tables, shaped and normalised, and notes on those that moved.

    Most tables are so small that a numpy call takes longer than its sums, so all go together.
    """
    families = [[declared[parent] for parent in own] for own in parents]
    shapes = list(map(_shape, declared, families))
    heights = [math.prod(shape[:-1]) for shape in shapes]
    first_rows = list(itertools.accumulate(heights, initial=0))
    entries = np.concatenate([variable.table for variable in declared], axis=None)
    widths = np.repeat([shape[-1] for shape in shapes], heights)
    starts = np.cumsum(widths) - widths
    with np.errstate(invalid="ignore", over="ignore"):
        sums, nonnegative = (
            np.add.reduceat(entries, starts),
            np.minimum.reduceat(entries, starts) >= 0,
        )
    drift = np.abs(sums - 1)
    sound = (drift <= ROW_SUM_TOLERANCE + 1e-12) & nonnegative
    if not sound.all():
        place = int(sound.argmin())
        culprit = bisect.bisect(first_rows, place) - 1
        name, row = declared[culprit].name, place - first_rows[culprit]
        given = describe_row({parent.name: parent.states for parent in families[culprit]}, row)
        fault = f"sum to {sums[place]:.6g}" if nonnegative[place] else "are not all from 0 to 1"
        raise NodeError(
            f"The probabilities of {name!r}{given and f' given {given}'} {fault}. "
            "Correct them so that they sum to 1.",
            name,
            row,
        )
    entries /= np.repeat(np.where(drift > ROUNDING_DRIFT, sums, 1), widths)
    entries.flags.writeable = False
    moved = np.add.reduceat(drift > NOTED_DRIFT, first_rows[:-1]).tolist()
    worst = np.maximum.reduceat(drift, first_rows[:-1])
    variables, notes, start = [], [], 0
    for position, old in enumerate(declared):
        table = entries[start : start + old.table.size].reshape(shapes[position])
        variables.append(Variable(old.name, old.states, old.parents, table))
        start += table.size
        if moved[position]:
            notes.append(
                f"Renormalised {moved[position]:,} of the {heights[position]:,} rows of "
                f"{old.name!r} (off by at most {worst[position]:.2g})."
            )
    return tuple(variables), notes


def _shape(variable: Variable, parents: Sequence[Variable]) -> tuple[int, ...]:
    """An axis for each parent, then one for the variable. Its table must fit that."""
    name, states = variable.name, variable.states
    if not states or len(set(states)) < len(states):
        raise NodeError(f"{name!r} needs at least one state, each with its own name.", name)
    if len(parents) > MAX_PARENTS:
        raise LimitExceededError(
            f"{name!r} has {len(parents)} parents, and the limit is {MAX_PARENTS}. "
            "Group them under intermediate variables."
        )
    shape = (*[len(parent.states) for parent in parents], len(states))
    rows = math.prod(shape[:-1])
    if variable.table.shape not in (shape, (rows * len(states),), (rows, len(states))):
        raise NodeError(
            f"The table of {name!r} needs {rows:,} rows of {len(states)} numbers, "
            f"but has the shape {variable.table.shape}. Give a row for each parent combination.",
            name,
        )
    return shape
