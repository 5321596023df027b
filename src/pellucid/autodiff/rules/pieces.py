"""Gradients that are zero outside a few windows.

Slices and strided convolutions give these. Left in pieces until all have arrived, they mostly
turn out to tile their tensor, and one copy puts them together.
"""

import itertools
from collections.abc import Sequence

from pellucid.autodiff.arrays import concat, pad, plus, zeros
from pellucid.autodiff.runtime import Shape
from pellucid.autodiff.tensor import Tensor, op

Window = tuple[range, ...]
Pieces = dict[Window, Tensor]
Part = Tensor | Pieces


def total(parts: Sequence[Part], like: Tensor) -> Tensor:
    """The sum of the parts of one tensor's gradient."""
    terms = [part for part in parts if isinstance(part, Tensor)]
    for steps, pieces in _by_steps(parts).items():
        terms += _joined(pieces, like.shape) if max(steps) == 1 else _woven(pieces, like.shape)
    return plus(*terms) if terms else zeros(like.shape)


def merged(parts: Sequence[Part]) -> Pieces | None:
    """The sum of `parts`, if they are all pieces with the same steps."""
    if any(isinstance(part, Tensor) for part in parts):
        return None
    groups = list(_by_steps(parts).values())
    return groups[0] if len(groups) == 1 else None


def _by_steps(parts: Sequence[Part]) -> dict[Shape, Pieces]:
    groups: dict[Shape, Pieces] = {}
    for part in parts:
        for window, piece in () if isinstance(part, Tensor) else part.items():
            pieces = groups.setdefault(tuple(r.step for r in window), {})
            pieces[window] = pieces[window] + piece if window in pieces else piece
    return groups


def _joined(pieces: Pieces, shape: Shape) -> list[Tensor]:
    windows = sorted(pieces, key=lambda window: [r.start for r in window])
    cut = {axis for w in windows for axis, r in enumerate(w) if r != range(shape[axis])}
    if len(cut) == 1:
        (axis,) = cut
        starts, stops = [w[axis].start for w in windows], [w[axis].stop for w in windows]
        if [*starts, shape[axis]] == [0, *stops]:
            return [concat([pieces[window] for window in windows], axis)]
    return [_padded(piece, [r.start for r in window], shape) for window, piece in pieces.items()]


def _padded(x: Tensor, before: Sequence[int], shape: Sequence[int]) -> Tensor:
    return pad(x, before, [n - b - m for n, b, m in zip(shape, before, x.shape, strict=True)])


def _woven(pieces: Pieces, shape: Shape) -> list[Tensor]:
    """Interleave pieces that have the same steps."""
    steps = [r.step for r in next(iter(pieces))]
    coarse = [-(-n // step) for n, step in zip(shape, steps, strict=True)]
    phases: dict[Shape, Tensor] = {}
    for window, piece in pieces.items():
        phase = tuple(r.start % r.step for r in window)
        piece = _padded(piece, [r.start // r.step for r in window], coarse)
        phases[phase] = phases[phase] + piece if phase in phases else piece
    # With channels last, interleaving moves whole pixels, and the turns fuse with layout changes.
    perm = [0, 2, 3, 1] if len(shape) == 4 and steps[1] == 1 < steps[3] else [*range(len(shape))]
    steps, coarse = [steps[axis] for axis in perm], [coarse[axis] for axis in perm]
    turned = {tuple(p[axis] for axis in perm): x.transpose(*perm) for p, x in phases.items()}
    blank = zeros(coarse)
    layer = [turned.get(phase, blank) for phase in itertools.product(*map(range, steps))]
    for axis in reversed(range(len(shape))):
        if (step := steps[axis]) > 1:
            coarse[axis] *= step
            layer = [
                _alternate(layer[i : i + step], axis).reshape(*coarse)
                for i in range(0, len(layer), step)
            ]
    woven = layer[0].transpose(*(perm.index(axis) for axis in range(len(perm))))
    return [_padded(woven, [0] * len(shape), shape)]


def _alternate(parts: Sequence[Tensor], axis: int) -> Tensor:
    if axis + 1 == parts[0].ndim:
        parts = [op("Unsqueeze", part, [-1]) for part in parts]
    return concat(parts, axis + 1)
