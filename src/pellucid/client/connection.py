"""Where the services are, and the gRPC channel to each."""

import contextlib
import threading
from typing import Any

import grpc

from pellucid.api import HOSTS, Host
from pellucid.errors import InvalidInputError
from pellucid.settings import LAST_FIRST_PORT, Settings, read_pem

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.lb_policy_name", "round_robin"),  # Over every address of a name, so over its replicas.
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.use_local_subchannel_pool", 1),  # Or a new client inherits an old one's back-off.
)


def addresses(settings: Settings) -> dict[Host, str]:
    """A service's own setting, else the port after the vision service's address."""
    name, _, port = (settings.address or _local_address(settings)).rpartition(":")
    if not name or not port.isdecimal() or int(port) > LAST_FIRST_PORT:
        raise InvalidInputError(
            f"{settings.address!r} is not an address. Give the vision service's, as host:port."
        )
    return {
        host: getattr(settings, f"{host}_address") or f"{name}:{int(port) + offset}"
        for offset, host in enumerate(HOSTS)
    }


class Connections:
    """A gRPC channel to each service, opened when it is needed, and again after `close`."""

    def __init__(self, settings: Settings) -> None:
        self.addresses = addresses(settings)
        self._settings = settings
        self._lock = threading.Lock()
        self._channels: dict[Host, grpc.Channel] = {}
        self._rpcs: dict[tuple[Host, str], Any] = {}

    def rpc(self, host: Host, kind: str, path: str, codecs: dict[str, Any]) -> Any:
        """`kind` names the channel's method, such as `unary_stream`."""
        with self._lock:
            if host not in self._channels:
                self._channels[host] = open_channel(self.addresses[host], self._settings)
            if (host, path) not in self._rpcs:
                self._rpcs[host, path] = getattr(self._channels[host], kind)(path, **codecs)
            return self._rpcs[host, path]

    def close(self) -> None:
        with self._lock:
            channels, self._channels, self._rpcs = self._channels, {}, {}
        for channel in channels.values():
            channel.close()


def open_channel(address: str, settings: Settings) -> grpc.Channel:
    trusted = settings.tls_ca or settings.tls_cert
    if not trusted:
        return grpc.insecure_channel(address, _OPTIONS)
    if bool(settings.tls_client_cert) != bool(settings.tls_client_key):
        raise InvalidInputError("Set both PELLUCID_TLS_CLIENT_CERT and PELLUCID_TLS_CLIENT_KEY.")
    credentials = grpc.ssl_channel_credentials(
        None if trusted == "system" else read_pem(trusted),
        read_pem(settings.tls_client_key),
        read_pem(settings.tls_client_cert),
    )
    return grpc.secure_channel(address, credentials, _OPTIONS)


def _local_address(settings: Settings) -> str:
    with contextlib.suppress(FileNotFoundError):
        return settings.address_file.read_text()
    return f"127.0.0.1:{settings.port}"
