"""Each method against Captum or pytorch-grad-cam, on the same weights."""

import functools
from pathlib import Path

import numpy as np
import pytest
import pytorch_grad_cam as peer
import timm
import torch
from captum import attr
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

import pellucid.demo
from pellucid.explain import attack, explain, explain_targets, list_layers
from pellucid.vision import load_model
from tests.autodiff.architectures import ARCHITECTURES, SIZE, export, with_live_weights
from tests.explain.networks import correlation, distance
from tests.vision.tiny_models import photo

PHOTO = photo(96, 128)
DEMO = Path(pellucid.demo.__path__[0])
CAMS = {
    "gradcam": peer.GradCAM,
    "gradcam++": peer.GradCAMPlusPlus,
    "hirescam": peer.HiResCAM,
    "layercam": peer.LayerCAM,
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A PyTorch module, and Pellucid's model of its export."""

    @functools.cache
    def build(name, size=SIZE, dynamo=False, seed=0):
        torch.manual_seed(seed)
        module = with_live_weights(ARCHITECTURES[name](), size).requires_grad_()
        path = export(module, size, tmp_path_factory.mktemp(name) / "model.onnx", dynamo)
        return module, load_model(path, preset="imagenet")

    return build


def tensor_of(model, image=PHOTO):
    return torch.tensor(model.prepare(image).tensor, requires_grad=True)


def peer_map(method, module, layer, tensor, index, reshape=None):
    with CAMS[method](module, [layer], reshape_transform=reshape) as cam:
        return cam(tensor, [ClassifierOutputTarget(index)])[0]


@pytest.mark.parametrize("method", CAMS)
def test_cams_match_pytorch_grad_cam(method, twins):
    module, model = twins("resnet", 128)
    why = explain(model, PHOTO, method)
    theirs = peer_map(method, module, module.layer4[-1], tensor_of(model), why.target.index)
    assert why.values.shape == (128, 128)
    assert why.values.dtype == np.float32
    assert correlation(why.values, theirs) > 0.999


def test_signed_gradcam_at_a_named_layer_matches_captum(twins):
    module, model = twins("resnet", 128)
    name = next(layer.name for layer in list_layers(model) if "layer2.1/act2" in layer.name)
    why = explain(model, PHOTO, "gradcam", 3, layer=name, signed=True)
    theirs = attr.LayerGradCam(module, module.layer2).attribute(tensor_of(model), 3)
    assert why.grid.min() < 0
    assert distance(why.grid, theirs[0, 0].detach().numpy()) < 0.01


def test_saliency_matches_captum(twins):
    module, model = twins("resnet", 128)
    for why in [
        explain(model, PHOTO, "saliency"),
        *explain_targets(model, PHOTO, "saliency", [1, 7]),
    ]:
        theirs = attr.Saliency(module).attribute(tensor_of(model), why.target.index)
        assert distance(why.values, theirs[0].amax(0).numpy()) < 0.01


def test_smoothgrad_is_as_near_captums_as_that_is_to_itself(twins):
    module, model = twins("vgg")
    tensor = tensor_of(model)
    options = {"nt_samples": 100, "stdevs": 0.15 * np.ptp(tensor.detach().numpy()).item()}
    tunnel = attr.NoiseTunnel(attr.Saliency(module))
    first, second = (
        tunnel.attribute(tensor, target=2, abs=False, **options)[0].abs().amax(0).numpy()
        for _ in range(2)
    )
    ours = explain(model, PHOTO, "smoothgrad", 2, samples=100).values
    assert distance(ours, first) < 1.1 * distance(second, first)
    assert distance(ours, first) < 0.5 * distance(
        explain(model, PHOTO, "saliency", 2).values, first
    )


def test_integrated_gradients_match_captum(twins):
    module, model = twins("vgg")
    why = explain(model, PHOTO, "integrated-gradients", 2, steps=20)
    theirs, gap = attr.IntegratedGradients(module).attribute(
        tensor_of(model), target=2, n_steps=20, return_convergence_delta=True
    )
    assert distance(why.values, theirs[0].sum(0).detach().numpy()) < 0.01
    assert why.completeness.total - why.completeness.change == pytest.approx(gap.item(), abs=1e-3)


def test_occlusion_matches_captum(twins):
    module, model = twins("vgg")
    why = explain(model, PHOTO, "occlusion", 2, window=20, stride=12)
    theirs = attr.Occlusion(module).attribute(tensor_of(model), (3, 20, 20), (3, 12, 12), target=2)
    assert distance(why.values, theirs[0, 0].numpy()) < 1e-3


def test_fgsm_follows_pytorchs_gradient_through_resize_and_crop(twins):
    module, model = twins("vgg")
    placement, (gain, bias) = model.place(96, 128), model.card.affine()
    pixels = torch.tensor(PHOTO, dtype=torch.float32, requires_grad=True)
    resized = torch.nn.functional.interpolate(
        pixels.permute(2, 0, 1)[None], placement.resized_size, mode=placement.filter, antialias=True
    )
    x, y = placement.offset
    view = resized[..., -y : SIZE - y, -x : SIZE - x] * torch.tensor(gain)[:, None, None]
    # The values are Pillow's, which rounds; the gradient is PyTorch's.
    view = view + torch.tensor(bias)[:, None, None]
    logits = module(view + (tensor_of(model) - view).detach())
    torch.nn.functional.cross_entropy(logits, logits.argmax(1)).backward()
    theirs = (pixels + 3 * pixels.grad.sign()).clamp(0, 255).detach().numpy()
    assert (attack(model, PHOTO, "fgsm", 3).image == theirs).mean() > 0.99


def tokens(side):
    return lambda x: x[:, -side * side :].reshape(len(x), side, side, -1).permute(0, 3, 1, 2)


LAYERS = {
    "vgg": (lambda module: module[0], None),
    "vit": (lambda module: module.blocks[-1].norm1, tokens(4)),
    "swin": (lambda module: module.norm, lambda x: x.permute(0, 3, 1, 2)),
    "convnext": (lambda module: module.stages[-1], None),
    "mobilenet_v3": (lambda module: module.blocks[-1], None),
    "efficientnet": (lambda module: module.bn2, None),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_the_layer_chosen_is_the_one_an_expert_would_name(name, dynamo, twins):
    module, model = twins(name, SIZE if name in ("vgg", "vit", "swin") else 128, dynamo)
    layer, reshape = LAYERS[name]
    why = explain(model, PHOTO, "layercam")
    theirs = peer_map(
        "layercam", module, layer(module), tensor_of(model), why.target.index, reshape
    )
    assert correlation(why.values, theirs) > 0.999


@pytest.mark.parametrize(
    "method", [*CAMS, "saliency", "smoothgrad", "integrated-gradients", "occlusion"]
)
def test_maps_change_when_the_weights_are_randomised(method, twins):
    image = DEMO / "cat.jpg"
    maps = [
        explain(twins("vgg", seed=seed)[1], image, method, 0, **signed(method)) for seed in (0, 1)
    ]
    assert correlation(maps[0].values, maps[1].values) < 0.7


def signed(method):
    return {"signed": True} if method in CAMS else {}


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_pretrained_resnets_match_the_peers(name):
    module = timm.create_model(name, pretrained=True).eval()
    model = load_model(f"hf:timm/{name}")
    for image in (DEMO / "cat.jpg", DEMO / "coffee.jpg"):
        tensor = tensor_of(model, image)
        for method in CAMS:
            why = explain(model, image, method)
            theirs = peer_map(method, module, module.layer4[-1], tensor, why.target.index)
            assert correlation(why.values, theirs) > 0.99
        theirs = attr.Saliency(module).attribute(tensor, why.target.index)[0].amax(0).numpy()
        assert distance(explain(model, image, "saliency").values, theirs) < 0.01
