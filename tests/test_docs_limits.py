"""docs/limits.md and the table of settings say what the code does."""

import pkgutil
import re
from pathlib import Path

import msgspec

from pellucid.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src" / "pellucid"
UNITS = {"": 1, "s": 1, "h": 3600, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
DEFAULTS = {field.encode_name: field.default for field in msgspec.structs.fields(Settings)}


def documented():
    """Each limit by what sets it, in bytes, seconds or things."""
    rows = re.findall(
        r"^\| .+ \| ([\d,e]+) ?(\w*) \| `(.+)` \|$", (ROOT / "docs/limits.md").read_text(), re.M
    )
    return {name: float(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}


def lua_constants():
    return {
        f"{path.relative_to(PACKAGE)}:{name}": int(value)
        for path in PACKAGE.rglob("*.lua")
        for names, values in re.findall(r"^local (MAX_.*) = (.*)", path.read_text(), re.M)
        for name, value in zip(names.split(", "), values.split(", "), strict=True)
    }


def python_constants():
    return {
        ".".join([*path.relative_to(top).with_suffix("").parts, name])
        .replace(".__init__", "")
        .removeprefix("pellucid.")
        for top in (ROOT / "src", ROOT / "services", ROOT / "workers")
        for path in top.rglob("*.py")
        for name in re.findall(r"^(MAX_\w+)(?::.+)? = ", path.read_text(), re.M)
    }


def value_of(name):
    if name in DEFAULTS:
        return DEFAULTS[name] * (2**20 if name.endswith("_MB") else 1)
    if ".lua:" in name:
        return lua_constants()[name]
    return pkgutil.resolve_name(name if name.startswith("pellucid_") else f"pellucid.{name}")


def test_each_limit_has_the_value_in_the_code():
    limits = documented()
    assert limits == {name: value_of(name) for name in limits}


def test_no_limit_is_left_out():
    assert (python_constants() | set(lua_constants())) - set(documented()) == set()


def test_each_setting_is_in_one_table():
    section = (ROOT / "docs/deployment.md").read_text().split("## Settings")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (.+?) \|", section, re.M))
    general = [f"PELLUCID_{name.upper()}" for name in re.findall(r"`(\w+)`", cells)]
    limits = [name for name in documented() if name.startswith("PELLUCID_")]
    assert sorted(general + limits) == sorted(DEFAULTS)
