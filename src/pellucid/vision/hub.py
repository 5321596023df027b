"""Models from the Hugging Face hub, converted once and kept as folders of model files."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from filelock import FileLock

from pellucid.errors import (
    InvalidInputError,
    NotFoundError,
    PellucidError,
    UnavailableError,
    UnsupportedError,
    require_extra,
)
from pellucid.settings import load_settings
from pellucid.vision.files import GRAPH_NAME, choose_graph, external_locations, read_graph
from pellucid.vision.labels import read_document, read_labels
from pellucid.vision.resnet import build_resnet, is_plain_resnet

_CACHE_FORMAT = "v1"
_ID = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?(?:/(?P<file>.+\.onnx))?"
)
_SIDECARS = ("config.json", "preprocessor_config.json", "card.yaml", "labels.txt")
_WEIGHTS = "model.safetensors"
# timm's configs leave out ImageNet's class names, and this one lists them.
_IMAGENET_NAMES_REPO = "microsoft/resnet-50"
_IMAGENET_CLASSES = 1000


def fetch_model(hub_id: str) -> Path:
    """The graph of `owner/repo[@revision][/path/file.onnx]`. Once cached, it needs no network."""
    if not (parts := _ID.fullmatch(hub_id)) or len(hub_id) > 200:
        raise InvalidInputError(
            f"hf:{hub_id[:200]} is not a hub id. Write hf:owner/repo, and if need be add "
            "@revision or /path/file.onnx."
        )
    cache = load_settings().home_path / "hub" / _CACHE_FORMAT
    folder = cache / quote(hub_id.replace("/", "--"), safe="@")
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=cache) as scratch:
            if not folder.is_dir():
                draft = Path(scratch, "model")
                draft.mkdir()
                _assemble(_Repo(parts["repo"], parts["revision"]), parts["file"], draft)
                draft.rename(folder)  # Whole, or not there at all.
    return folder / GRAPH_NAME


@dataclass(frozen=True)
class _Repo:
    name: str
    revision: str | None = None

    def files(self) -> list[str]:
        from huggingface_hub import list_repo_files

        with self._explaining_errors():
            return list_repo_files(self.name, revision=self.revision)

    def download(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        with self._explaining_errors():
            return Path(hf_hub_download(self.name, file, revision=self.revision))

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except PellucidError:
            raise
        except Exception as error:  # Connection errors are of the hub client's HTTP library.
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403, 404) or isinstance(error, ValueError):
                raise NotFoundError(
                    f"The hub has no {self.name} that you may read, or not that revision or file. "
                    "Check the id; for a private or gated model, set HF_TOKEN."
                ) from None
            raise UnavailableError(
                f"Cannot fetch {self.name} from the hub ({type(error).__name__}). "
                "Check the connection and try again, or give a local ONNX file."
            ) from None


def _assemble(repo: _Repo, file: str | None, folder: Path) -> None:
    files = repo.files()
    graphs = [name for name in files if name.endswith(".onnx")]
    graph = file or (choose_graph(graphs, f"hf:{repo.name}") if graphs else None)
    beside = PurePosixPath(graph or "").parent
    for name in _SIDECARS:
        if found := next((path for path in (str(beside / name), name) if path in files), None):
            shutil.copyfile(repo.download(found), folder / name)
    config = read_document(folder / "config.json") if (folder / "config.json").exists() else {}

    if graph is not None:
        shutil.copyfile(repo.download(graph), folder / GRAPH_NAME)
        for location in external_locations(read_graph(folder / GRAPH_NAME)):
            (folder / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(repo.download(str(beside / location)), folder / location)
    elif is_plain_resnet(config) and _WEIGHTS in files:
        _convert_resnet(repo.download(_WEIGHTS), folder / GRAPH_NAME)
    elif "pretrained_cfg" in config or "preprocessor_config.json" in files:
        _export(repo, files, folder / GRAPH_NAME)
    else:
        raise UnsupportedError(
            f"hf:{repo.name} holds no ONNX file, and is not a timm or transformers vision model. "
            "Export it to ONNX yourself and give that file."
        )

    trained = config.get("pretrained_cfg")
    is_named = (
        "labels.txt" in files or config.get("label_names") or (trained or {}).get("label_names")
    )
    if trained and not is_named and config.get("num_classes") == _IMAGENET_CLASSES:
        listing = _Repo(_IMAGENET_NAMES_REPO).download("config.json")
        (folder / "labels.txt").write_text("\n".join(read_labels(listing)), encoding="utf-8")


def _export(repo: _Repo, files: list[str], destination: Path) -> None:
    from pellucid.vision.export import export_folder

    require_extra("torch", "export")  # Before the weights are downloaded.
    wanted = [name for name in files if name.endswith((".json", ".safetensors"))]
    if not any(name.endswith(".safetensors") for name in wanted):
        raise UnsupportedError(
            f"hf:{repo.name} has no safetensors weights, and pickled ones can run code. "
            "Choose a revision that has them, or export it to ONNX yourself."
        )
    with tempfile.TemporaryDirectory() as snapshot:
        for name in wanted:
            if "/" not in name:
                Path(snapshot, name).symlink_to(repo.download(name))
        export_folder(Path(snapshot), destination)


def _convert_resnet(weights: Path, destination: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        destination.write_bytes(build_resnet(load_file(weights)).SerializeToString())
    except (KeyError, SafetensorError) as error:
        raise UnsupportedError(
            f"These are not the weights of a ResNet with a classifier ({error}). "
            "Export the model to ONNX yourself and give that file."
        ) from None
