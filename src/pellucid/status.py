"""The one mapping between our errors and gRPC statuses, in both directions."""

from google.rpc import code_pb2, error_details_pb2, status_pb2

from pellucid import errors
from pellucid.errors import PellucidError
from pellucid.v1.common_pb2 import ItemError

_DOMAIN = "pellucid"
# A status travels twice in a call's trailers, percent-encoded once, and those may hold 8 kB.
_MAX_MESSAGE_BYTES = 1600

# Where a status has no reason, the error listed last for its code stands for it.
_CODES: dict[type[PellucidError], int] = {
    PellucidError: code_pb2.INTERNAL,
    errors.ImpossibleEvidenceError: code_pb2.INVALID_ARGUMENT,
    errors.InvalidInputError: code_pb2.INVALID_ARGUMENT,
    errors.MissingExtraError: code_pb2.FAILED_PRECONDITION,
    errors.UnsupportedError: code_pb2.FAILED_PRECONDITION,
    errors.OverloadedError: code_pb2.RESOURCE_EXHAUSTED,
    errors.LimitExceededError: code_pb2.RESOURCE_EXHAUSTED,
    errors.NotFoundError: code_pb2.NOT_FOUND,
    errors.ConflictError: code_pb2.ALREADY_EXISTS,
    errors.UnavailableError: code_pb2.UNAVAILABLE,
    errors.DeadlineExceededError: code_pb2.DEADLINE_EXCEEDED,
    errors.CancelledError: code_pb2.CANCELLED,
    errors.UnauthenticatedError: code_pb2.UNAUTHENTICATED,
    errors.PermissionDeniedError: code_pb2.PERMISSION_DENIED,
}
_BY_REASON = {kind.reason: kind for kind in _CODES}
_BY_CODE = {code: kind for kind, code in _CODES.items()}


def to_status(error: PellucidError) -> status_pb2.Status:
    message = _sendable(error)[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=_CODES[_BY_REASON[error.reason]], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=_DOMAIN))
    return status


def from_status(status: status_pb2.Status) -> PellucidError:
    info = error_details_pb2.ErrorInfo()
    for detail in status.details:
        detail.Unpack(info)
    kind = _BY_REASON.get(info.reason) or _BY_CODE.get(status.code, PellucidError)
    return kind(status.message)


def to_item_error(error: PellucidError) -> ItemError:
    return ItemError(reason=error.reason, message=_sendable(error).decode())


def from_item_error(item: ItemError) -> PellucidError:
    return _BY_REASON.get(item.reason, PellucidError)(item.message)


def _sendable(error: PellucidError) -> bytes:
    return str(error).encode(errors="replace")  # A file's name need not be valid Unicode.
