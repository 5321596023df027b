"""The web console: static files, and a bridge from their JSON to the services' gRPC."""

import ssl
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pellucid.errors import PellucidError
from pellucid.settings import Settings
from pellucid_services.console.bridge import Bridge, error_response
from pellucid_services.console.guard import Guard


def serve_console(settings: Settings) -> None:
    bridge = Bridge(settings)
    app = Starlette(
        routes=[
            Route("/api/upload", bridge.upload, methods=["POST"]),
            Route("/api/download/{digest}", bridge.download, methods=["POST"]),
            Route("/api/{service}/{rpc}", bridge.call, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ],
        middleware=[Middleware(Guard, settings)],
        exception_handlers={PellucidError: error_response},
    )
    uvicorn.run(
        app,
        host=settings.listen,
        port=settings.port_of("console"),
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=2,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=settings.tls_client_ca,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    )
