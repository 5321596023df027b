"""Users' files, as the messages that carry them."""

import os
from pathlib import Path

from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.v1.common_pb2 import File

Source = str | os.PathLike[str] | bytes | File


def existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name a file in it.")
    if not path.exists():
        raise NotFoundError(f"There is no file {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise InvalidInputError(f"{path} cannot be read. Check its permissions.")
    return path


def display_name(source: str | os.PathLike[str]) -> str:
    """A path as text that a message can hold, even where the name is not valid UTF-8."""
    return os.fsencode(source).decode(errors="replace")
