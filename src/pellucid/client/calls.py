"""What every group of client calls is built on."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, overload

import msgspec
from google.protobuf.message import Message

from pellucid.api import Host
from pellucid.client.channel import Channel
from pellucid.client.job import Job
from pellucid.client.notebook import draw_in_notebooks
from pellucid.client.sources import Source, display_name, existing_file
from pellucid.errors import UnavailableError
from pellucid.progress import Progress, silent
from pellucid.retries import retrying
from pellucid.v1.common_pb2 import CardOverrides, File

CardSource = Source | Mapping[str, Any]
LabelsSource = Source | Sequence[str]
Stub = TypeVar("Stub")
Response = TypeVar("Response", bound=Message)
Result = TypeVar("Result")

INLINE_BYTES = 16 * 2**20  # Of the files in one request. The rest are uploaded.
_SUBMIT_SECONDS = 0.5
_UPLOADS_AT_ONCE = 4  # Each mostly waits for the server's disk.


class Calls:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stubs: dict[tuple[Any, Host | None], Any] = {}

    def attach(
        self, source: Source, inline_bytes: int = INLINE_BYTES, progress: Progress = silent
    ) -> File:
        """A path or bytes as a `File`. One larger than `inline_bytes` is uploaded in chunks."""
        if isinstance(source, File):
            return source
        if isinstance(source, bytes):
            if len(source) <= inline_bytes:
                return File(data=source)
            return self._channel.store(source, progress)
        path = existing_file(source)
        if not path.is_file():  # A pipe has no size, and can be read once.
            file = self.attach(path.read_bytes(), inline_bytes, progress)
        elif path.stat().st_size <= inline_bytes:
            file = File(data=path.read_bytes())
        else:
            file = self._channel.store(path, progress)
        file.name = display_name(source)
        return file

    def attach_all(self, sources: Iterable[Source], progress: Progress = silent) -> list[File]:
        """Files for one request, with as many uploaded as keeps the request small."""
        sources, files, room = list(sources), list[File](), INLINE_BYTES
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            for start in range(0, len(sources), _UPLOADS_AT_ONCE):
                group = sources[start : start + _UPLOADS_AT_ONCE]
                files += pool.map(self.attach, group, [room // len(group)] * len(group))
                room -= sum(len(file.data) for file in files[start:])
                progress(len(files) / len(sources), files[-1].name)
        return files

    def read(self, file: File) -> bytes:
        """The bytes of a `File` in a result."""
        return self._channel.fetch(file.digest) if file.digest else file.data

    def card(
        self,
        preset: str | None = None,
        card: CardSource | None = None,
        labels: LabelsSource | None = None,
    ) -> CardOverrides | None:
        """Changes to a model's card, as a request carries them."""
        if preset is None and card is None and labels is None:
            return None
        return CardOverrides(
            preset=preset or "",
            card=self._attach_data(card, "card.json"),
            labels=self._attach_data(labels, "labels.json"),
        )

    def _attach_data(self, given: Any, name: str) -> File | None:
        if given is None:
            return None
        if isinstance(given, str | os.PathLike | bytes | File):
            return self.attach(given)
        return File(name=name, data=msgspec.json.encode(given))

    def _stub(self, stub: Callable[[Any], Stub], host: Host | None = None) -> Stub:
        if (stub, host) not in self._stubs:
            draw_in_notebooks(stub)
            self._stubs[stub, host] = stub(self._channel.at(host) if host else self._channel)
        return self._stubs[stub, host]

    @overload
    def _submit(self, rpc: Any, request: Any, response: type[Response]) -> Job[Response]: ...

    @overload
    def _submit(
        self, rpc: Any, request: Any, response: type[Response], wrap: Callable[[Response], Result]
    ) -> Job[Result]: ...

    def _submit(
        self, rpc: Any, request: Any, response: Any, wrap: Any = lambda message: message
    ) -> Job[Any]:
        request.request_id = request.request_id or secrets.token_hex(16)  # Makes a repeat safe.
        operation = retrying(_SUBMIT_SECONDS, (UnavailableError,))(rpc, request)
        return Job(self._channel, operation, lambda packed: wrap(response.FromString(packed.value)))
