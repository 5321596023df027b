"""Keeps other sites from using the console through a user's browser."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pellucid.errors import PermissionDeniedError
from pellucid.settings import Settings
from pellucid_services.console.bridge import error_response

# A page of another site cannot send this header without asking first, and is never told yes.
OWN_HEADER = "x-pellucid-console"
_RESPONSE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        named = settings.console_hosts.lower().replace(",", " ").split()
        self._hosts = {"localhost", "127.0.0.1", "::1", settings.listen, *named} - {"0.0.0.0", "::"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (objection := self._objection(request := Request(scope))):
            app = error_response(request, PermissionDeniedError(objection))
        await app(scope, receive, send_with_headers)

    def _objection(self, request: Request) -> str | None:
        host = request.headers.get("host", "").lower()
        name = host.partition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:
            return (
                "The console does not answer to this host name. Add it to PELLUCID_CONSOLE_HOSTS."
            )
        origin = request.headers.get("origin", f"//{host}").lower().partition("//")[2]
        if request.method not in ("GET", "HEAD") and (
            origin != host or OWN_HEADER not in request.headers
        ):
            return "The console takes requests from its own page. Programs should use gRPC."
        return None
