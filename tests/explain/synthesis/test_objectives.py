"""Each objective's value and gradient, against the same objective written in PyTorch."""

import numpy as np
import pytest

from pellucid.explain.synthesis import maximization, priors, style_loss
from pellucid.explain.synthesis.canvas import Canvas
from pellucid.explain.synthesis.dreaming import DreamLoss
from pellucid.explain.synthesis.options import Maximize, Stylize
from pellucid.explain.synthesis.style_loss import StyleLoss
from pellucid.explain.synthesis.survey import survey
from pellucid.explain.synthesis.trunk import Trunk
from tests.explain.networks import distance
from tests.explain.synthesis.networks import SIDE, in_torch, noise

torch = pytest.importorskip("torch")
functional = torch.nn.functional
STYLE_LAYERS, LAYER_WEIGHTS = ("stem", "wide", "last"), (1.0, 2.0, 5.0)


def carry_on():
    pass


def assert_matches(ours, theirs, picture, tolerance=2e-3):
    x = torch.tensor(picture, dtype=torch.float64, requires_grad=True)
    expected = theirs(x)
    expected.backward()
    value, gradient = ours(picture, carry_on)
    assert value == pytest.approx(expected.item(), rel=1e-4, abs=1e-6)
    assert distance(gradient, x.grad.numpy()) < tolerance


def trunk(model, *names):
    found = survey(model, names).named
    return Trunk(model, [found[name] for name in names])


@pytest.mark.parametrize(
    ("options", "response"),
    [
        ({"classes": ("cat",)}, lambda found: found["logits"][0, 2]),
        ({"channels": (3,), "layer": "logits"}, lambda found: found["logits"][0, 3]),
        ({"channels": (7,), "layer": "wide"}, lambda found: found["wide.conv"][0, 7].mean()),
        (
            {"channels": (7,), "layer": "last", "size": 48},
            lambda found: found["last.conv"][0, 7].mean(),
        ),
        (
            {"channels": (1,), "layer": "last", "position": (2, 5)},
            lambda found: found["last.conv"][0, 1, 2, 5],
        ),
    ],
    ids=["class", "dense", "channel", "larger", "unit"],
)
def test_what_is_maximised(model, options, response):
    ours, (aim,) = maximization.aims_of(model, Maximize(**options))
    assert_matches(ours.loss(aim), lambda x: -response(in_torch(x)), noise(*ours.size))


def test_the_gradient_passes_through_jitter_zoom_and_turn(model):
    ours, (aim,) = maximization.aims_of(model, Maximize(classes=(1,)))
    grid = ours.views(aim, np.random.default_rng(3))()
    assert distance(grid, ours.views(aim)()) > 0.05

    def theirs(x):
        seen = functional.grid_sample(
            x[None] - 0.5, torch.tensor(grid).double(), align_corners=False
        )
        return -in_torch(seen[0] + 0.5)["logits"][0, 1]

    assert_matches(ours.loss(aim, np.random.default_rng(3)), theirs, noise(SIDE, SIDE))


@pytest.mark.parametrize("size", [(45, 70), (40, 256)], ids=["whole", "tiled"])
def test_dream(model, size):
    def theirs(x):
        found = [in_torch(part) for part in x.split(128, dim=2)]
        total = sum(each[name].square().sum() for each in found for name in ("wide", "last"))
        return -total / x[0].numel()

    assert_matches(DreamLoss(trunk(model, "wide", "last"), size, 128), theirs, noise(*size))


def test_what_makes_a_picture_legible():
    def theirs(x):
        rises = (x.diff(dim=axis).square().mean(0) + priors._FAINT_EDGE**2 for axis in (1, 2))
        variation = 3 * sum(rise.sqrt().sum() for rise in rises)
        return priors._GREYING * (x - 0.5).square().sum() / 2 + priors._FLATTENING * variation

    x = torch.tensor(noise(9, 12), dtype=torch.float64, requires_grad=True)
    theirs(x).backward()
    alone = priors.legible(
        lambda p, _: (0, 0 * p), priors.vignette((9, 12)), np.random.default_rng()
    )
    assert distance(alone(noise(9, 12), carry_on)[1], x.grad.numpy()) < 1e-5


def style_in_torch(x, content, style, plan):
    def gram(layer):
        cells = layer[0].flatten(1)
        return cells @ cells.T / cells.shape[1]

    ours, content, style = (
        in_torch(x),
        *(in_torch(torch.tensor(p).double()) for p in (content, style)),
    )
    miss = (ours["block"] - content["block"]).square().sum() / content["block"].square().sum()
    loss = style_loss.CONTENT_UNIT * plan.content_weight * miss
    for name, weight in zip(STYLE_LAYERS, LAYER_WEIGHTS, strict=True):
        target = gram(style[name])
        spread = (target.diag() + target.diag().mean()).sqrt()
        miss, whole = (
            (g / spread.outer(spread)).square().sum() for g in (gram(ours[name]) - target, target)
        )
        loss = loss + plan.style_weight * weight / sum(LAYER_WEIGHTS) * miss / whole
    rough = (x.diff(dim=1).square().sum() + x.diff(dim=2).square().sum()) / x.numel()
    return loss + style_loss.SMOOTHNESS_UNIT * plan.smoothness * rough


def aimed(model, size, **options):
    plan = Stylize(
        layer_weights=LAYER_WEIGHTS, content_weight=3, style_weight=2, smoothness=0.1, **options
    )
    content, style = noise(*size, seed=1), noise(*size, seed=2) ** 3
    loss = StyleLoss(trunk(model, "block", *STYLE_LAYERS), plan, size)
    loss.aim(content, style, carry_on)
    return loss, lambda x: style_in_torch(x, content, style, plan)


def test_style(model):
    assert_matches(*aimed(model, (45, 70)), noise(45, 70))


def test_tiled_style_is_close_to_the_whole_pictures(model):
    size = (96, 360)  # Its tiles start on multiples of the stride, so they see the same cells.
    (tiled, _), (whole, _) = aimed(model, size, tile=175), aimed(model, size)
    (value, gradient), expected = tiled(noise(*size), carry_on), whole(noise(*size), carry_on)
    assert value == pytest.approx(expected[0], rel=0.01)
    assert 0 < distance(gradient, expected[1]) < 0.05


@pytest.mark.parametrize("size", [(12, 16), (9, 7)])
def test_the_canvas_pulls_gradients_back_exactly(size):
    canvas, random = Canvas(noise(*size), decay=1, longest=8), np.random.default_rng(0)
    at, move = random.normal(0, 0.5, (2, *canvas.blank().shape)).astype(np.float32)
    weights = noise(*size, seed=5) - np.float32(0.5)
    ahead, behind = (canvas.paint(at + step * move)[0] for step in (0.01, -0.01))
    slope = (canvas.paint(at)[1](weights) * move).sum()
    assert slope == pytest.approx(((ahead - behind) * weights).sum() / 0.02, rel=2e-3)
    np.testing.assert_allclose(canvas.paint(canvas.blank())[0], noise(*size), atol=1e-6)
