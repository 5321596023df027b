"""The usual input of each feature, and one ten times its size."""

import functools
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import DATA
from pellucid import pgm, vision
from pellucid.pgm.tables import TableWriter

ROWS = 10_000
COLUMNS = 20
PHOTOS = 10
_FINDINGS = 8
# Fitted to Old Faithful. Fitting it here would spare the first fit its import of PyTorch.
_GEYSER = """
kind: hmm
states: [short, long]
start: [0.1, 0.9]
transitions: [[0.06, 0.94], [0.52, 0.48]]
emissions:
  - family: multivariate-normal
    columns: [eruptions, waiting]
    mean: [[2.04, 54.5], [4.29, 80.0]]
    covariance: [[[0.071, 0.456], [0.456, 33.9]], [[0.168, 0.914], [0.914, 35.8]]]
"""


@dataclass(frozen=True)
class Model:
    path: Path
    preset: str | None = None

    @property
    def name(self) -> str:
        """With its version, since optimising adds another."""
        return f"{self.path.stem}@1"

    @functools.cached_property
    def loaded(self) -> Any:
        """Loaded on first use, so that a feature's first call pays for it."""
        if self.preset:
            return vision.load_model(self.path, preset=self.preset)
        return pgm.read_model(self.path)


class Inputs:
    """Files of one size. Each is made when it is first asked for, outside any timing."""

    def __init__(self, folder: Path, scale: int) -> None:
        self.scale, self.folder = scale, folder / f"x{scale}"
        self.folder.mkdir(exist_ok=True)
        self.classifier = Model(DATA / "onnx/SqueezeNet_fp16.onnx", "caffe")
        self.detector = Model(DATA / "onnx/yolox_nano.onnx", "yolox")
        self.segmenter = Model(DATA / "onnx/deeplab_v3_1_default_1.onnx", "signed")
        self.digits = Model(DATA / "onnx/ImageClassifier.onnx", "unit")
        self.hepar = Model(DATA / "networks/bnlearn/hepar2.bif")
        self.network = self.hepar if scale == 1 else Model(DATA / "networks/bnlearn/munin2.bif")
        deep = Model(DATA / "onnx/yolov8n_int8.onnx", "yolov8")
        self.layered = self.classifier if scale == 1 else deep

    def output(self, suffix: str) -> Path:
        return self.folder / f"output{suffix}"

    def photo(self) -> Path:
        with Image.open(DATA / "photos/coco/images/000000000785.jpg") as photo:
            size = tuple(round(side * self.scale**0.5) for side in photo.size)
            return self._made("photo.jpg", lambda path: photo.resize(size).save(path, quality=90))

    def photos(self) -> Path:
        """A folder of photos with their labels."""

        def copy(folder: Path) -> None:
            folder.mkdir()
            source = DATA / "photos/imagenet"
            header, *rows = (source / "labels.tsv").read_text().splitlines()
            kept = [row for row in rows if row.endswith(".JPEG")][: PHOTOS * self.scale]
            (folder / "labels.tsv").write_text("\n".join([header, *kept]))
            for row in kept:
                shutil.copy(source / row.rpartition("\t")[2], folder)

        return self._made("photos", copy)

    def findings(self) -> tuple[dict[str, str], str]:
        """Evidence that can happen in `network`, and a variable to ask about."""
        network = pgm.read_network(self.network.path)
        case = network.sample(1)
        names = [network.names[position] for position in network.order]
        return {name: str(case[name][0]) for name in names[-_FINDINGS:]}, names[0]

    def cases(self, columns: int = COLUMNS) -> Path:
        """The last variables of hepar2, sampled."""

        def sample() -> dict[str, Any]:
            return _last(pgm.read_network(self.hepar.path).sample(ROWS * self.scale), columns)

        return self._table(f"cases-{columns}.csv", sample)

    def gaussian(self) -> Model:
        """Copies of arth150, side by side."""

        def repeat(path: Path) -> None:
            network = pgm.read_model(DATA / "networks/gaussian/arth150.json")
            variables = [
                pgm.GaussianVariable(
                    f"{copy}.{variable.name}",
                    variable.intercept,
                    {f"{copy}.{parent}": weight for parent, weight in variable.weights.items()},
                    variable.covariance,
                )
                for copy in range(self.scale)
                for variable in network.variables
            ]
            pgm.write_model(pgm.GaussianNetwork(variables), path)

        return Model(self._made(f"arth150-x{self.scale}.json", repeat))

    def measurements(self) -> Path:
        """The last variables of magic-niab, sampled."""

        def sample() -> dict[str, Any]:
            network = pgm.read_model(DATA / "networks/gaussian/magic-niab.json")
            return _last(network.sample_columns(ROWS * self.scale, 0), COLUMNS)

        return self._table("measurements.csv", sample)

    def hmm(self) -> Model:
        return Model(self._made("geyser.yaml", lambda path: path.write_text(_GEYSER)))

    def series(self) -> Path:
        """Eruptions of a geyser, sampled from `hmm`."""

        def sample() -> dict[str, Any]:
            drawn = self.hmm().loaded.sample_columns(ROWS * self.scale, 0)
            return {name: drawn[name] for name in ("eruptions", "waiting")}

        return self._table("series.csv", sample)

    def levels(self) -> Path:
        """A random walk, measured with noise."""
        steps, noise = np.random.default_rng(0).normal(size=(2, ROWS * self.scale // 10))
        return self._table("levels.csv", lambda: {"level": steps.cumsum() + 3 * noise})

    def _table(self, name: str, columns: Callable[[], dict[str, Any]]) -> Path:
        def write(path: Path) -> None:
            named = columns()
            with TableWriter(path, list(named)) as writer:
                writer.write(list(named.values()))

        return self._made(name, write)

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            make(path)
        return path


def _last(columns: dict[str, Any], count: int) -> dict[str, Any]:
    return dict(list(columns.items())[-count:])
