"""The first load of an uploaded model, in a child process under time and memory caps."""

import contextlib
import importlib
import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from pellucid import demo
from pellucid.api import Family
from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError
from pellucid.handlers import families
from pellucid.logs import log
from pellucid.settings import Settings
from pellucid.status import from_item_error
from pellucid.v1.common_pb2 import ItemError

_SECRETS = ("PELLUCID_TOKEN", "PELLUCID_ADMIN_TOKEN", "PELLUCID_REDIS_URL", "AWS_")


class Checker:
    """Each model gets a process of its own, which ends with the check or with this process."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ready: dict[Family, subprocess.Popen[bytes]] = {}

    def keep_ready(self, family: Family) -> None:
        """Start each process ahead of its model, since imports take longer than a small load."""
        self._ready[family] = self._start(family)

    def check(
        self, family: Family, path: Path, card: dict[str, Any]
    ) -> tuple[str, families.Fields]:
        """The kind and fields of a model that loads, or the reason that it does not."""
        settings = self._settings
        with self._process(family) as child:
            try:
                request = json.dumps([str(path), card]).encode()
                output, complaints = child.communicate(request, settings.check_seconds)
            except subprocess.TimeoutExpired:
                child.kill()
                raise LimitExceededError(
                    f"The model took more than {settings.check_seconds:g} s to load, so it was not "
                    "added. If it is sound, raise PELLUCID_CHECK_SECONDS on the server."
                ) from None
        if child.returncode:
            last_words = complaints[-2000:].decode(errors="replace")
            log.warning("a model's check crashed", extra={"output": last_words})
            raise InvalidInputError(
                "Loading the model crashed, so it was not added. It is malformed, or needs more "
                f"than the {settings.check_memory_mb:,} MB that PELLUCID_CHECK_MEMORY_MB allows."
            )
        outcome = json.loads(output.splitlines()[-1])
        if "reason" in outcome:
            raise from_item_error(ItemError(**outcome))
        return outcome["kind"], [tuple(field) for field in outcome["fields"]]

    @contextlib.contextmanager
    def _process(self, family: Family) -> Iterator[subprocess.Popen[bytes]]:
        ready = self._ready.pop(family, None)
        try:
            with ready if ready and ready.poll() is None else self._start(family) as child:
                yield child
        finally:
            if ready:  # Afterwards, so that its imports do not slow this check.
                self.keep_ready(family)

    def _start(self, family: Family) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, family, str(self._settings.check_memory_mb)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={name: text for name, text in os.environ.items() if not name.startswith(_SECRETS)},
        )


def _main(family: Family, memory_mb: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce this limit, and refuses to set it.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb * 2**20,) * 2)
    if family == "vision":
        importlib.import_module("pellucid.vision.model")
    else:
        _check(family, str(demo.FUEL_GAUGE), {})
    if request := sys.stdin.read():  # It is empty if the service has ended.
        print(json.dumps(_check(family, *json.loads(request))), flush=True)
    os._exit(0)  # The caller is waiting, and nothing here needs tidying.


def _check(family: Family, path: str, card: dict[str, Any]) -> dict[str, Any]:
    try:
        loaded = families.load(family, Path(path), "", card)
        if family == "vision":
            loaded.model.session  # noqa: B018  Made on first use.
        kind, fields = families.describe(loaded)
    except PellucidError as error:
        return {"reason": error.reason, "message": str(error).replace(f"{Path(path).parent}/", "")}
    return {"kind": kind, "fields": fields}


if __name__ == "__main__":
    _main(cast(Family, sys.argv[1]), int(sys.argv[2]))
