"""The four ways to one feature."""

import http.client
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.paths.inputs import Model
from pellucid import Client


class Console:
    """Makes the calls that the console's page makes, on one kept connection."""

    def __init__(self, address: str) -> None:
        self._connection = http.client.HTTPConnection(address)

    def reconnect(self) -> None:
        """The server drops a connection that has been idle for some seconds."""
        self._connection.close()

    def call(self, rpc: str, **request: object) -> Any:
        return self._post(rpc, json.dumps(request).encode())

    def upload(self, path: Path, name: str = "") -> dict[str, str]:
        return {"name": name or path.name, **self._post("upload", path.read_bytes())}

    def job(self, rpc: str, **request: object) -> Any:
        job = self.call(rpc, **request)
        while not job["done"]:
            job = self.call("Operations/WaitOperation", name=job["name"], timeout="5s")
        return job["response"]

    def _post(self, path: str, body: bytes) -> Any:
        self._connection.request("POST", f"/api/{path}", body, {"x-pellucid-console": "1"})
        response = self._connection.getresponse()
        answer = json.load(response)
        if response.status != http.HTTPStatus.OK:
            raise RuntimeError(answer["message"])
        return answer


@dataclass(frozen=True)
class Ways:
    """Each does the same work. A `Model` in `command` stands for its file, or its catalog name."""

    library: Callable[[], object]
    grpc: Callable[[Client], object]
    command: Sequence[object]
    console: Callable[[Console, str], object] | None = None  # Given the model's catalog name.
    on_files: Sequence[object] = ()  # The command with no stack, where it is another.

    @property
    def models(self) -> list[Model]:
        return models_in(self.command)


def models_in(command: Sequence[object]) -> list[Model]:
    return [word for word in command if isinstance(word, Model)]


def flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
