"""Errors meant for users. Each message names the cause and the remedy."""

import contextlib
import difflib
import importlib
import importlib.util
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import ClassVar


class PellucidError(Exception):
    """Base of every error that is safe to show. `reason` is stable across releases."""

    reason: ClassVar[str] = "INTERNAL"


class InvalidInputError(PellucidError):
    """A file, argument or request is malformed or ambiguous."""

    reason = "INVALID_INPUT"


class ImpossibleEvidenceError(InvalidInputError):
    """The evidence has probability zero, so no posterior exists."""

    reason = "IMPOSSIBLE_EVIDENCE"


class UnsupportedError(PellucidError):
    """The input is well formed, but is something Pellucid does not handle."""

    reason = "UNSUPPORTED"


class LimitExceededError(PellucidError):
    """The input is past a stated limit of size or cost. Trying again will not help."""

    reason = "LIMIT_EXCEEDED"


class NotFoundError(PellucidError):
    """No such model, job or file."""

    reason = "NOT_FOUND"


class ConflictError(PellucidError):
    """A name, request id or port is already in use for something else."""

    reason = "CONFLICT"


class MissingExtraError(PellucidError):
    """An optional dependency is not installed."""

    reason = "MISSING_EXTRA"


class OverloadedError(PellucidError):
    """The service is at capacity or out of space. The same call can succeed later."""

    reason = "OVERLOADED"


class UnavailableError(PellucidError):
    """A service, Redis, the blob store or the model hub cannot be reached."""

    reason = "UNAVAILABLE"


class DeadlineExceededError(PellucidError):
    """The time allowed for a call or a wait ran out."""

    reason = "DEADLINE_EXCEEDED"


class CancelledError(PellucidError):
    """The call or job was cancelled."""

    reason = "CANCELLED"


class UnauthenticatedError(PellucidError):
    """The call has no valid token."""

    reason = "UNAUTHENTICATED"


class PermissionDeniedError(PellucidError):
    """The token's role does not allow the call."""

    reason = "PERMISSION_DENIED"


def suggest(given: str, known: Iterable[str]) -> str:
    """A sentence to end an error with: the names nearest to `given`, or the choices."""
    by_folded = {name.casefold(): name for name in known}
    if near := difflib.get_close_matches(given[:200].casefold(), by_folded, n=3):
        return f"Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?"
    names = list(by_folded.values())
    if not names:
        return "There are none."
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"Choose from: {', '.join(names[:12])}{more}."


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    """Around opening or writing a user's file, so that a failure names it."""
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None


def require_extra(module: str, extra: str) -> None:
    """Refuse, without importing anything, where `module` of an optional extra is absent."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        raise MissingExtraError(
            f"This needs the '{extra}' extra, which is not installed. "
            f'Run pip install ".[{extra}]" in the Pellucid checkout.'
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that an optional extra provides."""
    require_extra(module, extra)
    return importlib.import_module(module)
