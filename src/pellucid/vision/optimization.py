"""An int8 version of a model, calibrated on some of a user's photos and judged on the others."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, LimitExceededError, NotFoundError, PellucidError
from pellucid.progress import Progress, silent
from pellucid.threads import budget
from pellucid.vision.agreement import measure_for
from pellucid.vision.card import METADATA_KEY, card_fields
from pellucid.vision.datasets import StoredImage, fetch
from pellucid.vision.files import GRAPH_NAME
from pellucid.vision.images import Photo
from pellucid.vision.model import Model, load_model
from pellucid.vision.paths import list_images
from pellucid.vision.quantization import quantize
from pellucid.vision.tuning import trials

ORIGIN_KEY = "pellucid.optimized_from"
MIN_PHOTOS = 10
MAX_CALIBRATION_PHOTOS = 64
MAX_TEST_PHOTOS = 1000
DEFAULT_MIN_AGREEMENT = 0.9
_MIN_LARGE_JPEGS = 5
_GOOD_AGREEMENT = 0.97


@dataclass(frozen=True)
class Optimized:
    """`data` is an ONNX file that carries its card. Times are of one run, on one core."""

    data: bytes
    agreement: float
    agreement_of: str
    original_ms: float
    optimized_ms: float
    calibration_photos: int
    test_photos: int
    reduced_jpeg: bool
    reduced_jpeg_reason: str
    skipped: dict[int, PellucidError]  # By position among the photos given.


def optimize(
    model: Model,
    photos: Sequence[StoredImage] | str | os.PathLike[str],
    *,
    name: str = "",
    min_agreement: float = DEFAULT_MIN_AGREEMENT,
    progress: Progress = silent,
) -> Optimized:
    """Quantise `model`, which is called `name`, on a folder or a list of photos.

    Refuses a result that agrees too little with it.
    """
    if isinstance(photos, str | os.PathLike):
        photos = list_images(Path(photos))
    check_request(len(photos), min_agreement)
    model.network.require_rewritable()
    model.card.require_scaling()
    supply = _Supply(model, photos)
    wanted = min(max(len(photos) // 4, MIN_PHOTOS // 2), MAX_CALIBRATION_PHOTOS)

    def samples() -> Iterator[dict[str, NDArray[Any]]]:
        for count, (_, tensor) in enumerate(supply.take(wanted)):
            progress(0.3 * count / wanted, "Calibrating")
            yield model.feeds(tensor)
        supply.require(supply.taken, wanted)

    with tempfile.TemporaryDirectory(prefix="pellucid-optimize-") as folder:
        proto = quantize(model.proto(), samples(), Path(folder))
        path = Path(folder, "candidate", GRAPH_NAME)
        path.parent.mkdir()
        path.write_bytes(_with_card(proto, model, name, reduced_jpeg=False))
        candidate = load_model(path)
        full, reduced, large = _compare(model, candidate, supply, progress)
        supply.require(len(full), MIN_PHOTOS // 2)
        progress(0.95, "Timing")
        original_ms, optimized_ms = _time_side_by_side([model, candidate], supply.latest)

    use_reduced, reason = _judge_reduced(full[large], reduced[large])
    agreement = _share(reduced if use_reduced else full)
    measure = measure_for(model).name
    if agreement is None:
        raise InvalidInputError(
            "Neither version found anything in these photos, so they cannot be compared. Check the "
            "preset, and give photos of the kind the model is for."
        )
    if agreement < min_agreement:
        raise InvalidInputError(
            f"The int8 version agrees with the original on only {agreement:.1%} ({measure}, "
            f"{len(full)} photos), at {original_ms / optimized_ms:.1f} times its speed, so it was "
            f"not kept. Give more typical photos, or lower --min-agreement from {min_agreement:g}."
        )
    return Optimized(
        data=_with_card(proto, model, name, use_reduced),
        agreement=agreement,
        agreement_of=measure,
        original_ms=original_ms,
        optimized_ms=optimized_ms,
        calibration_photos=wanted,
        test_photos=len(full),
        reduced_jpeg=use_reduced,
        reduced_jpeg_reason=reason,
        skipped=supply.skipped,
    )


def check_request(photos: int, min_agreement: float) -> None:
    if photos < MIN_PHOTOS:
        raise InvalidInputError(
            f"Optimising needs at least {MIN_PHOTOS} photos, and {photos} were given. A few "
            "hundred like those the model will see are best."
        )
    if not 0 <= min_agreement <= 1:
        raise InvalidInputError(f"min_agreement must be from 0 to 1, not {min_agreement}.")


class _Supply:
    """Each distinct, readable photo once, shuffled, since folders are often sorted by class."""

    def __init__(self, model: Model, photos: Sequence[StoredImage]) -> None:
        self.skipped: dict[int, PellucidError] = {}
        self.taken = 0
        self.latest = b""
        self.left = np.random.default_rng(0).permutation(len(photos)).tolist()
        self._model = model
        self._photos = photos
        self._seen: set[bytes] = set()

    def take(self, count: int) -> Iterator[tuple[bytes, NDArray[Any]]]:
        goal = self.taken + count
        while self.left and self.taken < goal:
            position = self.left.pop()
            try:
                data = fetch(self._photos[position])
                if (digest := hashlib.sha256(data).digest()) in self._seen:
                    raise InvalidInputError("It is a copy of another of the photos.")
                tensor = self._model.prepare(data).tensor
            except (InvalidInputError, LimitExceededError, NotFoundError) as error:
                self.skipped[position] = error
                continue
            self._seen.add(digest)
            self.taken, self.latest = self.taken + 1, data
            yield data, tensor

    def require(self, got: int, least: int) -> None:
        if got < least:
            raise InvalidInputError(
                f"Only {self.taken} of the photos can be used, which is too few to calibrate on "
                f"some and test on others. Add more. One that was left out: "
                f"{next(iter(self.skipped.values()))}"
            )


def _compare(
    original: Model, candidate: Model, supply: _Supply, progress: Progress
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
    """For each photo: (agreed, out of) decoded in full, the same decoded at reduced scale, and
    whether it is a JPEG large enough for those to differ."""
    measure, hasty = measure_for(original), candidate.with_card({"reduced_jpeg": True})

    def judge(photo: bytes) -> tuple[float, ...]:
        truth = measure.answer(original, photo)
        full = reduced = measure.compare(original, truth, measure.answer(candidate, photo))
        opened = Photo(photo)
        small = opened.decode(original.place(*opened.size).resized_size)
        if large := small.height < opened.size[0]:
            reduced = measure.compare(original, truth, measure.answer(hasty, photo))
        return (*full, *reduced, large)

    count = min(len(supply.left), MAX_TEST_PHOTOS)
    rows: list[tuple[float, ...]] = []
    for row in budget().map(judge, (photo for photo, _ in supply.take(count))):
        progress(0.3 + 0.65 * len(rows) / count, "Comparing")
        rows.append(row)
    table = np.array(rows, np.float64).reshape(-1, 5)
    return table[:, :2], table[:, 2:4], table[:, 4].astype(bool)


def _judge_reduced(full: NDArray[np.float64], reduced: NDArray[np.float64]) -> tuple[bool, str]:
    with_it, without = _share(reduced), _share(full)
    if len(full) < _MIN_LARGE_JPEGS or with_it is None or without is None:
        return False, f"only {len(full)} test photos are JPEGs large enough to try it on"
    reason = (
        f"on {len(full)} large JPEGs, agreement is {with_it:.1%} with it and {without:.1%} without"
    )
    return with_it >= min(without, _GOOD_AGREEMENT), reason


def _share(counts: NDArray[np.float64]) -> float | None:
    agreed, total = counts.sum(axis=0).tolist()
    return agreed / total if total else None


def _time_side_by_side(models: Sequence[Model], photo: bytes) -> list[float]:
    contenders = [(model.session, model.feeds(model.prepare(photo).tensor)) for model in models]
    with budget():
        return [1000 * seconds for seconds, _ in trials(*contenders)]


def _with_card(proto: onnx.ModelProto, original: Model, name: str, reduced_jpeg: bool) -> bytes:
    """The file, carrying the original's card so that it needs no preset or labels beside it."""
    card = card_fields(original.card) | {"reduced_jpeg": reduced_jpeg}
    origin = name or original.path.name
    metadata = original.network.metadata | {METADATA_KEY: json.dumps(card), ORIGIN_KEY: origin}
    onnx.helper.set_model_props(proto, metadata)
    return proto.SerializeToString()
