"""Lists of class names, from the kinds of file that they are shipped in."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.text import decode_text
from pellucid.vision.paths import read_file

MAX_TEXT_BYTES = 16 * 1024**2
MAX_YAML_BYTES = 1024**2
MAX_YAML_DEPTH = 20
MAX_SKIPPED_INDICES = 65_536
NAME_COLUMNS = ("name", "label", "class name", "display name", "class", "category")
INDEX_COLUMNS = ("index", "class index", "class id", "id")
# What comes of reading a document as if it had a shape that it has not.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
_LIST_KEYS = ("labels", "names", "id2label", "label_names", "classes")
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;.]\s*|\s+)(\S.*)")


def read_labels(path: Path, gaps_ok: bool = False) -> list[str]:
    return parse_labels(str(path), read_file(path, MAX_TEXT_BYTES), gaps_ok)


def parse_labels(name: str, data: bytes, gaps_ok: bool = False) -> list[str]:
    """Names from lines of text, a CSV or TSV table, JSON or YAML, as the file's suffix says."""
    suffix = Path(name).suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        return label_list(parse_document(name, data), name, gaps_ok)
    text = _text(name, data, MAX_TEXT_BYTES)
    if suffix in (".csv", ".tsv"):
        return label_list(_from_table(table_rows(text, name), name), name, gaps_ok)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return label_list(_from_lines(lines, name), name, gaps_ok)


def label_list(value: Any, source: str, gaps_ok: bool = False) -> list[str]:
    """Names from a list, a mapping between indices and names, or a document that holds one.

    With `gaps_ok`, an index that is skipped gets an empty name.
    """
    if isinstance(value, Mapping) and (key := next(filter(value.get, _LIST_KEYS), None)):
        value = value[key] if isinstance(value[key], list | Mapping) else value
    if isinstance(value, Mapping):
        if all(map(_is_index, value)):
            value = _in_order([(int(key), name) for key, name in value.items()], source)
        elif all(map(_is_index, value.values())):
            value = _in_order([(int(key), name) for name, key in value.items()], source)
    if isinstance(value, list | tuple) and value:
        # Keras lists ImageNet's classes as [WordNet id, name].
        names = [name[-1] if isinstance(name, list) and name else name for name in value]
        if None in names and not gaps_ok:
            raise InvalidInputError(
                f"{source} has no label for class {names.index(None)}. Number the classes from 0."
            )
        if all(isinstance(name, str | int | None) for name in names):
            return [_clean("" if name is None else str(name)) for name in names]
    raise InvalidInputError(
        f"{source} holds no list of labels. Give a name for each class, in the order of the "
        "model's outputs."
    )


def read_text(path: Path) -> str:
    return decode_text(read_file(path, MAX_TEXT_BYTES), str(path))


def read_document(path: Path) -> Any:
    return parse_document(str(path), read_file(path, MAX_TEXT_BYTES))


def parse_document(name: str, data: bytes) -> Any:
    """JSON, or YAML with every scalar left as text, so that a label `no` stays a word."""
    import yaml

    is_json = name.lower().endswith(".json")
    text = _text(name, data, MAX_TEXT_BYTES if is_json else MAX_YAML_BYTES)
    try:
        if is_json:
            return json.loads(text)
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):  # Composing deep YAML overflows C's stack.
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise RecursionError(f"it is nested more than {MAX_YAML_DEPTH} deep")
        return yaml.load(text, yaml.CBaseLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InvalidInputError(
            f"{name} is not valid {'JSON' if is_json else 'YAML'}: "
            f"{' '.join(str(error).split())}. Correct it and try again."
        ) from None


def table_rows(text: str, source: str) -> list[list[str]]:
    """The rows that hold anything, split at the separator that most lines have."""
    lines = text.splitlines()
    separator = max("\t;,|", key=lambda mark: sum(mark in line for line in lines[:200]))
    try:
        rows = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        return [cells for row in rows if any(cells := [cell.strip() for cell in row])]
    except csv.Error as error:
        raise InvalidInputError(f"{source} is not a table: {error}. Save it as CSV.") from None


def find_column(header: list[str], names: tuple[str, ...]) -> int | None:
    """The column headed by the first of `names` that is there."""
    folded = [" ".join(re.split(r"[\s_-]+", cell.casefold())) for cell in header]
    return next((folded.index(name) for name in names if name in folded), None)


def _text(name: str, data: bytes, limit: int) -> str:
    if len(data) > limit:
        raise LimitExceededError(
            f"{name} is over the limit of {limit >> 20} MiB. Keep long lists of labels in a .txt."
        )
    return decode_text(data, name)


def _from_table(rows: list[list[str]], source: str) -> Sequence[str | None]:
    for start, header in enumerate(rows[:10]):
        name, index = find_column(header, NAME_COLUMNS), find_column(header, INDEX_COLUMNS)
        if name is None or any(map(_is_index, header)):
            continue
        body = [row for row in rows[start + 1 :] if row != header]
        if short := next((row for row in body if not any(row[name : name + 1])), None):
            raise InvalidInputError(f"The row {short} of {source} has no name. Fill or remove it.")
        if index is not None and all(_is_index("".join(row[index : index + 1])) for row in body):
            return _in_order([(int(row[index]), row[name]) for row in body], source)
        return [row[name] for row in body]
    cells = [list(filter(None, row)) for row in rows]
    if all(len(row) == 2 and _is_index(row[0]) for row in cells):
        return _in_order([(int(index), name) for index, name in cells], source)
    if len(cells) > 1 and any(len(row) > 1 for row in cells):
        raise InvalidInputError(
            f"It is not clear which column of {source} holds the labels. Head it 'name'."
        )
    return [cell for row in cells for cell in row]


def _from_lines(lines: list[str], source: str) -> Sequence[str | None]:
    numbered = [(int(found[1]), found[2]) for found in map(_NUMBERED.fullmatch, lines) if found]
    # Only a count from 0 is numbering: "10 km/h" and "20 km/h" are names.
    is_numbered = sorted(index for index, _ in numbered) == list(range(len(lines)))
    return _in_order(numbered, source) if is_numbered else lines


def _in_order(numbered: list[tuple[int, Any]], source: str) -> list[Any]:
    """The names by their indices, with None for an index that is skipped."""
    by_index = dict(numbered)
    last = max(by_index, default=-1)
    if len(by_index) < len(numbered) or last > len(numbered) + MAX_SKIPPED_INDICES:
        raise InvalidInputError(f"{source} repeats or skips class numbers. Count up from 0.")
    return [by_index.get(index) for index in range(last + 1)]


def _clean(name: str) -> str:
    return name.strip().encode(errors="replace").decode()  # JSON can spell what UTF-8 cannot.


def _is_index(value: object) -> bool:
    return isinstance(value, str | int) and re.fullmatch(r"\d{1,9}", str(value)) is not None
