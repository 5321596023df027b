"""Settings, each read from the environment variable `PELLUCID_<NAME>`."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from pellucid.errors import InvalidInputError

_PREFIX = "PELLUCID_"
Positive = Annotated[int, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, frozen=True, rename=lambda name: _PREFIX + name.upper()):
    """docs/deployment.md describes each field."""

    home: str = "~/.pellucid"
    threads: Positive | None = None
    execution_provider: str = "CPUExecutionProvider"
    model_cache_mb: Positive = 2048
    query_memory_mb: Positive = 4096

    @property
    def home_path(self) -> Path:
        return Path(self.home).expanduser().absolute()


def load_settings() -> Settings:
    given = {name: value for name, value in os.environ.items() if name.startswith(_PREFIX) and value}
    try:
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"A setting is not valid: {error}. Correct or unset it.") from None
