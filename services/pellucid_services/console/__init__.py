"""The web console."""

import socket
import time

from pellucid.settings import Settings


def serve_console(settings: Settings) -> None:  # TEMPORARY
    with socket.create_server((settings.listen, settings.port + 3)):
        time.sleep(1e9)
