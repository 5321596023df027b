"""The private Redis of a stack."""

import os
import shutil

from pellucid.errors import ConflictError, UnavailableError
from pellucid.settings import Settings
from pellucid.store.connection import private_socket


def redis_command(settings: Settings) -> list[str]:
    """No TCP port, and every write on disk before it is acknowledged."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise UnavailableError(
            "redis-server is not installed. Run `sudo apt install redis-server` or "
            "`brew install redis`, or set PELLUCID_REDIS_URL to a running Redis."
        )
    folder, socket = settings.home_path / "redis", private_socket(settings)
    for private in (folder, socket.parent):
        private.mkdir(mode=0o700, exist_ok=True)
        if private.lstat().st_uid != os.geteuid():
            raise ConflictError(f"{private} belongs to another user. Choose another PELLUCID_HOME.")
    options = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "700",
        "dir": str(folder),
        "save": "",
        "appendonly": "yes",
        "appendfsync": "always",
        "maxmemory-policy": "noeviction",
    }
    return [program, *(word for name, value in options.items() for word in (f"--{name}", value))]
