"""What a handler may ask of the place where it runs: a service, a worker, or a user's process."""

import abc
import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from google.protobuf.descriptor import ServiceDescriptor

from pellucid.api import Family
from pellucid.cache import SizedCache
from pellucid.errors import PellucidError, PermissionDeniedError
from pellucid.logs import caller
from pellucid.settings import Settings
from pellucid.v1 import catalog_pb2
from pellucid.v1.common_pb2 import CardOverrides, File

if TYPE_CHECKING:
    from pellucid.client import Client
    from pellucid.vision import Model

AnyModel = TypeVar("AnyModel")
_VARIANTS_KEPT = 8


@dataclasses.dataclass(frozen=True)
class Loaded(Generic[AnyModel]):
    """A model in memory. `name` is `name@version`, or the path or hub id that it was given by."""

    model: AnyModel
    name: str
    path: Path
    family: Family
    variants: "SizedCache[bytes, Loaded[AnyModel]]" = dataclasses.field(
        default_factory=lambda: SizedCache(_VARIANTS_KEPT, lambda _: 1)
    )


class Context(abc.ABC):
    def __init__(self, settings: Settings, client_for: Callable[[str], "Client"]) -> None:
        self.settings = settings
        self.client_for = client_for

    def vision_model(self, reference: str, card: CardOverrides | None = None) -> "Loaded[Model]":
        loaded = self.load(reference, "vision")
        if card is None or not (key := card.SerializeToString()):
            return loaded

        def vary() -> "Loaded[Model]":
            model = loaded.model.with_card(self.card_fields(card))
            return Loaded(model, loaded.name, loaded.path, "vision")

        return loaded.variants.get(key, vary)

    def probabilistic_model(self, reference: str) -> Loaded[Any]:
        return self.load(reference, "probabilistic")

    def card_fields(self, card: CardOverrides) -> dict[str, Any]:
        from pellucid.vision.overrides import parse_overrides

        def sent(file: File) -> tuple[str, bytes] | None:
            return (file.name, self.read(file)) if file.WhichOneof("source") else None

        return parse_overrides(card.preset or None, sent(card.card), sent(card.labels))

    def read(self, file: File) -> bytes:
        return self._read_stored(file.digest) if file.digest else file.data

    @contextlib.contextmanager
    def path_of(self, file: File) -> Iterator[Path]:
        """The file on this disk, under its own name, for as long as the block lasts."""
        name = PurePosixPath(file.name.replace("\0", "")).name[-60:].lstrip(".") or "file"
        with tempfile.TemporaryDirectory(dir=self._scratch()) as folder:
            path = Path(folder, name)
            if file.digest:
                self._place_stored(file.digest, path)
            else:
                path.write_bytes(file.data)
            try:
                yield path
            except PellucidError as error:
                error.args = (str(error).replace(f"{folder}/", ""),)
                raise

    def check_may_change_models(self) -> None:
        if not caller.get().may_change_models:
            raise PermissionDeniedError(
                "Changing models needs the admin token. Set PELLUCID_ADMIN_TOKEN, to the same "
                "value for the services and the client."
            )

    @abc.abstractmethod
    def load(self, reference: str, family: Family) -> Loaded[Any]: ...

    @abc.abstractmethod
    def describe_model(self, reference: str) -> catalog_pb2.Model: ...

    @abc.abstractmethod
    def list_models(self) -> list[catalog_pb2.Model]: ...

    @abc.abstractmethod
    def add_model(
        self, name: str, family: "catalog_pb2.Family.ValueType", files: Mapping[str, Path | bytes]
    ) -> catalog_pb2.Model:
        """Check a model and store it in the catalog. Its own file comes first in `files`."""

    @abc.abstractmethod
    def _read_stored(self, digest: str) -> bytes: ...

    @abc.abstractmethod
    def _place_stored(self, digest: str, path: Path) -> None: ...

    @abc.abstractmethod
    def _scratch(self) -> Path | None: ...


class Handler:
    """Handles one service. Each rpc is a method, named in snake case, of a request and a progress.

    A job's method returns the job's result, and has an `admit_` twin that picks its queue.
    """

    service: ClassVar[ServiceDescriptor]

    def __init__(self, context: Context) -> None:
        self.context = context

    def warm_up(self) -> None:
        """Do now what would otherwise slow the first call."""
