"""The job that fits a probabilistic model to a table."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from pellucid import pgm
from pellucid.api import Queue, is_catalog_name
from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.handlers.context import Handler
from pellucid.pgm.em import Fitted, Search
from pellucid.pgm.features import CATEGORICAL, IGNORE, Feature
from pellucid.pgm.formats import export_model, kind_of, read_model
from pellucid.pgm.graph.dag import count_parameters
from pellucid.pgm.names import fold
from pellucid.pgm.summaries import summarise
from pellucid.pgm.tables import Table, read_table
from pellucid.progress import Progress
from pellucid.suffixes import suffix_of, writers
from pellucid.v1 import catalog_pb2
from pellucid.v1 import learning_pb2 as pb
from pellucid.v1.common_pb2 import File

Options = dict[str, Any]

_SEARCH = tuple(field.name for field in dataclasses.fields(Search))
_SERIES = ("by", "time")
_ARROWS = ("structure", "template", "required", "forbidden", "max_parents", "missing")


def _search_of(options: Options) -> Search:
    return Search(**{key: options[key] for key in _SEARCH if key in options})


def _fit_counts(
    fit: Callable[..., Fitted[Any]], table: Table, options: Options, progress: Progress
) -> Fitted[Any]:
    """One pass over the table, with no progress to report."""
    return fit(table, **options)


def _fit_search(
    fit: Callable[..., Fitted[Any]], table: Table, options: Options, progress: Progress
) -> Fitted[Any]:
    own = {key: value for key, value in options.items() if key not in _SEARCH}
    states = own.pop("states", None)
    return fit(table, states, search=_search_of(options), progress=progress, **own)


def _fit_arrows(kind: str, table: Table, options: Options, progress: Progress) -> Fitted[Any]:
    """Both kinds of network take every column in one way, so only `ignore` changes anything."""
    natural, kinds = CATEGORICAL if kind == "network" else "normal", options.pop("kinds", {})
    rest = kinds.pop("*", "")
    stated = dict.fromkeys(table.names, rest) | {table[n].name: fold(k) for n, k in kinds.items()}
    if others := set(stated.values()) - {"", natural, IGNORE}:
        raise InvalidInputError(
            f"In a model of the kind {kind!r} a column is {natural!r} or 'ignore', "
            f"not {min(others)!r}."
        )
    columns = [Feature(n, k or natural, reason="as asked" if k else "") for n, k in stated.items()]
    if not (names := [column.name for column in columns if column.kind != IGNORE]):
        raise InvalidInputError("Every column is ignored. Keep at least one.")
    for key in {"required", "forbidden"} & options.keys():
        options[key] = [(arrow.parent, arrow.child) for arrow in options[key]]
    if "template" in options:
        options["structure"] = options.pop("template")
    elif options.get("structure") == "given":
        options["structure"] = {}
        for parent, child in options.pop("required", ()):
            options["structure"].setdefault(child, []).append(parent)
    if "pseudocount" in options:
        options["prior"] = options.pop("pseudocount")
    if kind == "network":
        options["categorical"] = [name for name in names if stated[name]]
    fit: Any = pgm.fit_network if kind == "network" else pgm.fit_gaussian
    return dataclasses.replace(
        fit(table.select(names), progress=progress, **options), columns=columns
    )


@dataclasses.dataclass(frozen=True)
class _Kind:
    fit: Callable[[Table, Options, Progress], Fitted[Any]]
    takes: tuple[str, ...]  # Besides `columns` and `kinds`.
    needs: tuple[str, ...] = ()  # One of these.


_KINDS = {
    "network": _Kind(
        partial(_fit_arrows, "network"), (*_ARROWS, *_SEARCH, "pseudocount", "score", "latent")
    ),
    "gaussian": _Kind(
        partial(_fit_arrows, "gaussian"), (*_ARROWS, "max_iterations", "tolerance", "seed")
    ),
    "classifier": _Kind(
        partial(_fit_counts, pgm.fit_classifier), ("target", "pseudocount"), needs=("target",)
    ),
    "mixture": _Kind(
        partial(_fit_search, pgm.fit_mixture),
        (*_SEARCH, "states", "diagonal", "pseudocount"),
        needs=("states",),
    ),
    "chain": _Kind(partial(_fit_counts, pgm.fit_chain), (*_SERIES, "order", "pseudocount")),
    "hmm": _Kind(
        partial(_fit_search, pgm.fit_hmm),
        (*_SERIES, *_SEARCH, "states", "target", "diagonal", "pseudocount"),
        needs=("states", "target"),
    ),
    "state-space": _Kind(
        partial(_fit_search, pgm.fit_state_space), (*_SERIES, *_SEARCH, "states", "trend", "period")
    ),
}


class LearningHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["LearningService"]

    def admit_fit(self, request: pb.FitRequest) -> Queue:
        _checked_options(request)
        if request.name:
            if "@" in request.name or not is_catalog_name(request.name):
                raise InvalidInputError(
                    f"{request.name!r} cannot be a catalog name. Use letters, digits, - and _. "
                    "To save a file instead, use -o."
                )
            self.context.check_may_change_models()
        return "fit"

    def fit(self, request: pb.FitRequest, progress: Progress) -> pb.FitResponse:
        options = _checked_options(request)
        progress(0.0, "reading the table")
        with self.context.path_of(request.table) as path:
            table = read_table(path, request.table.name or "table.csv")
        if template := options.get("template"):
            options["template"] = read_model(self.context.read(template), template.name)
            if (found := kind_of(options["template"])) != request.kind:
                raise InvalidInputError(f"{template.name} is of the kind {found!r}. Fit that kind.")
        _choose_columns(table, options)
        progress(0.0, "fitting")
        fitted = _KINDS[request.kind].fit(table, options, progress)
        progress(1.0, "saving")
        file_name = request.file_name or "model.json"
        data, renamed = export_model(fitted.model, file_name)
        response = pb.FitResponse(
            kind=request.kind,
            file=File(name=file_name, data=data),
            columns=[
                pb.FitColumn(name=c.name, kind=c.kind, reason=c.reason) for c in fitted.columns
            ],
            rows=fitted.rows,
            log_likelihood=fitted.log_likelihood,
            bic=fitted.score,
            free_parameters=count_parameters(fitted.model).free,
            objective=fitted.objective,
            notes=[*fitted.notes, *renamed],
            summary=[pb.SummaryRow(cells=row) for row in summarise(fitted.model)],
        )
        if request.name:
            files = {"model.json": export_model(fitted.model, "model.json")[0]}
            stored = self.context.add_model(request.name, catalog_pb2.FAMILY_PROBABILISTIC, files)
            response.model = f"{stored.name}@{stored.version}"
        return response


def _checked_options(request: pb.FitRequest) -> Options:
    """The options that are set. Everything that can be refused without the table is."""
    if (kind := _KINDS.get(request.kind)) is None:
        raise InvalidInputError(
            f"There is no kind {request.kind!r}. {suggest(request.kind, _KINDS)}"
        )
    options = {field.name: value for field, value in request.options.ListFields()}
    if strays := sorted(options.keys() - {"columns", "kinds", *kind.takes}):
        raise InvalidInputError(
            f"The kind {request.kind!r} has no option {strays[0]!r}. It takes: columns, kinds, "
            f"{', '.join(kind.takes)}."
        )
    if kind.needs and not options.keys() & kind.needs:
        flags = " or ".join(f"--{name}" for name in kind.needs)
        raise InvalidInputError(f"The kind {request.kind!r} needs {flags}.")
    if {"template", "structure"} <= options.keys():
        raise InvalidInputError("A template has its own structure. Give only one of the two.")
    suffixes = writers(discrete=request.kind == "network")
    if request.file_name and suffix_of(request.file_name) not in suffixes:
        raise UnsupportedError(
            f"This model cannot be saved as {request.file_name}. End the name in one of: "
            f"{', '.join(suffixes)}."
        )
    _search_of(options)
    return options | {key: dict(options[key]) for key in options.keys() & {"kinds", "latent"}}


def _choose_columns(table: Table, options: Options) -> None:
    """Turn `columns` into kinds: the rest are ignored, though one may still be the time."""
    if chosen := [table[name].name for name in options.pop("columns", ())]:
        stated = options.get("kinds", {})
        rest = stated.pop("*", "")
        named = {table[name].name: kind for name, kind in stated.items()}
        options["kinds"] = dict.fromkeys(chosen, rest) | named | {"*": IGNORE}
