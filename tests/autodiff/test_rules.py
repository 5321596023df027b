import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.helper import make_node
from torch.nn import functional

from tests.autodiff.cases import CASES
from tests.autodiff.checker import (
    Case,
    Varied,
    case,
    check,
    distance,
    model_of,
    noise,
    pull_back,
    w,
    x,
)


@pytest.mark.parametrize("example", CASES, ids=[example.operator for example in CASES])
def test_against_finite_differences(example):
    check(example.model, example.feeds)


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


def agrees_with_torch(example, function):
    leaf = torch.tensor(example.feeds["in0"], requires_grad=True)
    expected = function(leaf)
    seed = noise(expected.shape)
    expected.backward(torch.tensor(seed))
    value, found = pull_back(example.model, "out0", example.feeds, seed)
    assert distance(value, expected.detach().numpy()) < 1e-5
    assert distance(found, leaf.grad.numpy()) < 1e-5


@given(
    size=pairs(5, 15),
    kernel=pairs(1, 5),
    strides=pairs(1, 4),
    dilations=pairs(1, 3),
    before=pairs(0, 4),
    after=pairs(0, 4),
    form=st.sampled_from([(3, 5, 1), (16, 16, 1), (16, 16, 16), (8, 12, 2), (4, 8, 4)]),
)
def test_any_convolution(size, kernel, strides, dilations, before, after, form):
    reach = (np.array(kernel) - 1) * dilations
    assume((reach < np.add(size, before) + after).all())
    channels, filters, group = form
    weights = w(filters, channels // group, *kernel)
    window = {"strides": strides, "dilations": dilations, "pads": before + after}

    def convolve(image):
        padded = functional.pad(image, (before[1], after[1], before[0], after[0]))
        return functional.conv2d(padded, torch.tensor(weights), None, strides, 0, dilations, group)

    agrees_with_torch(case("Conv", x(2, channels, *size), weights, group=group, **window), convolve)


@given(pairs(1, 4), pairs(1, 3), pairs(1, 2), pairs(0, 2), st.booleans())
def test_any_transposed_convolution(kernel, strides, dilations, pads, longer):
    extra, weights = [(stride - 1) * longer for stride in strides], w(4, 3, *kernel)
    window = {"strides": strides, "dilations": dilations, "pads": pads * 2}
    agrees_with_torch(
        case("ConvTranspose", x(1, 4, 5, 6), weights, group=2, output_padding=extra, **window),
        lambda image: functional.conv_transpose2d(
            image, torch.tensor(weights), None, strides, pads, extra, 2, dilations
        ),
    )


@given(
    pairs(5, 12), pairs(1, 5), pairs(1, 3), st.booleans(), st.booleans(), st.sampled_from([3, 16])
)
def test_any_max_pool_breaks_ties_as_torch_does(size, kernel, strides, padded, ceil, channels):
    """Photos have flat regions, so ties are the common case."""
    pads = [k // 2 * padded for k in kernel]
    flat = Varied(np.round(x(2, channels, *size).value) + 0.5)
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": int(ceil)}
    agrees_with_torch(
        case("MaxPool", flat, **window),
        lambda image: functional.max_pool2d(image, kernel, strides, pads, ceil_mode=ceil),
    )


@given(
    pairs(20, 33),
    pairs(1, 7),
    pairs(1, 3),
    st.sampled_from([(3, 1), (3, 0), (2, 0)]),
    st.booleans(),
)
def test_any_stem_on_an_image_with_flat_regions(size, kernel, strides, pool, ceil):
    pads, (side, margin) = [k // 2 for k in kernel], pool
    image, weights = np.round(x(2, 3, *size).value), np.round(4 * w(16, 3, *kernel))
    window = {"kernel_shape": [side] * 2, "pads": [margin] * 4, "ceil_mode": int(ceil)}
    nodes = [
        make_node("Conv", ["in0", "weights"], ["conv"], strides=strides, pads=pads * 2),
        make_node("Relu", ["conv"], ["relu"]),
        make_node("MaxPool", ["relu"], ["out0"], strides=[2, 2], **window),
    ]
    feeds = {"in0": image}

    def stem(leaf):
        features = functional.conv2d(leaf, torch.tensor(weights), None, strides, pads).relu()
        return functional.max_pool2d(features, side, 2, margin, ceil_mode=ceil)

    agrees_with_torch(
        Case("stem", model_of(nodes, feeds, ["out0"], {"weights": weights}), feeds), stem
    )


@given(pairs(5, 9), pairs(1, 4), pairs(1, 3), st.booleans(), st.booleans(), st.booleans())
def test_any_average_pool(size, kernel, strides, padded, ceil, counted):
    pads = [k // 2 * padded for k in kernel]
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": int(ceil)}
    agrees_with_torch(
        case("AveragePool", x(1, 8, *size), count_include_pad=int(counted), **window),
        lambda image: functional.avg_pool2d(image, kernel, strides, pads, ceil, counted),
    )
