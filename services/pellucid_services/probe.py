"""A container's health check: `python -m pellucid_services.probe SERVICE`, or `worker QUEUE`."""

import socket
import sys

from pellucid.api import HOSTS
from pellucid.listening import join_address, local_name
from pellucid.settings import Settings, load_settings

_TIMEOUT_SECONDS = 3


def is_healthy(settings: Settings, what: str, *queues: str) -> bool:
    if what == "worker":
        from pellucid.store.connection import connect
        from pellucid.store.queues import Queues

        present = Queues(connect(settings), settings).workers
        here = f"{socket.gethostname()}:"
        return all(any(name.startswith(here) for name in present(queue)) for queue in queues)
    port = settings.port + (*HOSTS, "console").index(what)
    if what == "console":
        with socket.create_connection((local_name(settings), port), _TIMEOUT_SECONDS):
            return True
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from pellucid.client.connection import open_channel

    with open_channel(join_address(local_name(settings), port), settings) as channel:
        stub = health_pb2_grpc.HealthStub(channel)
        reply = stub.Check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
    return reply.status == health_pb2.HealthCheckResponse.SERVING


if __name__ == "__main__":
    sys.exit(not is_healthy(load_settings(), *sys.argv[1:]))
