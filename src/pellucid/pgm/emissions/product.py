"""A whole row's distribution in every state: families that are independent given the state."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, LimitExceededError, suggest
from pellucid.pgm.emissions.bounded import Exponential, Gamma, Uniform
from pellucid.pgm.emissions.discrete import Categorical, Poisson
from pellucid.pgm.emissions.family import Family, Sample
from pellucid.pgm.emissions.multivariate import MultivariateNormal
from pellucid.pgm.emissions.normal import HalfNormal, LogNormal, Normal, StudentT
from pellucid.pgm.features import Feature, decode, require_values
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import MAX_STATES, Floats, Integers, require_between, require_room

MAX_JOINT_COLUMNS = 1_000

_ALL: tuple[type[Family], ...] = (
    *(Categorical, Poisson, Normal, MultivariateNormal, LogNormal, HalfNormal, StudentT),
    *(Exponential, Gamma, Uniform),
)
FAMILIES = {family.name: family for family in _ALL}


class Emissions:
    """Rows are arrays with one column a feature: a category's position, a number, or NaN."""

    def __init__(self, families: Iterable[Family], states: int) -> None:
        require_between(states, 1, MAX_STATES, "a number of states")
        self.families = tuple(families)
        self.states = states
        self.features = tuple(feature for family in self.families for feature in family.features)
        self.names = Names((feature.name for feature in self.features), "column")
        self.notes = tuple(note for family in self.families for note in family.notes)
        for family in self.families:
            if len(family) != states:
                raise InvalidInputError(
                    f"{family.features[0].name!r} has parameters for {len(family)} states, but "
                    f"the model has {states}. Give one set a state."
                )

    @property
    def free_parameters(self) -> int:
        return sum(family.free_parameters for family in self.families)

    @property
    def groups(self) -> list[str]:
        """A name for each family, to draw it by."""
        return [", ".join(f.name for f in family.features) for family in self.families]

    def unused_name(self, name: str) -> str:
        """`name`, changed if a column has it."""
        return self.unused_name(f"hidden_{name}") if name in self.names.exact else name

    def split(self, values: Floats) -> Iterator[tuple[Family, Floats]]:
        """Each family with its own columns."""
        first = 0
        for family in self.families:
            yield family, values[:, first : first + len(family.features)]
            first += len(family.features)

    def scores(self, values: Floats) -> Floats:
        """log P(row | state), with missing values summed out."""
        require_room(len(values), self.states)
        scores = np.zeros((len(values), self.states))
        for family, columns in self.split(values):
            family.add_scores(columns, scores)
        return scores

    def log_prior(self, pseudocount: float) -> float:
        return sum(family.log_prior(pseudocount) for family in self.families)

    def draw(self, states: Integers, random: np.random.Generator) -> dict[str, NDArray[Any]]:
        drawn = [family.draw(states, random) for family in self.families]
        return decode(self.features, np.column_stack(drawn)) if drawn else {}

    def reordered(self, order: Sequence[int]) -> "Emissions":
        moved = (
            family.to_data() | {key: values[order] for key, values in family.parameters.items()}
            for family in self.families
        )
        return Emissions(map(read_family, moved), len(order))

    def to_data(self) -> list[dict[str, Any]]:
        return [family.to_data() for family in self.families]


def read_family(data: Mapping[str, Any]) -> Family:
    """The family that `Family.to_data` describes."""
    name = structured(data.get("family", ""), str)
    if name not in FAMILIES:
        raise InvalidInputError(f"There is no family named {name!r}. {suggest(name, FAMILIES)}")
    texts: dict[str, type[Any]] = {"column": str, "columns": list[str], "categories": list[str]}
    fields = {
        key: structured(value, texts[key]) if key in texts else value
        for key, value in data.items()
        if key != "family"
    }
    try:
        inspect.signature(FAMILIES[name]).bind(**fields)
    except TypeError as error:
        raise InvalidInputError(f"A {name} column is not described fully: {error}.") from None
    return FAMILIES[name](**fields)


class EmissionFitter:
    """Training rows, ready for any number of M steps. Each group of columns is one family."""

    def __init__(
        self, features: Sequence[Feature], values: Floats, groups: Sequence[Sequence[int]]
    ) -> None:
        require_values(features, values)
        self.samples = [Sample([features[i] for i in group], values[:, group]) for group in groups]
        order = [i for group in groups for i in group]
        self.features = [features[i] for i in order]
        self.values = values if order == sorted(order) else values[:, order]

    @classmethod
    def of(cls, features: Sequence[Feature], values: Floats, joint: bool) -> Self:
        """`joint` lets the normal columns covary."""
        together = [i for i, feature in enumerate(features) if joint and feature.kind == "normal"]
        if len(together) > MAX_JOINT_COLUMNS:
            raise LimitExceededError(
                f"At most {MAX_JOINT_COLUMNS} normal columns can covary. Fit a diagonal model."
            )
        groups = [[i] for i in range(len(features)) if i not in together]
        return cls(features, values, sorted(filter(None, [*groups, together])))

    @classmethod
    def like(cls, emissions: Emissions, values: Floats) -> Self:
        position = emissions.names.exact
        groups = [[position[f.name] for f in family.features] for family in emissions.families]
        return cls(emissions.features, values, groups)

    def fit(self, weights: Floats, previous: Emissions | None, pseudocount: float) -> Emissions:
        families = []
        for position, sample in enumerate(self.samples):
            before = previous.families[position] if previous else None
            alone = len(sample.features) == 1 and not isinstance(before, MultivariateNormal)
            family = FAMILIES[sample.features[0].kind] if alone else MultivariateNormal
            families.append(family.fit(sample, weights[sample.rows], before, pseudocount))
        return Emissions(families, weights.shape[1])
