"""Linear-Gaussian networks: each variable is a weighted sum of its parents, plus noise."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError, LimitExceededError
from pellucid.pgm.names import Names
from pellucid.pgm.network import NodeError, require_causal, topological_order
from pellucid.pgm.parameters import Floats, generator, require_room
from pellucid.pgm.posterior import EXACT

MAX_DIMENSIONS = 4_000  # Over all variables. The joint covariance has the square of this.

Values = Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class GaussianVariable:
    """Normal, with the mean `intercept + sum(weights[parent] @ parent)`."""

    name: str
    intercept: Floats
    weights: Mapping[str, Floats]
    covariance: Floats

    def __init__(
        self, name: str, intercept: ArrayLike, weights: Values, variance: ArrayLike
    ) -> None:
        """For a vector, `variance` is a covariance matrix, its diagonal, or one number."""
        mean, noise = np.atleast_1d(_floats(intercept, name)), _floats(variance, name)
        if mean.ndim != 1 or not 0 < len(mean) <= MAX_DIMENSIONS:
            raise NodeError(
                f"The intercept of {name!r} must be 1 to {MAX_DIMENSIONS:,} numbers.", name
            )
        if noise.shape not in ((), mean.shape, mean.shape * 2):
            raise NodeError(f"The variance of {name!r} must be {len(mean)} by {len(mean)}.", name)
        vars(self).update(
            name=name,
            intercept=mean,
            weights={parent: _floats(weight, name) for parent, weight in weights.items()},
            covariance=noise if noise.ndim == 2 else np.eye(len(mean)) * noise,
        )

    @property
    def size(self) -> int:
        return len(self.intercept)

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(self.weights)

    @property
    def columns(self) -> tuple[str, ...]:
        """What tables and evidence call each component: `x`, or `x[0]`, `x[1]` and so on."""
        if self.size == 1:
            return (self.name,)
        return tuple(f"{self.name}[{index}]" for index in range(self.size))


class Normal(NamedTuple):
    """Numbers for a scalar variable; a vector and a covariance matrix for a vector one."""

    mean: Any
    variance: Any

    @property
    def sd(self) -> Any:
        return np.sqrt(np.diag(self.variance)) if np.ndim(self.variance) else self.variance**0.5

    @classmethod
    def of(cls, mean: Floats, covariance: Floats) -> "Normal":
        return cls(mean.item(), covariance.item()) if len(mean) == 1 else cls(mean, covariance)


@dataclass(frozen=True, eq=False)
class GaussianPosterior(Mapping[str, Normal]):
    """Each target's marginal by name, and the joint `mean` and `covariance` over `columns`."""

    columns: tuple[str, ...]
    mean: Floats
    log_evidence: float  # A density, so it can be positive.
    spans: Mapping[str, slice]
    root: Floats  # Times its own transpose, the covariance.
    method: str = EXACT

    @cached_property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    def __getitem__(self, name: str) -> Normal:
        span = self.spans[name]
        return Normal.of(self.mean[span], self.root[span] @ self.root[span].T)

    def __iter__(self) -> Iterator[str]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def __repr__(self) -> str:
        return f"GaussianPosterior({dict(self)}, log_evidence={self.log_evidence})"


class GaussianNetwork:
    """An immutable, checked network. A variance of 0 makes a variable a function of its parents."""

    def __init__(
        self, variables: Iterable[GaussianVariable], name: str = "", learned_structure: bool = False
    ) -> None:
        declared = tuple(variables)
        require_dimensions(sum(variable.size for variable in declared))
        self.name, self.learned_structure, self.notes = name, learned_structure, ()
        self.names = tuple(variable.name for variable in declared)
        self.variable_names = Names(self.names)
        self.order = topological_order({v.name: v.parents for v in declared})
        self.columns = tuple(column for variable in declared for column in variable.columns)
        self.spans = _spans(declared)
        vectors = [variable.name for variable in declared if variable.size > 1]
        self._evidence_names = Names([*self.columns, *vectors])
        sizes = {variable.name: variable.size for variable in declared}
        self.variables = tuple(_shaped(variable, sizes) for variable in declared)
        self._noise_roots = [_square_root(variable) for variable in declared]

    def __len__(self) -> int:
        return len(self.variables)

    def __getitem__(self, name: str) -> GaussianVariable:
        return self.variables[self.variable_names.index(name)]

    def __repr__(self) -> str:
        arrows = sum(len(variable.weights) for variable in self.variables)
        return f"<GaussianNetwork {self.name!r}: {len(self)} variables, {arrows} arrows>"

    @property
    def mean(self) -> Floats:
        """The joint mean, in the order of `columns`."""
        return self._prior[0].copy()

    @property
    def covariance(self) -> Floats:
        return self._prior[1] @ self._prior[1].T

    def query(
        self,
        given: Values | None = None,
        targets: Sequence[str] | None = None,
        do: Values | None = None,
        assume_causal: bool = False,
    ) -> GaussianPosterior:
        """Condition on values, after any interventions. Values are numbers, or text like "1,2"."""
        if do:
            require_causal(self.learned_structure, assume_causal)
        mean, root = self._joint(self._values(do)) if do else self._prior
        mean, root, log_evidence = _condition(mean, root, self._values(given or {}))
        names = [targets] if isinstance(targets, str) else targets or self.names
        wanted = list({self[name].name: self[name] for name in names}.values())
        positions = np.arange(len(mean))
        rows = np.concatenate([positions[self.spans[variable.name]] for variable in wanted])
        columns = tuple(column for variable in wanted for column in variable.columns)
        return GaussianPosterior(columns, mean[rows], log_evidence, _spans(wanted), root[rows])

    def sample(
        self,
        count: int,
        seed: int | None = None,
        given: Values | None = None,
        do: Values | None = None,
        assume_causal: bool = False,
    ) -> Floats:
        """Exact, independent draws: a row each, in the order of `columns`."""
        require_room(count, len(self.columns))
        posterior = self.query(given, do=do, assume_causal=assume_causal)
        noise = generator(seed).standard_normal((count, len(self.columns)))
        return posterior.mean + noise @ posterior.root.T

    def sample_columns(
        self, count: int, seed: int | None = None, **evidence: Any
    ) -> dict[str, Floats]:
        """What `sample` draws, by column."""
        return dict(zip(self.columns, self.sample(count, seed, **evidence).T, strict=True))

    def to_data(self) -> dict[str, Any]:
        from pellucid.pgm.formats.gaussian import to_data

        return to_data(self)

    @staticmethod
    def from_data(data: object) -> "GaussianNetwork":
        from pellucid.pgm.formats.gaussian import from_data

        return from_data(data)

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        return self._joint({})

    @np.errstate(over="ignore", invalid="ignore")
    def _joint(self, forced: Mapping[int, float]) -> tuple[Floats, Floats]:
        """The variables as `mean + root @ noise`, for independent standard normal noise."""
        mean, root = np.zeros(len(self.columns)), np.zeros((len(self.columns),) * 2)
        for position in self.order:
            variable = self.variables[position]
            span = self.spans[variable.name]
            mean[span], root[span, span] = variable.intercept, self._noise_roots[position]
            for parent, weight in variable.weights.items():
                mean[span] += weight @ mean[self.spans[parent]]
                root[span] += weight @ root[self.spans[parent]]
            for column in forced.keys() & range(span.start, span.stop) if forced else ():
                mean[column], root[column] = forced[column], 0
        if not (np.isfinite(mean).all() and np.isfinite(np.square(root).sum())):
            raise InvalidInputError("The means or variances overflow. Rescale the variables.")
        return mean, root

    def _values(self, values: Values) -> dict[int, float]:
        """Values by column, from values by variable or by component."""
        by_column: dict[int, float] = {}
        known = list(self._evidence_names.exact) if values else []
        for name, value in values.items():
            position = self._evidence_names.index(name)
            span = self.spans.get(known[position], slice(position, position + 1))
            words = value.strip("[]() ").split(",") if isinstance(value, str) else value
            numbers = _floats(words, name).ravel()
            if len(numbers) != span.stop - span.start:
                raise InvalidInputError(
                    f"{name!r} takes {span.stop - span.start} number(s), and got {len(numbers)}. "
                    "Part them with commas, and write decimals with a point."
                )
            for column, number in enumerate(numbers.tolist(), span.start):
                if by_column.setdefault(column, number) != number:
                    raise InvalidInputError(f"{name!r} is given two values. Keep one.")
        return by_column


def require_dimensions(count: int) -> None:
    if not count:
        raise InvalidInputError("The network has no variables. Declare at least one.")
    if count > MAX_DIMENSIONS:
        raise LimitExceededError(
            f"A Gaussian network can have {MAX_DIMENSIONS:,} dimensions in all. Split this one."
        )


@np.errstate(over="ignore", invalid="ignore")
def _condition(
    mean: Floats, root: Floats, evidence: Mapping[int, float]
) -> tuple[Floats, Floats, float]:
    """Evidence pins some directions of the noise, and the rest stay free.

    Working on the square root keeps variances from going negative, and allows evidence that
    the other evidence already determines.
    """
    if not evidence:
        return mean, root, 0.0
    rows, values = list(evidence), np.array(list(evidence.values()))
    scale = np.linalg.norm(root[rows], axis=1)
    scale[scale == 0] = 1
    left, strength, right = np.linalg.svd(root[rows] / scale[:, None], full_matrices=False)
    live = strength > 1e-12
    surprise = left.T @ ((values - mean[rows]) / scale)
    if np.abs(surprise[~live]).max(initial=0) > 1e-9 * (1 + np.abs(values / scale).max()):
        raise ImpossibleEvidenceError(
            "The evidence is impossible: it contradicts an intervention, or a variable that has "
            "no noise. Remove one of the findings."
        )
    noise, pinned = surprise[live] / strength[live], right[live]
    # The volume that the live directions span, in the evidence's own units.
    log_volume = np.log(strength[live]).sum() + (
        np.log(scale).sum()
        if live.all()
        else np.log(np.linalg.svd(scale[:, None] * left[:, live], compute_uv=False)).sum()
    )
    log_density = -0.5 * (noise @ noise + len(noise) * np.log(2 * np.pi)) - log_volume
    loading = root @ pinned.T
    mean, root = mean + loading @ noise, root - loading @ pinned
    mean[rows], root[rows] = values, 0
    if not (np.isfinite(log_density) and np.isfinite(mean).all()):
        raise InvalidInputError(
            "The evidence is too far from its mean to compute. Check its units."
        )
    return mean, root, float(log_density)


def _spans(variables: Sequence[GaussianVariable]) -> dict[str, slice]:
    ends = itertools.accumulate(variable.size for variable in variables)
    return {v.name: slice(end - v.size, end) for v, end in zip(variables, ends, strict=True)}


def _floats(values: object, name: str) -> Floats:
    try:
        numbers = np.array(values, np.float64)
    except (ValueError, TypeError, OverflowError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise NodeError(f"{name!r} needs finite numbers, not {str(values)[:80]}.", name)
    return numbers


def _shaped(variable: GaussianVariable, sizes: Mapping[str, int]) -> GaussianVariable:
    weights = {}
    for parent, weight in variable.weights.items():
        shape = (variable.size, sizes[parent])
        if weight.shape != shape and not (1 in shape and weight.size == max(shape)):
            raise NodeError(
                f"The weight of {parent!r} on {variable.name!r} must be {shape[0]} by {shape[1]}: "
                "a row for each component of the child.",
                variable.name,
            )
        weights[parent] = weight.reshape(shape)
    return GaussianVariable(variable.name, variable.intercept, weights, variable.covariance)


@np.errstate(over="ignore", invalid="ignore")
def _square_root(variable: GaussianVariable) -> Floats:
    scale = np.sqrt(np.abs(variable.covariance.diagonal()))
    scale[scale == 0] = 1
    correlation = (variable.covariance / scale / scale[:, None]).clip(-2, 2)
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -1e-9 or np.abs(correlation - correlation.T).max() > 1e-9:
        raise NodeError(
            f"The variance of {variable.name!r} cannot be negative, and a covariance matrix must "
            "be symmetric and positive semi-definite. Correct it.",
            variable.name,
        )
    return scale[:, None] * vectors * np.sqrt(np.where(values > 1e-15, values, 0))
