"""A container's health check: `python -m pellucid_services.probe SERVICE`, or `worker QUEUE`."""

import socket
import sys

from pellucid.listening import is_listening, join_address, local_name
from pellucid.settings import Settings, load_settings

_TIMEOUT_SECONDS = 3


def is_healthy(settings: Settings, what: str, *queues: str) -> bool:
    if what == "worker":
        from pellucid.store.connection import connect
        from pellucid.store.queues import Queues

        present = Queues(connect(settings), settings).workers
        here = f"{socket.gethostname()}:"
        return all(any(name.startswith(here) for name in present(queue)) for queue in queues)
    if what == "console":
        return is_listening(settings, what)
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from pellucid.client.connection import open_channel

    address = join_address(local_name(settings), settings.port_of(what))
    with open_channel(address, settings) as channel:
        stub = health_pb2_grpc.HealthStub(channel)
        reply = stub.Check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
    return reply.status == health_pb2.HealthCheckResponse.SERVING


if __name__ == "__main__":
    sys.exit(not is_healthy(load_settings(), *sys.argv[1:]))
