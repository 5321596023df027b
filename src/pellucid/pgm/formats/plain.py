"""YAML and JSON as plain data, within limits."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import yaml

from pellucid.errors import InvalidInputError, LimitExceededError, suggest
from pellucid.pgm.formats.draft import LineError
from pellucid.pgm.formats.source import MAX_NESTING

MAX_ALIASED_VALUES = 1_000_000  # Values that a file's YAML aliases may repeat, in all.

T = TypeVar("T")


def structured(data: object, shape: type[T]) -> T:
    """Check plain data against a type, turning text into numbers where the type asks for them."""
    try:
        return msgspec.convert(data, shape, strict=False)
    except msgspec.ValidationError as error:
        remedy, fields = "Correct that field.", getattr(shape, "__struct_fields__", ())
        if stray := re.fullmatch(r"Object contains unknown field `([^`]*)`", str(error)):
            remedy = suggest(stray[1], fields)
        raise InvalidInputError(f"{error}. {remedy}") from None


def load_json(text: str) -> Any:
    try:
        data = json.loads(text, object_pairs_hook=_mapping, parse_constant=_refuse_constant)
        if "\\u" in text:
            json.dumps(data, ensure_ascii=False).encode()
        return data
    except UnicodeEncodeError:
        raise InvalidInputError("A \\u escape is half of a character. Correct it.") from None
    except json.JSONDecodeError as error:
        raise LineError(
            error.lineno, f"This is not valid JSON ({error.msg}). Correct it."
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise InvalidInputError("A number has thousands of digits. Round it.") from None


@dataclass
class _Open:
    """A YAML list or mapping whose end has not come yet."""

    anchor: str | None = None
    values: list[Any] = field(default_factory=list)
    size: int = 1


def load_yaml(text: str) -> Any:
    """Every scalar but null stays text, so that the states `no`, `on` and `010` survive.

    Built from the parser's events, as its own loader recurses without limit.
    """
    stack, anchors, aliased = [_Open()], dict[str | None, tuple[Any, int]](), 0
    value: Any
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                is_null = not event.style and event.value in ("", "~", "null")
                value, size = anchors[event.anchor] = None if is_null else event.value, 1
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Open(event.anchor))
                if len(stack) > MAX_NESTING:
                    raise _too_deep()
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                ended = stack.pop()
                value = ended.values
                if isinstance(event, yaml.MappingEndEvent):
                    value = _mapping(list(zip(value[::2], value[1::2], strict=True)))
                value, size = anchors[ended.anchor] = value, ended.size
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise InvalidInputError(f"The alias *{event.anchor} has no anchor. Define it.")
                value, size = anchors[event.anchor]
                if (aliased := aliased + size) > MAX_ALIASED_VALUES:
                    raise LimitExceededError(
                        f"Aliases can repeat {MAX_ALIASED_VALUES:,} values. Write these out."
                    )
            else:
                continue
            stack[-1].values.append(value)
            stack[-1].size += size
    except yaml.MarkedYAMLError as error:
        line = _line(error.problem_mark)
        raise LineError(line, f"This is not valid YAML ({error.problem}). Correct it.") from None
    except yaml.YAMLError:
        raise InvalidInputError("The file has control characters. Remove them.") from None
    documents = [document for document in stack[0].values if document is not None]
    if len(documents) != 1:
        raise InvalidInputError(f"The file holds {len(documents)} documents. Give it one model.")
    return documents[0]


def line_of(text: str, sections: Collection[str], key: str) -> int:
    """The line of `key` within a top-level section of YAML or JSON that has been loaded."""
    counts: list[int] = []  # Of the keys and values begun so far, at each level.
    section = ""
    with contextlib.suppress(yaml.YAMLError):  # Not quite all JSON is YAML.
        for event in yaml.parse(text.replace("\t", " "), yaml.CSafeLoader):
            if isinstance(event, yaml.NodeEvent) and counts:
                counts[-1] += 1
            if isinstance(event, yaml.CollectionStartEvent):
                counts.append(0)
            elif isinstance(event, yaml.CollectionEndEvent):
                counts.pop()
            elif isinstance(event, yaml.ScalarEvent) and counts and counts[-1] % 2:
                if len(counts) == 1:
                    section = event.value
                elif len(counts) == 2 and section in sections and event.value == key:
                    return _line(event.start_mark)
    return 1


def dump_yaml(data: object) -> str:
    return yaml.dump(
        data,
        Dumper=yaml.CSafeDumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=100,
    )


def _line(mark: Any) -> int:
    return mark.line + 1 if mark else 1


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    if not all(isinstance(key, str) for key, _ in pairs):
        raise InvalidInputError("A key is not text. Put it in quotes, with no brackets.")
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInputError(f"The key {key!r} appears twice. Remove one.")
    return mapping


def _refuse_constant(word: str) -> None:
    raise InvalidInputError(f"{word} is not a usable number. Replace it.")


def _too_deep() -> LimitExceededError:
    return LimitExceededError(f"The data is nested over {MAX_NESTING} levels deep. Flatten it.")
