"""What a service does between calls."""

import threading
from collections.abc import Callable

from pellucid.api import Host
from pellucid.errors import PellucidError
from pellucid.handlers.served import ServedContext
from pellucid.handlers.shelf import PRUNE_SECONDS
from pellucid.logs import log


def keep_house(host: Host, context: ServedContext) -> None:
    """Each chore has a thread, so that a slow blob store cannot delay a job's recovery."""
    chores = [(context.shelf.prune, float(PRUNE_SECONDS))]
    if host == "explain":
        seconds = context.settings.sweep_seconds
        chores += [(context.store.sweep, seconds), (context.store.blobs.collect, seconds)]
    for chore in chores:
        threading.Thread(target=_repeat, args=(*chore, context.draining), daemon=True).start()


def _repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.wait(seconds):
        try:
            chore()
        except PellucidError as error:
            log.warning("housekeeping is put off", extra={"cause": str(error)})
        except Exception:
            log.exception("housekeeping failed")
