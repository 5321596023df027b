"""The connection to Redis, with its failures as our errors."""

import hashlib
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from pellucid.errors import InvalidInputError, OverloadedError, UnavailableError
from pellucid.settings import Settings

PREFIX = "pellucid:1:"  # The number is the version of the stored layout.
TIMEOUT_SECONDS = 5
_MAX_SOCKET_PATH = 100


class Connection(redis.Redis):
    def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*args, **options)
        except redis.AuthenticationError:
            raise UnavailableError(
                "Redis refused the password. Correct PELLUCID_REDIS_URL."
            ) from None
        except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError):
            raise UnavailableError(
                "Redis cannot be reached, so the catalog and jobs are out of service. Loaded "
                "models still answer. Try again shortly."
            ) from None
        except redis.ResponseError as error:
            if isinstance(error, redis.OutOfMemoryError) or "MISCONF" in str(error):
                raise OverloadedError(
                    "Redis is out of memory or disk space. Free some, then try again."
                ) from None
            raise


class Scripts:
    """The functions of one Lua file beside this module. Each call is atomic."""

    def __init__(self, connection: Connection, name: str, settings: Settings) -> None:
        folder = files(__package__)
        source = "\n".join((folder / f"{part}.lua").read_text() for part in ("shared", name))
        self._script = connection.register_script(f"{source}\nreturn api[ARGV[3]](unpack(ARGV, 4))")
        self._grace = settings.upload_seconds

    def __call__(self, function: str, *arguments: bytes | str | float) -> Any:
        return self._script(args=[PREFIX, self._grace, function, *arguments])


def private_socket(settings: Settings) -> Path:
    """Where the Redis that `pellucid up` starts listens."""
    path = settings.home_path / "redis" / "socket"
    if len(bytes(path)) <= _MAX_SOCKET_PATH and not {*"%?#"} & {*str(path)}:
        return path
    # The system limits a socket's path, and it must fit in a URL.
    name = hashlib.sha256(bytes(path)).hexdigest()[:16]
    return Path(tempfile.gettempdir()) / f"pellucid-{name}" / "socket"


def redis_url(settings: Settings) -> str:
    return settings.redis_url or f"unix://{private_socket(settings)}"


def connect(settings: Settings) -> Connection:
    try:
        pool = redis.ConnectionPool.from_url(
            redis_url(settings),
            protocol=2,
            max_connections=4096,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=2,
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError:
        raise InvalidInputError(
            "PELLUCID_REDIS_URL is not valid. Write it as redis://:password@host:6379/0."
        ) from None
    return Connection(connection_pool=pool)
