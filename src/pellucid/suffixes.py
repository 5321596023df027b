"""The formats of probabilistic models, by suffix. Every command looks here, so it is light."""

from pathlib import PurePath
from typing import NamedTuple


class Format(NamedTuple):
    """Functions within `pellucid.pgm.formats`, each imported on first use."""

    reader: str  # From text to a model.
    writer: str = ""  # From a model to text, and a note for each name that it had to change.
    every_kind: bool = False  # Otherwise it writes only discrete networks.


_YAML = Format("native:read_yaml", "native:write_yaml", every_kind=True)
FORMATS = {
    ".yaml": _YAML,
    ".yml": _YAML,
    ".json": Format("native:read_json", "native:write_json", every_kind=True),
    ".bif": Format("bif:read", "export:write_bif"),
    ".net": Format("hugin:read", "export:write_hugin"),
    ".uai": Format("uai:read"),
    **dict.fromkeys([".xml", ".xmlbif", ".bifxml", ".xbif", ".xdsl"], Format("markup:read")),
}


def suffix_of(name: str) -> str:
    """The suffix that says the format: `.bif` for `Alarm.BIF.gz`."""
    return PurePath(name.lower().removesuffix(".gz")).suffix


def writers(discrete: bool) -> dict[str, str]:
    """By suffix, those that can save a discrete network, or else a model of another kind."""
    able = {suffix: form for suffix, form in FORMATS.items() if discrete or form.every_kind}
    return {suffix: form.writer for suffix, form in able.items() if form.writer}
