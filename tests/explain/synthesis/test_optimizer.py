import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError
from pellucid.explain.synthesis import tiles
from pellucid.explain.synthesis.canvas import Canvas, grey, pyramid
from pellucid.explain.synthesis.optimizer import Run, adam, lbfgs, optimize
from pellucid.progress import silent
from tests.explain.synthesis.networks import noise

sides = st.integers(32, 700)


def optimized(canvas, loss, search, steps):
    run = Run(canvas, loss, search(canvas.blank()))
    optimize([run], steps, silent)
    return run.picture()


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    search = lbfgs(np.array([-1.2, 1], np.float32))
    trial, best = next(search)
    for _ in range(120):
        x, y = map(float, trial)
        slope = [-2 * (1 - x) - 400 * x * (y - x * x), 200 * (y - x * x)]
        value = (1 - x) ** 2 + 100 * (y - x * x) ** 2
        trial, best = search.send((value, np.array(slope, np.float32)))
    np.testing.assert_allclose(best, [1, 1], atol=1e-3)


@pytest.mark.parametrize("search", [lbfgs, lambda start: adam(start, 0.3)], ids=["lbfgs", "adam"])
def test_a_search_reaches_a_picture(search):
    target, canvas = noise(8, 8), Canvas(grey((8, 8)), 0.5, 8)
    target[1:] = target[0]

    def loss(picture, _):
        return float(np.square(picture - target).sum()), 2 * (picture - target)

    picture = optimized(canvas, loss, search, 150)
    assert np.abs(picture - target).max() < 0.06


@pytest.mark.parametrize("search", [lbfgs, lambda start: adam(start, 0.3)], ids=["lbfgs", "adam"])
def test_a_flat_loss_leaves_the_picture_and_an_overflow_is_explained(search):
    canvas = Canvas(noise(8, 8), 1, 8)
    picture = optimized(canvas, lambda p, _: (0.0, 0 * p), search, 5)
    np.testing.assert_allclose(picture, noise(8, 8), atol=1e-6)
    with pytest.raises(InvalidInputError, match="overflow"):
        optimized(canvas, lambda p, _: (np.inf, p), search, 5)


@given(sides, sides, st.integers(128, 400), st.sampled_from([0, 64]))
def test_windows_cover_a_picture_and_their_shares_add_up_to_one(height, width, most, overlap):
    size = height, width
    tile = tiles.tile_size(size, most, overlap)
    covering, total = tiles.windows(size, tile, overlap), np.zeros(size)
    for window, share in zip(covering, tiles.shares(size, covering, overlap), strict=True):
        assert total[window[1:]].shape == tile
        total[window[1:]] += share
    assert max(tile) <= most
    np.testing.assert_allclose(total, 1, rtol=1e-5)


@given(sides, sides, st.integers(1, 12), st.floats(1.1, 4))
def test_a_pyramid_grows_to_the_size(height, width, levels, ratio):
    sizes = pyramid((height, width), levels, ratio)
    assert sizes == sorted(set(sizes))
    assert sizes[-1] == (height, width)
    assert min(sizes[0]) >= 32
