"""Reading a request's optional fields."""

from typing import Any

from google.protobuf.message import Message


def given(request: Message, *names: str) -> dict[str, Any]:
    """Those of the fields that are set, so that the others keep the library's defaults."""
    return {field.name: value for field, value in request.ListFields() if field.name in names}
