import pytest
import torch

from tests.autodiff.architectures import ARCHITECTURES, SIZE, export, with_live_weights
from tests.autodiff.checker import distance, noise, pull_back

EXPORTS = [
    pytest.param(
        name,
        dynamo,
        id=f"{name}-{'dynamo' if dynamo else 'tracer'}",
        marks=[pytest.mark.thorough] if dynamo and name not in ("vit", "unet") else [],
    )
    for name in ARCHITECTURES
    for dynamo in (False, True)
]


@pytest.mark.parametrize(("name", "dynamo"), EXPORTS)
def test_input_gradient_is_within_one_percent_of_torch(name, dynamo, tmp_path):
    torch.manual_seed(0)
    module = with_live_weights(ARCHITECTURES[name](), SIZE)
    path = export(module, SIZE, tmp_path / "model.onnx", dynamo)
    image = torch.randn(1, 3, SIZE, SIZE, requires_grad=True)
    expected = module(image)
    seed = noise(expected.shape)
    expected.backward(torch.tensor(seed))

    value, found = pull_back(path, "logits", {"input": image.detach().numpy()}, seed)

    assert distance(value, expected.detach().numpy()) < 1e-3
    assert image.grad.norm() > 0
    assert distance(found, image.grad.numpy()) < 0.01
