"""Pellucid's own files: a model of any kind, as versioned data in YAML or JSON."""

import itertools
import json
import pkgutil
import re
from collections.abc import Callable
from typing import Any

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError, suggest
from pellucid.pgm.formats import plain
from pellucid.pgm.formats.draft import LineError
from pellucid.pgm.formats.kinds import KINDS, kind_of
from pellucid.pgm.network import MAX_TABLE_ENTRIES, MAX_VARIABLES, NodeError, too_many_variables

FORMAT_VERSION = 1

# The key that each discrete variable has once. The word comes first, for a quick search.
_STATES_KEY = re.compile(r"""states(?<=[\s{,"']states)(?<!\w states)["']?\s*+:""")


def read_yaml(text: str) -> Any:
    return _read(text, plain.load_yaml)


def read_json(text: str) -> Any:
    return _read(text, plain.load_json)


def write_yaml(model: Any) -> tuple[str, list[str]]:
    return plain.dump_yaml(_to_data(model)), []


def write_json(model: Any) -> tuple[str, list[str]]:
    return json.dumps(_to_data(model), allow_nan=False) + "\n", []


def _read(text: str, load: Callable[[str], object]) -> Any:
    # Parsing the largest files takes many seconds, and counting a fraction of one.
    if any(itertools.islice(_STATES_KEY.finditer(text), MAX_VARIABLES, None)):
        raise too_many_variables()
    if text.count(",") > MAX_TABLE_ENTRIES:
        raise LimitExceededError(
            f"A model can have {MAX_TABLE_ENTRIES:,} table entries. Simplify this one."
        )
    try:
        return _from_data(load(text))
    except NodeError as error:
        line = plain.line_of(text, ("variables", "cpds"), error.variable)
        raise LineError(line, str(error)) from None


def _to_data(model: Any) -> dict[str, Any]:
    return {"pellucid": FORMAT_VERSION, "kind": kind_of(model), **model.to_data()}


def _from_data(fields: object) -> Any:
    """A file typed by hand may leave out the version, and the kind if that is `network`."""
    if not isinstance(fields, dict):
        raise InvalidInputError("Expected a model, with keys such as `kind` and `variables`.")
    if "cpds" in fields and "kind" not in fields:
        from pellucid.pgm.formats.gaussian import from_pgmpy

        return from_pgmpy(fields)
    version = plain.structured(fields.pop("pellucid", FORMAT_VERSION), int)
    if version != FORMAT_VERSION:
        raise UnsupportedError(
            f"The file has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade Pellucid."
        )
    if "kind" not in fields and fields.keys() & {"emissions", "transitions", "transition"}:
        raise InvalidInputError(f"The model has no `kind`. Add one of: {', '.join(KINDS)}.")
    kind = plain.structured(fields.pop("kind", "network"), str).lower()
    if kind not in KINDS:
        raise UnsupportedError(f"There is no kind of model {kind!r}. {suggest(kind, KINDS)}")
    return pkgutil.resolve_name(KINDS[kind]).from_data(fields)
