"""The patches of some photos that excite a channel most."""

import heapq
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError, UnsupportedError
from pellucid.explain.options import check_options
from pellucid.explain.sheet import contact_sheet
from pellucid.explain.synthesis.filters import feature_planes
from pellucid.explain.synthesis.options import MAX_PHOTOS, Patches, within
from pellucid.explain.synthesis.result import Panel, Synthesis
from pellucid.explain.synthesis.survey import check_channels, survey
from pellucid.progress import Progress, part_of, silent
from pellucid.threads import budget
from pellucid.vision import Model
from pellucid.vision.geometry import Placement
from pellucid.vision.images import ImageSource, Photo
from pellucid.vision.inspection import inspect
from pellucid.vision.layers import Layer, find_layer
from pellucid.vision.paths import list_images

_DEPTH = 0.3
_SIDE = 112
_SEARCH_SHARE = 0.9


class _Peak(NamedTuple):
    value: float
    earliness: int  # Minus the photo's position, so that the first wins a tie.
    row: int
    column: int


def check_photo_count(count: int) -> None:
    if not count:
        raise InvalidInputError("There are no photos to search. Give at least one.")
    within(MAX_PHOTOS, count, "photos")


def top_patches(
    model: Model,
    photos: str | os.PathLike[str] | Sequence[ImageSource | Callable[[], ImageSource]],
    *,
    progress: Progress = silent,
    **options: Any,
) -> Synthesis:
    """A row for each channel, of its `top` patches: at most one a photo, strongest first.

    `photos` is a folder or a list, in which a function may fetch a photo. Only the best places so
    far are kept, and their photos are read again at the end. `options.Patches` has the options.
    """
    plan = check_options(Patches, options)
    sources = list_images(Path(photos)) if isinstance(photos, str | os.PathLike) else photos
    check_photo_count(len(sources))
    (layer,) = survey(model, [plan.layer]).choose(plan.depth, _DEPTH)
    channels = [n for n in plan.wanted if plan.channels or n < layer.channels]
    check_channels(channels, layer.channels, layer.name)
    fields = find_layer(inspect(model), layer.name)
    if fields.grid is None:
        raise UnsupportedError(
            f"The units of {layer.name!r} have no receptive field short of the whole photo, so "
            "there are no patches to cut. Name a convolutional layer."
        )

    def read(index: int) -> ImageSource:
        photo = sources[index]
        return photo() if callable(photo) else photo

    def peaks(index: int) -> list[_Peak] | PellucidError:
        try:
            planes = feature_planes(model, read(index), layer)[channels]
        except (InvalidInputError, LimitExceededError) as error:
            return error
        return [_Peak(float(p.max()), -index, *divmod(int(p.argmax()), p.shape[1])) for p in planes]

    best: list[list[_Peak]] = [[] for _ in channels]
    skipped = {}
    for index, found in enumerate(budget().map(peaks, range(len(sources)))):
        progress(_SEARCH_SHARE * index / len(sources), f"photo {index + 1} of {len(sources)}")
        if isinstance(found, PellucidError):
            skipped[index] = found.with_traceback(None)
            continue
        for heap, peak in zip(best, found, strict=True):
            heapq.heappush(heap, peak)
            if len(heap) > plan.top:
                heapq.heappop(heap)
    if len(skipped) == len(sources):
        raise skipped[0]

    def cut(winner: tuple[int, _Peak]) -> tuple[Image.Image, Panel]:
        channel, peak = winner
        photo = Photo(read(-peak.earliness))
        box = _box(fields, peak, model.place(*photo.size))
        patch = photo.decode().crop(box)
        patch.thumbnail((_SIDE, _SIDE))
        return patch, Panel(f"channel {channel}", channel, peak.value, None, -peak.earliness, box)

    rows = zip(channels, best, strict=True)
    winners = [(channel, peak) for channel, heap in rows for peak in sorted(heap, reverse=True)]
    tiles, panels, cutting = [], [], part_of(progress, _SEARCH_SHARE, 1)
    for done, (patch, panel) in enumerate(budget().map(cut, winners)):
        cutting(done / len(winners), "cutting out the patches")
        tiles.append((patch, f"{panel.label}: {panel.value:.3g}"))
        panels.append(panel)
    sheet = contact_sheet(tiles, _SIDE, columns=len(best[0]))
    return Synthesis(np.array(sheet), [layer.name], panels, skipped=skipped)


def _box(fields: Layer, peak: _Peak, placement: Placement) -> tuple[int, int, int, int]:
    """A unit's receptive field in the photo, less what the model did not see. Never empty."""
    corners = placement.to_photo(np.reshape(fields.box(peak.row, peak.column) or (), (2, 2)))
    low, high = np.reshape(placement.covered(placement.photo_size), (2, 2))
    start = np.clip(np.floor(corners[0]), low, high - 1)
    x1, y1, x2, y2 = map(int, (*start, *np.clip(np.ceil(corners[1]), start + 1, high)))
    return x1, y1, x2, y2
