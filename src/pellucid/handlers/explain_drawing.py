"""Drawing the maps that a job returned."""

from collections.abc import Callable
from pathlib import PurePath

import numpy as np
from PIL import Image

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.explain.methods import METHODS, method_name
from pellucid.explain.overlay import draw_overlay
from pellucid.explain.sheet import TILE_SIDE, contact_sheet
from pellucid.handlers.explain_messages import PLACEMENT_FIELDS, read_rectangle
from pellucid.progress import Progress
from pellucid.threads import budget
from pellucid.v1 import explain_pb2 as pb
from pellucid.v1.common_pb2 import File
from pellucid.vision.drawing import short_label
from pellucid.vision.geometry import Placement
from pellucid.vision.images import MAX_PIXELS, Photo, Pixels, encode_image

MAX_SHEET_PIXELS = 20_000_000  # 305 tiles of the usual size.


def draw(
    request: pb.DrawExplanationsRequest, read: Callable[[File], bytes], progress: Progress
) -> bytes:
    items = [item for item in request.images if item.explanations]
    count = sum(len(item.explanations) for item in items)
    side = request.max_side or (TILE_SIDE if count > 1 else None)
    if request.max_side < 0 or not count:
        raise InvalidInputError("Give at least one map to draw, and a max_side of 0 or more.")
    if count > 1 and count * max(side or 0, TILE_SIDE // 2) ** 2 > MAX_SHEET_PIXELS:
        raise LimitExceededError(
            f"A sheet of {count} tiles of {side} pixels is over the limit of "
            f"{MAX_SHEET_PIXELS // 10**6} megapixels. Draw fewer, or smaller."
        )

    def tiles_of(item: pb.ExplainedImage) -> list[tuple[Image.Image, str]]:
        photo = Photo(read(item.image))
        placement = _placement(item.placement, photo.size)
        pixels = np.asarray(photo.decode((side, side) if side else None))
        return [
            (_overlay(pixels, placement, why, side), _caption(item.image.name, why))
            for why in item.explanations
        ]

    tiles = []
    for found in budget().map(tiles_of, items):
        tiles += found
        progress(len(tiles) / count)
    picture = tiles[0][0] if count == 1 else contact_sheet(tiles, side or TILE_SIDE)
    return encode_image(np.asarray(picture), f".{request.format or 'png'}")


def _placement(message: pb.InputPlacement, photo_size: tuple[int, int]) -> Placement:
    pairs = [tuple(getattr(message, name)) for name in PLACEMENT_FIELDS]
    if all(len(pair) == 2 for pair in pairs) and pairs[0] == photo_size:
        placement = Placement(*pairs)  # type: ignore[arg-type]
        left, top, right, bottom = placement.content
        height, width = placement.input_size
        if left < right and top < bottom and height * width <= MAX_PIXELS:
            return placement
    raise InvalidInputError("A placement does not fit its photo. Send both as the job gave them.")


def _overlay(
    pixels: Pixels, placement: Placement, why: pb.Explanation, side: int | None
) -> Image.Image:
    box = read_rectangle(why.target.box) if why.target.HasField("box") else None
    fits = min(why.height, why.width) > 0 and len(why.values) == 4 * why.height * why.width
    values = np.frombuffer(why.values if fits else b"", "<f4")
    if not fits or not np.isfinite(values).all() or not np.isfinite(box or 0).all():
        raise InvalidInputError("A map is damaged. Send it as the job gave it.")
    return draw_overlay(
        pixels,
        placement,
        values.reshape(why.height, why.width),
        signed=why.signed,
        speckled=METHODS[method_name(why.method, "")].speckled,
        box=box,
        max_side=side,
    )


def _caption(name: str, why: pb.Explanation) -> str:
    answer = short_label(why.target.label)
    if why.target.HasField("probability"):
        answer += f" {why.target.probability:.0%}"
    file = " ".join(PurePath(name).name.split())
    return f"{answer}{' (empty map)' if why.empty else ''}\n{file}"
