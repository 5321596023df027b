"""The rule for every server: no listening beyond this machine without a token."""

import contextlib
import hmac
import ipaddress
import socket

from pellucid.errors import InvalidInputError, UnauthenticatedError
from pellucid.settings import Settings

MIN_EXPOSED_TOKEN_LENGTH = 16


def check_exposure(settings: Settings) -> None:
    try:
        exposed = not ipaddress.ip_address(settings.listen).is_loopback
    except ValueError:
        raise InvalidInputError(
            f"PELLUCID_LISTEN is {settings.listen!r}. Give an IP address, such as 127.0.0.1."
        ) from None
    tokens = [token for token in (settings.token, settings.admin_token) if token]
    if exposed and min(map(len, tokens), default=0) < MIN_EXPOSED_TOKEN_LENGTH:
        raise InvalidInputError(
            f"Listening on {settings.listen} reaches beyond this machine, so it needs tokens of "
            f"{MIN_EXPOSED_TOKEN_LENGTH} characters or more. Set PELLUCID_TOKEN and "
            "PELLUCID_ADMIN_TOKEN to the output of `openssl rand -hex 32`."
        )
    if bool(settings.tls_cert) != bool(settings.tls_key) or (
        settings.tls_client_ca and not settings.tls_cert
    ):
        raise InvalidInputError("TLS needs both PELLUCID_TLS_CERT and PELLUCID_TLS_KEY. Set them.")


def authenticate(settings: Settings, authorization: str) -> bool:
    """Whether the bearer of this header may change models. Raises if they may do nothing."""
    if not (settings.token or settings.admin_token):
        return True
    scheme, _, given = authorization.encode(errors="replace").partition(b" ")
    for token, is_admin in ((settings.admin_token, True), (settings.token, False)):
        if token and scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode()):
            return is_admin
    raise UnauthenticatedError(
        f"The token is {'not valid' if given else 'missing'}. Set PELLUCID_TOKEN, or send the "
        "header `authorization: Bearer TOKEN`."
    )


def local_name(settings: Settings) -> str:
    """The address at which this machine reaches its own servers."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listen, settings.listen)


def is_listening(settings: Settings, server: str) -> bool:
    address = (local_name(settings), settings.port_of(server))
    with contextlib.suppress(OSError), socket.create_connection(address, timeout=3):
        return True
    return False


def join_address(name: str, port: int) -> str:
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
