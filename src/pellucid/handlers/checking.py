"""The first load of an uploaded model, in a child process under time and memory caps."""

import gc
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError
from pellucid.handlers import families
from pellucid.handlers.context import Family
from pellucid.logs import log
from pellucid.settings import Settings
from pellucid.status import from_item_error
from pellucid.v1.common_pb2 import ItemError

_SECRETS = ("PELLUCID_TOKEN", "PELLUCID_ADMIN_TOKEN", "PELLUCID_REDIS_URL", "AWS_")


def check_model(
    family: Family, path: Path, card: dict[str, Any], settings: Settings
) -> tuple[str, families.Fields]:
    """The kind and fields of a model that loads, or the reason that it does not."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps([family, str(path), card, settings.check_memory_mb]).encode(),
            capture_output=True,
            timeout=settings.check_seconds,
            env={name: text for name, text in os.environ.items() if not name.startswith(_SECRETS)},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise LimitExceededError(
            f"The model took more than {settings.check_seconds:g} s to load, so it was not added. "
            "If it is sound, raise PELLUCID_CHECK_SECONDS on the server."
        ) from None
    if child.returncode:
        log.warning(
            "a model's check crashed",
            extra={"output": child.stderr[-2000:].decode(errors="replace")},
        )
        raise InvalidInputError(
            "Loading the model crashed, so it was not added. It is malformed, or needs more than "
            f"the {settings.check_memory_mb:,} MB that PELLUCID_CHECK_MEMORY_MB allows."
        )
    outcome = json.loads(child.stdout.splitlines()[-1])
    if "reason" in outcome:
        raise from_item_error(ItemError(**outcome))
    return outcome["kind"], [tuple(field) for field in outcome["fields"]]


def _check(family: Family, path: str, card: dict[str, Any], memory_mb: int) -> dict[str, Any]:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce this limit, and refuses to set it.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb * 2**20,) * 2)
    try:
        loaded = families.load(family, Path(path), "", card)
        if family == "vision":
            loaded.model.session  # noqa: B018  Made on first use.
        kind, fields = families.describe(loaded)
    except PellucidError as error:
        return {"reason": error.reason, "message": str(error).replace(f"{Path(path).parent}/", "")}
    return {"kind": kind, "fields": fields}


if __name__ == "__main__":
    print(json.dumps(_check(*json.load(sys.stdin))))
    gc.freeze()  # Or ending the process spends a fifth of its time collecting garbage.
