"""What a user says about a model: a preset, a card and labels, as plain checked data."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from pellucid.errors import InvalidInputError, suggest
from pellucid.vision.card import GRAPH_FIELDS, Card
from pellucid.vision.labels import (
    label_list,
    parse_document,
    parse_labels,
    read_document,
    read_labels,
)
from pellucid.vision.presets import preset_fields

PathLike = str | os.PathLike[str]
_STATED_FIELDS = tuple(name for name in Card.__struct_fields__ if name not in GRAPH_FIELDS)


def read_overrides(
    preset: str | None = None,
    card: PathLike | Mapping[str, Any] | None = None,
    labels: PathLike | Sequence[str] | None = None,
) -> dict[str, Any]:
    """Card fields that can be sent or stored as JSON. Files are read here, so no path remains."""
    fields: dict[str, Any] = {}
    if isinstance(card, Mapping):
        fields |= checked_fields(card, "the card")
    elif card is not None:
        fields |= checked_fields(read_document(Path(card)), str(card))
    if preset:
        fields |= checked_fields({"preset": preset}, "the preset")
    if isinstance(labels, str | os.PathLike):
        fields["labels"] = read_labels(Path(labels))
    elif labels is not None:
        fields["labels"] = label_list(list(labels), "The labels argument")
    return fields


def parse_overrides(
    preset: str | None, card: tuple[str, bytes] | None, labels: tuple[str, bytes] | None
) -> dict[str, Any]:
    """As `read_overrides`, for files that were sent: each is a name and its bytes."""
    fields = checked_fields(parse_document(*card), card[0] or "the card") if card else None
    return read_overrides(preset, fields, parse_labels(*labels) if labels else None)


def checked_fields(stated: Any, source: str) -> dict[str, Any]:
    """The fields that `source` states, in their proper types. Opens no file."""
    if not isinstance(stated, Mapping):
        raise InvalidInputError(f"{source} is not a card. Write it as `field: value` lines.")
    fields = {}
    for key, value in stated.items():
        name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
        if name in GRAPH_FIELDS:
            raise InvalidInputError(f"{name!r} is read from the graph. Remove it from {source}.")
        if name not in _STATED_FIELDS:
            raise InvalidInputError(
                f"{key!r} in {source} is not a card field. {suggest(name, _STATED_FIELDS)}"
            )
        if value is not None:
            fields[name] = _as_typed(name, value, source)
    try:
        card = msgspec.convert(fields, Card, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInputError(
            f"A field of {source} is not valid: {error}. {_choices(str(error))}"
        ) from None
    if card.preset is not None:
        preset_fields(card.preset)
    return {name: msgspec.to_builtins(getattr(card, name)) for name in fields}


def _as_typed(name: str, value: Any, source: str) -> Any:
    """Forgive letter case, and one number where the field has several."""
    if name == "labels":
        return label_list(value, f"'labels' in {source}")
    if name in ("mean", "std", "size") and not isinstance(value, list | tuple):
        return [value, value] if name == "size" else [value]
    if isinstance(value, str) and name != "output":
        word = value.strip().upper() if name.endswith("layout") else value.strip().lower()
        return {"yes": True, "no": False}.get(word, word)
    return value


def _choices(complaint: str) -> str:
    import msgspec.inspect

    for field in msgspec.inspect.type_info(Card).fields:  # type: ignore[attr-defined]
        kind = getattr(field.type, "types", [field.type])[0]
        if complaint.endswith(f".{field.name}`") and hasattr(kind, "values"):
            return f"Choose from: {', '.join(map(str, kind.values))}."
    return "docs/models.md describes each field."
