"""The bootstrap that the three gRPC services share."""

import gc
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from pellucid.api import FAMILY_HOSTS, MAX_REQUEST_BYTES, SERVICES, Host
from pellucid.client import client_of_services
from pellucid.errors import ConflictError
from pellucid.handlers.methods import handler_class
from pellucid.handlers.served import ServedContext
from pellucid.listening import join_address
from pellucid.logs import log
from pellucid.settings import Settings, read_pem
from pellucid_services.housekeeping import keep_house
from pellucid_services.metrics import export_metrics
from pellucid_services.router import MAX_WAITS, Router

_FAMILIES = {host: family for family, host in FAMILY_HOSTS.items()}
_SPARE_THREADS = 64  # For health checks and refusals, which admission does not count.


def prepare(host: Host, settings: Settings) -> tuple[list[str], ServedContext]:
    """The names of the host's services, each warmed up, and their context."""
    context = ServedContext(settings, client_of_services(settings), _FAMILIES.get(host))
    names = [name for name, service in SERVICES.items() if service.host in (host, None)]
    for name in names:
        handler_class(name)(context).warm_up()
    return names, context


def serve(host: Host, settings: Settings) -> None:
    """Answer calls until SIGTERM, then finish those under way."""
    names, context = prepare(host, settings)
    server = grpc.server(
        ThreadPoolExecutor(settings.max_calls + MAX_WAITS + _SPARE_THREADS),
        handlers=[Router(names, context)],
        options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_REQUEST_BYTES)],
    )
    checks = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for name in names:
        checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    described = [name for name in names if handler_class(name).service.full_name == name]
    reflection.enable_server_reflection(
        [*described, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    address = join_address(settings.listen, settings.port_of(host))
    _bind(server, address, settings)
    export_metrics(host, context)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: context.draining.set())
    gc.freeze()  # What start-up made lives for good, and need not be scanned during calls.
    server.start()
    keep_house(host, context)
    log.info("serving", extra={"address": address})
    while not context.draining.wait(0.2):  # A signal that another thread takes wakes no one.
        pass
    checks.enter_graceful_shutdown()
    server.stop(settings.drain_seconds).wait()
    log.info("stopped")


def _bind(server: grpc.Server, address: str, settings: Settings) -> None:
    key, certificate = read_pem(settings.tls_key), read_pem(settings.tls_cert)
    clients = read_pem(settings.tls_client_ca)
    try:
        if key and certificate:
            credentials = grpc.ssl_server_credentials([(key, certificate)], clients, bool(clients))
            server.add_secure_port(address, credentials)
        elif settings.tls_cert:
            raise RuntimeError("an empty certificate or key")
        else:
            server.add_insecure_port(address)
    except RuntimeError:
        tls = ", or the TLS certificate or key is not valid" if settings.tls_cert else ""
        raise ConflictError(
            f"Cannot listen on {address}: the port is taken{tls}. Check PELLUCID_PORT."
        ) from None
