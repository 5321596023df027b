"""Checking a method's options against the types and ranges that it declares."""

import functools
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from pellucid.errors import InvalidInputError

Options = TypeVar("Options", bound=msgspec.Struct)


def check_options(kind: type[Options], options: Mapping[str, object]) -> Options:
    """The options as a `kind`. One that is None takes its default."""
    given = {name: _plain(value) for name, value in options.items() if value is not None}
    types = _types(kind)
    for name, value in given.items():
        if name not in types:
            raise InvalidInputError(
                f"{kind.__name__} has no option {name!r}. It has {', '.join(types) or 'none'}."
            )
        try:
            given[name] = msgspec.convert(value, types[name], strict=False)
        except msgspec.ValidationError as error:
            choices = getattr(msgspec.inspect.type_info(types[name]), "values", None)
            remedy = f"Choose from: {', '.join(choices)}" if choices else str(error)
            raise InvalidInputError(
                f"The option {name!r} cannot be {value!r}. {remedy.replace('`', '')}."
            ) from None
    return kind(**given)


def _plain(value: object) -> object:
    """NumPy's numbers and arrays, and ranges, as the types that msgspec reads."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value


@functools.cache
def _types(kind: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}
