"""JSON logs, each line carrying the id of the request that it belongs to."""

import logging
from contextvars import ContextVar
from typing import NamedTuple

from pellucid.errors import PellucidError
from pellucid.settings import Settings

log = logging.getLogger("pellucid")


class Caller(NamedTuple):
    """Whom the running code works for. A job inherits it from the call that submitted it."""

    request_id: str = ""
    may_change_models: bool = True


caller: ContextVar[Caller] = ContextVar("caller", default=Caller())  # noqa: B039  It is immutable.


def configure_logs(settings: Settings, process: str) -> None:
    from pythonjsonlogger.json import JsonFormatter

    def add_request_id(record: logging.LogRecord) -> bool:
        if request_id := caller.get().request_id:
            record.request_id = request_id
        return True

    handler = logging.StreamHandler()
    handler.addFilter(add_request_id)
    handler.setFormatter(
        JsonFormatter("%(levelname)s %(message)s", static_fields={"from": process}, timestamp=True)
    )
    # Libraries stay at WARNING: below it, they print addresses and headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(settings.log_level)


def presentable(error: Exception) -> PellucidError:
    """The error to show a caller. A fault of ours is logged, and its text stays in the log."""
    if isinstance(error, PellucidError):
        return error
    log.error("unexpected error", exc_info=error)
    return PellucidError(
        "Pellucid met a fault of its own. Please report it, with the lines of the server's log "
        f"for the request {caller.get().request_id}."
    )
