"""Naive Bayes classifiers and mixtures: one hidden choice, then a row drawn given that choice."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError, suggest
from pellucid.pgm.case_answers import CaseAnswers
from pellucid.pgm.emissions.family import Family
from pellucid.pgm.emissions.product import Emissions, read_family
from pellucid.pgm.features import Data, Frame, encode
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.formats.source import Source
from pellucid.pgm.graph.dag import Diagram, Plate
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import Floats, distributions, generator, log, require_room
from pellucid.pgm.posterior import Posterior
from pellucid.pgm.tables import Table, TableReader, open_table
from pellucid.progress import Progress, silent

_BATCH_CELLS = 250_000
IMPOSSIBLE_ROW = "These values are impossible in every class. Check them against the model."


@dataclass(frozen=True)
class Membership:
    """`probabilities[row, k]` is P(class k | row), and `log_likelihood[row]` is log P(row)."""

    classes: tuple[str, ...]
    probabilities: Floats
    log_likelihood: Floats

    @property
    def labels(self) -> NDArray[np.object_]:
        return np.array(self.classes, object)[self.probabilities.argmax(axis=1)]


@dataclass(frozen=True)
class Shares:
    """The natural log odds of `label` against `rival` are `prior` plus the sum of `features`."""

    label: str
    rival: str
    prior: float
    features: dict[str, float]

    @property
    def log_odds(self) -> float:
        return self.prior + sum(self.features.values())


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    classes: list[str]
    prior: list[float]
    emissions: list[dict[str, Any]]
    target: str = ""


class Mixture:
    """`target` names the hidden choice, `classes` its values, and `prior` their probabilities."""

    _default_target: ClassVar[str] = "cluster"

    def __init__(
        self,
        classes: Iterable[str],
        prior: ArrayLike,
        emissions: Iterable[Family],
        target: str = "",
    ) -> None:
        self.classes = tuple(classes)
        self.emissions = Emissions(emissions, len(self.classes))
        self.target = target or self.emissions.unused_name(self._default_target)
        self.class_names = Names(self.classes, f"value of {self.target!r}")
        self.notes = list(self.emissions.notes)
        self.prior = distributions(prior, (len(self.classes),), "prior probabilities", self.notes)
        self.features = self.emissions.features
        if not self.features:
            raise InvalidInputError("The model has no emissions. Describe at least one column.")
        Names([self.target, *self.emissions.names.exact], "column")

    @property
    def free_parameters(self) -> int:
        return len(self.classes) - 1 + self.emissions.free_parameters

    def predict(self, data: Data, faults: dict[int, str] | None = None) -> Membership:
        """Each row's class. Given `faults`, a bad row is noted there and does not stop the rest."""
        frame = Frame(data, list(self.emissions.names.exact))
        return self.weigh(encode(frame, self.features, faults), faults)

    def weigh(self, values: Floats, faults: dict[int, str] | None = None) -> Membership:
        """`predict` for rows that are already encoded."""
        joint = self.emissions.scores(values)
        joint += log(self.prior)
        peaks = joint.max(axis=1)
        for row in np.flatnonzero(peaks == -np.inf).tolist():
            if faults is None:
                where = f"Row {row + 1}: " if len(values) > 1 else ""
                raise ImpossibleEvidenceError(where + IMPOSSIBLE_ROW)
            faults.setdefault(row, IMPOSSIBLE_ROW)
            joint[row] = peaks[row] = 0.0
        joint -= peaks[:, None]
        np.exp(joint, out=joint)
        totals = joint @ np.ones(len(self.classes))
        joint /= totals[:, None]
        return Membership(self.classes, joint, peaks + np.log(totals))

    def query(self, given: Mapping[str, Any] | None = None) -> Posterior:
        """The class of one row. Columns that `given` leaves out are missing."""
        found = self.weigh(self._row(given or {}))
        beliefs = dict(zip(self.classes, found.probabilities[0].tolist(), strict=True))
        return Posterior({self.target: beliefs}, float(found.log_likelihood[0]), notes=self.notes)

    def query_cases(
        self,
        cases: Source | Table | TableReader,
        given: Mapping[str, Any] | None = None,
        *,
        keep: Iterable[str] = (),
        progress: Progress = silent,
    ) -> Iterator[CaseAnswers]:
        """`query` for each row of a table, a batch at a time. `given` holds for every row.

        A column of the target is passed through, as are those in `keep`.
        """
        if isinstance(cases, Table):
            yield from self._answer_batches(cases.names, [cases], given or {}, keep)
            return
        with cases if isinstance(cases, TableReader) else open_table(cases) as reader:
            for answers in self._answer_batches(reader.names, reader, given or {}, keep):
                progress(reader.fraction)
                yield answers

    def _answer_batches(
        self,
        header: Sequence[str],
        batches: Iterable[Table],
        given: Mapping[str, Any],
        keep: Iterable[str],
    ) -> Iterator[CaseAnswers]:
        shared = self._row(given)
        kept, sources = self._match(header, [keep] if isinstance(keep, str) else keep, shared[0])
        present = [self.features[source] for source in sources]
        step = max(1, _BATCH_CELLS // len(self.classes))
        for batch in batches:
            faults, values = dict(batch.errors), np.repeat(shared, len(batch), axis=0)
            if present and len(batch):
                values[:, sources] = encode(Frame(batch), present, faults)
            for first in range(0, len(batch), step):
                rows = range(first, min(first + step, len(batch)))
                failed = {row - first: faults[row] for row in rows if row in faults}
                part = batch.select(kept).take(slice(first, rows.stop))
                yield self._answers(part, values[first : rows.stop], failed)

    def _match(
        self, header: Sequence[str], keep: Iterable[str], shared: Floats
    ) -> tuple[list[str], list[int]]:
        """The columns to pass through, and the features that the table holds."""
        columns = Names(header, "column")
        wanted = {columns.find(self.target), *map(columns.index, keep)}
        kept, sources = [name for place, name in enumerate(header) if place in wanted], []
        for name in header:
            position = self.emissions.names.find(name)
            if position is None and name not in kept:
                raise InvalidInputError(
                    f"The model has no column {name!r}. To pass it through to the answers, name "
                    f"it with --keep. {suggest(name, self.emissions.names.exact)}"
                )
            if position is not None:
                if position in sources or not np.isnan(shared[position]):
                    raise InvalidInputError(f"The column {name!r} is given twice. Remove one.")
                sources.append(position)
        return kept, sources

    def _answers(self, kept: Table, values: Floats, faults: dict[int, str]) -> CaseAnswers:
        found = self.weigh(values, faults)
        found.probabilities[list(faults)] = found.log_likelihood[list(faults)] = np.nan
        errors = {
            row: (ImpossibleEvidenceError if fault == IMPOSSIBLE_ROW else InvalidInputError)(fault)
            for row, fault in sorted(faults.items())
        }
        states = {self.target: self.classes}
        return CaseAnswers(
            kept.lines, kept.columns, states, found.probabilities, found.log_likelihood, errors
        )

    def shares(self, given: Mapping[str, Any], label: str = "", rival: str = "") -> Shares:
        """Each given feature's share of the log odds; by default, of the two likeliest classes."""
        row = self._row(given)
        self.weigh(row)
        parts = {}
        for family, values in self.emissions.split(row):
            known = itertools.compress(family.features, ~np.isnan(values[0]))
            if names := [feature.name for feature in known]:
                scores = np.zeros((1, len(self.classes)))
                family.add_scores(values, scores)
                parts[" + ".join(names)] = scores[0]
        priors = log(self.prior)
        order = np.argsort(-sum(parts.values(), priors), kind="stable").tolist()
        first = self.class_names.index(label) if label else order[0]
        others = [k for k in order if k != first] or [first]
        second = self.class_names.index(rival) if rival else others[0]

        def gap(scores: Floats) -> float:
            """Equal scores differ by nothing, even where both are minus infinity."""
            return 0.0 if scores[first] == scores[second] else float(scores[first] - scores[second])

        gaps = sorted(((name, gap(part)) for name, part in parts.items()), key=lambda p: -abs(p[1]))
        return Shares(self.classes[first], self.classes[second], gap(priors), dict(gaps))

    def _row(self, given: Mapping[str, Any]) -> Floats:
        known = self.emissions.names.by_position(given)
        cells = [known.get(position) for position in range(len(self.features))]
        return encode(Frame([cells], list(self.emissions.names.exact)), self.features)

    def sample_columns(self, count: int, seed: int | None = None) -> dict[str, NDArray[Any]]:
        """Rows drawn from the model, with the class that each came from."""
        require_room(count, len(self.features) + 1)
        random = generator(seed)
        chosen = random.choice(len(self.classes), count, p=self.prior)
        return self.emissions.draw(chosen, random) | {
            self.target: np.array(self.classes, object)[chosen]
        }

    def diagram(self) -> Diagram:
        groups = self.emissions.groups
        parents = {self.target: [], **{group: [self.target] for group in groups}}
        return Diagram(parents, observed=set(groups), plates=[Plate("each row", list(parents))])

    def to_data(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "classes": list(self.classes),
            "prior": self.prior.tolist(),
            "emissions": self.emissions.to_data(),
        }

    @classmethod
    def from_data(cls, data: object) -> Self:
        stored = structured(data, _Stored)
        return cls(stored.classes, stored.prior, map(read_family, stored.emissions), stored.target)


class NaiveBayes(Mixture):
    """A mixture whose classes were labelled in the training rows."""

    _default_target = "class"
