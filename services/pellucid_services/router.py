"""From a gRPC call to its handler: the token, admission, cancellation and errors."""

import functools
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from grpc_status import rpc_status

from pellucid.errors import CancelledError, InvalidInputError, OverloadedError, PellucidError
from pellucid.handlers.methods import Method, methods_of
from pellucid.handlers.served import ServedContext
from pellucid.handlers.submission import submit
from pellucid.listening import authenticate
from pellucid.logs import Caller, caller, log, presentable
from pellucid.status import to_status
from pellucid_services import metrics

MAX_WAITS = 512
_WAIT = "/google.longrunning.Operations/WaitOperation"
_CHECK_SECONDS = 0.005  # Asking gRPC whether a call lives takes a lock.
_HANDLER_KINDS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class Admission:
    """A count of calls under way. A call past the limit is refused, never queued."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._count = 0
        self._lock = threading.Lock()

    def check(self) -> None:
        if self._count >= self._limit:
            raise OverloadedError(
                f"The service is busy with {self._limit} calls, its limit. Try again shortly, or "
                "add replicas."
            )

    def __enter__(self) -> None:
        with self._lock:
            self.check()
            self._count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._count -= 1


class Router(grpc.GenericRpcHandler):
    def __init__(self, services: Iterable[str], context: ServedContext) -> None:
        self._settings = context.settings
        calls, waits = Admission(context.settings.max_calls), Admission(MAX_WAITS)
        self._endpoints = {
            path: Endpoint(method, context, waits if path == _WAIT else calls)
            for service in services
            for path, method in methods_of(service).items()
        }

    def service(self, details: Any) -> Any:
        """Runs before the request is received, so a refusal costs no memory and little time."""
        endpoint = self._endpoints.get(details.method)
        if endpoint is None:
            return None
        headers = dict(details.invocation_metadata)
        try:
            is_admin = authenticate(self._settings, headers.get("authorization", ""))
            endpoint.admission.check()
        except PellucidError as error:
            refuse = functools.partial(endpoint.refuse, error)
            return grpc.stream_unary_rpc_method_handler(refuse)
        request_id = headers.get("x-request-id", "")[:100] or f"{random.getrandbits(64):016x}"
        return endpoint.handler_for(Caller(request_id, is_admin))


class Endpoint:
    def __init__(self, method: Method, context: ServedContext, admission: Admission) -> None:
        self.admission = admission
        self._method = method
        self._run = getattr(method.handler(context), method.attribute)
        if method.is_job:
            self._run = lambda request, _: submit(context, method, request)
        self._kind = _HANDLER_KINDS[method.streams_requests, method.streams_responses]
        self._answer = self._stream if method.streams_responses else self._reply
        self._seconds = metrics.CALL_SECONDS.labels(method.path)

    def handler_for(self, who: Caller) -> Any:
        return self._kind(functools.partial(self._answer, who))

    def refuse(self, error: Exception, _: object, call: grpc.ServicerContext) -> NoReturn:
        if isinstance(error, grpc.RpcError):  # The caller left while it was sending.
            error = CancelledError("The call was cancelled.")
        status = rpc_status.to_status(to_status(presentable(error)))
        metrics.CALL_ERRORS.labels(self._method.path, status.code.name).inc()
        log.debug("call failed", extra={"method": self._method.path, "code": status.code.name})
        call.abort_with_status(status)
        raise AssertionError("abort returned")

    def _reply(self, who: Caller, received: Any, call: grpc.ServicerContext) -> bytes:
        caller.set(who)
        start = time.perf_counter()
        try:
            with self.admission:
                response = self._run(self._parse(received), _progress(call)).SerializeToString()
        except Exception as error:
            self.refuse(error, None, call)
        self._seconds.observe(time.perf_counter() - start)
        return response

    def _stream(self, who: Caller, received: Any, call: grpc.ServicerContext) -> Iterator[bytes]:
        caller.set(who)
        start = time.perf_counter()
        try:
            with self.admission:
                for response in self._run(self._parse(received), _progress(call)):
                    yield response.SerializeToString()
        except Exception as error:
            self.refuse(error, None, call)
        self._seconds.observe(time.perf_counter() - start)

    def _parse(self, received: Any) -> Any:
        if self._method.streams_requests:
            return map(self._parse_one, received)
        return self._parse_one(received)

    def _parse_one(self, data: bytes) -> Any:
        try:
            return self._method.request.FromString(data)
        except DecodeError:
            name = self._method.request.DESCRIPTOR.full_name
            raise InvalidInputError(f"The request is not a {name}. Check your stubs.") from None


def _progress(call: grpc.ServicerContext) -> Callable[..., None]:
    """gRPC never interrupts a handler, so its progress reports do."""
    next_check = 0.0

    def progress(fraction: float, note: str = "", preview: object = None) -> None:
        nonlocal next_check
        if (now := time.monotonic()) >= next_check:
            if not call.is_active():
                metrics.CALLS_STOPPED.inc()
                raise CancelledError("The call was cancelled, or its deadline passed.")
            next_check = now + _CHECK_SECONDS

    return progress
