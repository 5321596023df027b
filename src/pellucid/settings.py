"""Settings, each read from the environment variable `PELLUCID_<NAME>`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from pellucid.api import SERVERS
from pellucid.errors import InvalidInputError

LAST_FIRST_PORT = 2**16 - len(SERVERS)  # The other servers take the ports after it.
_PREFIX = "PELLUCID_"
Positive = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Port = Annotated[int, msgspec.Meta(gt=0, le=LAST_FIRST_PORT)]
Token = Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]


class Settings(msgspec.Struct, frozen=True, rename=lambda name: _PREFIX + name.upper()):
    """docs/deployment.md describes each field."""

    home: str = "~/.pellucid"

    address: str | None = None
    vision_address: str | None = None
    explain_address: str | None = None
    query_address: str | None = None

    listen: str = "127.0.0.1"
    port: Port = 50051
    metrics_port: Port | None = None
    console_hosts: str = ""
    redis_url: str | None = None
    blob_url: str | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    token: Token | None = None
    admin_token: Token | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None
    tls_client_ca: str | None = None
    tls_client_cert: str | None = None
    tls_client_key: str | None = None

    threads: Positive | None = None
    execution_provider: str = "CPUExecutionProvider"
    tuning: bool = True
    model_cache_mb: Positive = 2048
    graph_cache_mb: Positive = 800
    query_memory_mb: Positive = 4096
    max_calls: Positive = 32
    max_queued_jobs: Positive = 10_000
    max_upload_mb: Positive = 8192
    reserved_disk_mb: Positive = 256
    check_memory_mb: Positive = 8192
    check_seconds: Seconds = 120
    worker_memory_mb: Positive = 8192
    job_seconds: Seconds = 6 * 3600
    lease_seconds: Seconds = 15
    sweep_seconds: Seconds = 2
    result_seconds: Seconds = 24 * 3600
    upload_seconds: Seconds = 3600
    drain_seconds: Seconds = 20

    def __repr__(self) -> str:
        return f"Settings(home={self.home!r}, ...)"  # Tokens and URLs are secrets.

    def port_of(self, server: str) -> int:
        return self.port + SERVERS.index(server)

    def pointed_at(self, address: str) -> "Settings":
        """These settings, with clients sent to the stack whose vision service is at `address`."""
        return msgspec.structs.replace(
            self, address=address, vision_address=None, explain_address=None, query_address=None
        )

    @property
    def home_path(self) -> Path:
        return Path(self.home).expanduser().absolute()

    @property
    def address_file(self) -> Path:
        """Where `pellucid up` says where it listens."""
        return self.home_path / "address"


def load_settings() -> Settings:
    given = {
        name: value for name, value in os.environ.items() if name.startswith(_PREFIX) and value
    }
    try:
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"A setting is not valid: {error}. Correct or unset it.") from None


def read_pem(path: str | None) -> bytes | None:
    """The certificate or key that a TLS setting names."""
    try:
        return Path(path).expanduser().read_bytes() if path else None
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read {path}: {error.strerror}. Correct the TLS setting that names it."
        ) from None
