"""Objectives written onto a graph, and the rewrites that make them fast."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pellucid.autodiff import (
    canonical,
    gradient,
    op,
    placeholder,
    save_model,
    stop_gradient,
    substitute,
    to_model,
    tuned,
)
from tests.autodiff.checker import case, distance, noise, session, w, x


def test_a_gram_loss_on_a_resized_photo_matches_torch(tmp_path):
    kernel, photo, style = w(16, 3, 3, 3), noise((1, 3, 20, 14)), noise((16, 16))
    graph = canonical(case("Conv", x(1, 3, 8, 8), kernel).model)
    pixels = placeholder("photo", photo.shape)
    small = op("Resize", pixels, None, None, [1, 3, 8, 8], mode="linear")
    (features,) = substitute(graph.outputs, {graph["in0"]: small})
    rows = op("Relu", features).reshape(16, -1)
    miss = style - rows @ rows.transpose(1, 0) / stop_gradient(rows.sum())
    loss = (miss * miss).mean()
    save_model({"loss": loss, "slope": gradient(loss, [pixels])[0]}, tmp_path / "style.onnx")
    value, found = session(tmp_path / "style.onnx").run(None, {"photo": photo})

    leaf = torch.tensor(photo, requires_grad=True)
    resized = torch.nn.functional.interpolate(leaf, (8, 8), mode="bilinear")
    flat = torch.conv2d(resized, torch.tensor(kernel)).relu().reshape(16, -1)
    expected = (torch.tensor(style) - flat @ flat.T / flat.sum().detach()).square().mean()
    expected.backward()
    assert value == pytest.approx(expected.item(), rel=1e-5)
    assert distance(found, leaf.grad.numpy()) < 1e-5


def operators(model):
    return [node.op_type for node in model.graph.node]


@given(st.integers(1, 2), st.integers(13, 30), st.integers(13, 30), st.sampled_from([48, 56]))
def test_tuning_changes_no_result(batch, height, width, channels):
    image = placeholder("image", (batch, 48, height, width))
    wide = op("Conv", image, w(channels, 48, 3, 3) / 20, w(channels), pads=[1] * 4)
    features = op("Conv", op("Tanh", wide), w(8, channels, 1, 1))
    gate = op("Sigmoid", op("GlobalAveragePool", features))
    y = (features * gate + w(8, 1, 1)) / 3
    outputs = {"y": y, "slope": gradient(y * y, [image])[0]}
    feeds = {"image": noise(image.shape)}
    fast, plain = (session(to_model(outputs, tune=t)).run(None, feeds) for t in (tuned, list))
    for ours, theirs in zip(fast, plain, strict=True):
        assert distance(ours, theirs) < 2e-5


def test_convolutions_before_a_max_pool_stay_direct_unless_asked():
    conv = op("Conv", placeholder("image", (1, 64, 32, 32)), w(64, 64, 3, 3), pads=[1] * 4)
    pooled = {"y": op("MaxPool", conv, kernel_shape=[2, 2])}
    assert "Conv" not in operators(to_model({"y": conv}))
    assert "Conv" in operators(to_model(pooled))
    assert "Conv" not in operators(to_model(pooled, tune=functools.partial(tuned, keep_ties=False)))


@given(
    st.lists(
        st.tuples(*[st.integers(-6, 6)] * 2, st.sampled_from([-2, -1, 1, 2, 3]), st.integers(0, 3)),
        min_size=1,
        max_size=4,
    )
)
def test_any_slices_of_one_tensor_add_up(cuts):
    image = placeholder("image", (2, 3, 5, 6))
    loss, expected = image.sum(), np.ones(image.shape, np.float32)
    for start, stop, step, axis in cuts:
        index = (*[slice(None)] * axis, slice(start, stop, step))
        if expected[index].size and start >= -image.shape[axis]:
            weights = noise(expected[index].shape)
            loss = loss + (image.slice(axis, start, stop, step) * weights).sum()
            expected[index] += weights
    model = to_model({"slope": gradient(loss, [image])[0]}, [image])
    assert distance(session(model).run(None, {"image": noise(image.shape)})[0], expected) < 1e-6
