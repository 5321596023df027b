"""What the client needs of a transport. Generated stubs accept one in place of a gRPC channel."""

import abc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.longrunning.operations_proto_pb2 import Operation

from pellucid.api import Host
from pellucid.progress import Progress
from pellucid.v1.common_pb2 import File


class Channel(abc.ABC):
    @abc.abstractmethod
    def unary_unary(self, path: str, **codecs: Any) -> Callable[[Any], Any]: ...

    def unary_stream(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        return self.unary_unary(path, **codecs)

    def stream_unary(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        return self.unary_unary(path, **codecs)

    def stream_stream(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        return self.unary_unary(path, **codecs)

    @abc.abstractmethod
    def at(self, host: Host) -> "Channel":
        """This channel, with the services that every port has taken from `host`."""

    @abc.abstractmethod
    def store(self, content: Path | bytes, progress: Progress) -> File:
        """Make a large file available to handlers."""

    @abc.abstractmethod
    def fetch(self, digest: str) -> bytes: ...

    @abc.abstractmethod
    def follow(self, operation: Operation, timeout: float | None, progress: Progress) -> Operation:
        """The operation once it is done, or as it stands when the time is up."""

    @abc.abstractmethod
    def refresh(self, operation: Operation) -> Operation: ...

    @abc.abstractmethod
    def cancel(self, operation: Operation) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...
