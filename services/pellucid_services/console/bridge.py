"""Each unary rpc as a POST of its JSON. The browser's own token goes with it."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from google.protobuf import descriptor_pool, json_format
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from pellucid import errors
from pellucid.api import MAX_REQUEST_BYTES, SERVICES
from pellucid.client.remote import RemoteChannel
from pellucid.listening import authenticate
from pellucid.progress import silent
from pellucid.settings import Settings

_TIMEOUT_SECONDS = 300
_FULL_NAMES = {name.rpartition(".")[2]: name for name in SERVICES}
_HTTP_CODES: dict[type[Exception], int] = {
    errors.UnauthenticatedError: 401,
    errors.PermissionDeniedError: 403,
    errors.NotFoundError: 404,
    errors.OverloadedError: 429,
    errors.PellucidError: 500,
    errors.UnavailableError: 503,
}


class Bridge:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._channel = RemoteChannel(settings, _TIMEOUT_SECONDS)

    async def call(self, request: Request) -> Response:
        channel = self._channel_for(request)
        rpc = _unary_rpc(**request.path_params)
        body = b"".join([chunk async for chunk in _chunks(request, MAX_REQUEST_BYTES)])
        answer = await run_in_threadpool(_forward, channel, rpc, body)
        return Response(answer, media_type="application/json")

    async def upload(self, request: Request) -> Response:
        channel = self._channel_for(request)
        with tempfile.NamedTemporaryFile() as spool:
            async for chunk in _chunks(request, self._settings.max_upload_mb * 2**20):
                spool.write(chunk)
            spool.flush()
            file = await run_in_threadpool(channel.store, Path(spool.name), silent)
        return JSONResponse({"digest": file.digest})

    async def download(self, request: Request) -> Response:
        fetch = self._channel_for(request).fetch
        data = await run_in_threadpool(fetch, request.path_params["digest"])
        return Response(data, media_type="application/octet-stream")

    def _channel_for(self, request: Request) -> RemoteChannel:
        authorization = request.headers.get("authorization", "")
        authenticate(self._settings, authorization)  # Before a stranger's body is read.
        sendable = authorization.isascii() and authorization.isprintable()
        return self._channel.on_behalf_of(authorization if sendable else "")


def error_response(request: Request, error: Exception) -> Response:
    reason = getattr(error, "reason", errors.PellucidError.reason)
    return JSONResponse(
        {"reason": reason, "message": str(error)}, _HTTP_CODES.get(type(error), 400)
    )


def _unary_rpc(service: str, rpc: str) -> MethodDescriptor:
    with contextlib.suppress(KeyError):
        found = descriptor_pool.Default().FindServiceByName(_FULL_NAMES[service])
        method = found.methods_by_name[rpc]
        if not (method.client_streaming or method.server_streaming):
            return method
    raise errors.NotFoundError("There is no such call. docs/api.md lists them.")


def _forward(channel: RemoteChannel, rpc: MethodDescriptor, body: bytes) -> str:
    request, response = GetMessageClass(rpc.input_type), GetMessageClass(rpc.output_type)
    try:
        message = json_format.Parse(body, request())
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise errors.InvalidInputError(f"The request is not valid: {str(error)[:300]}") from None
    call = channel.unary_unary(
        f"/{rpc.containing_service.full_name}/{rpc.name}",
        request_serializer=request.SerializeToString,
        response_deserializer=response.FromString,
    )
    return json_format.MessageToJson(
        call(message),
        preserving_proto_field_name=True,
        indent=None,
        always_print_fields_with_no_presence=True,
    )


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                raise errors.LimitExceededError(
                    f"That is over the limit of {limit / 2**20:,.0f} MB. Send something smaller."
                )
            yield chunk
    except ClientDisconnect:
        raise errors.CancelledError("The browser went away.") from None
