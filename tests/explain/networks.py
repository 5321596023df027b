"""Models for the tests of explanations."""

import itertools

import numpy as np

from pellucid.vision import load_model
from tests.vision.tiny_models import save

_serial = itertools.count()


def loaded(proto, folder, **card):
    return load_model(save(proto, folder / f"model{next(_serial)}.onnx"), card=card or None)


def correlation(one, other):
    return np.corrcoef(np.ravel(one), np.ravel(other))[0, 1]


def distance(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def share_within(why, box):
    """The share of a map's weight that falls in a box of the photo."""
    on_photo = np.nan_to_num(np.abs(why.placement.map_to_photo(why.values)))
    x1, y1, x2, y2 = (max(round(edge), 0) for edge in box)
    return on_photo[y1:y2, x1:x2].sum() / on_photo.sum()
