"""Python values as requests carry them, and marginals as Python values."""

import io
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pellucid.client.sources import Source
from pellucid.errors import InvalidInputError, suggest
from pellucid.v1.common_pb2 import File
from pellucid.v1.query_pb2 import Marginal

Value = float | str | Iterable[float]


def as_names(names: object) -> list[str]:
    """One name or several, as a list."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [str(names)]


def as_texts(values: Mapping[str, Value] | None) -> dict[str, str]:
    """States and numbers, with commas between a vector's components."""
    return {name: ",".join(as_names(value)) for name, value in (values or {}).items()}


def as_cells(row: Mapping[str, Any] | None) -> dict[str, str]:
    """Values as a table would hold them."""
    return {str(name): "" if value is None else str(value) for name, value in (row or {}).items()}


def table_source(table: Any) -> Source:
    """A file as it is; a dict of columns or a data frame as a Parquet file."""
    if not hasattr(table, "items"):
        return table
    from pellucid.pgm.tables import Table, TableWriter

    columns, data = Table.from_columns(table), io.BytesIO()
    with TableWriter(data, columns.names, "table.parquet") as writer:
        writer.write(columns.columns)
    return File(name="table.parquet", data=data.getvalue())


def require_options(options: Iterable[str], known: Collection[str]) -> None:
    for option in options:
        if option not in known:
            raise InvalidInputError(f"There is no option {option!r}. {suggest(option, known)}")


def by_variable(marginals: Iterable[Marginal]) -> dict[str, dict[str, float]]:
    return {m.variable: dict(zip(m.states, m.probabilities, strict=True)) for m in marginals}
