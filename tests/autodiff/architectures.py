"""Real architectures with random weights, small enough to export in a test."""

import warnings

import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional


class UNet(nn.Module):
    """Goes up once by a transposed convolution and once by interpolation."""

    def __init__(self):
        super().__init__()

        def block(before, after, norm):
            conv = nn.Conv2d(before, after, 3, padding=1, padding_mode="reflect")
            return nn.Sequential(conv, norm, nn.LeakyReLU(0.1))

        self.down = block(3, 8, nn.BatchNorm2d(8))
        self.lower = block(8, 16, nn.GroupNorm(4, 16))
        self.bottom = block(16, 16, nn.InstanceNorm2d(16, affine=True))
        self.grow = nn.ConvTranspose2d(16, 16, 2, stride=2)
        self.up = block(32, 8, nn.BatchNorm2d(8))
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, image):
        first = self.down(image)
        second = self.lower(functional.max_pool2d(first, 2))
        deep = self.grow(self.bottom(functional.avg_pool2d(second, 2)))
        merged = self.up(torch.cat([second, deep], 1))
        grown = functional.interpolate(merged, scale_factor=2, mode="bilinear")
        return self.head(torch.cat([first, grown], 1))


class Detr(nn.Module):
    def __init__(self):
        import transformers

        super().__init__()
        backbone = transformers.ResNetConfig(
            embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1], out_features=["stage2"]
        )
        sizes = {"layers": 1, "ffn_dim": 32, "attention_heads": 2}
        halves = {f"{half}_{k}": n for half in ("encoder", "decoder") for k, n in sizes.items()}
        config = transformers.DetrConfig(
            backbone_config=backbone, d_model=32, num_queries=5, init_std=0.3, **halves
        )
        self.model = transformers.DetrForObjectDetection(config)

    def forward(self, image):
        found = self.model(pixel_values=image)
        return torch.cat([found.logits, found.pred_boxes], -1)


def _timm(name, **options):
    return lambda: timm.create_model(name, num_classes=10, **options)


def _vgg():
    features = torchvision.models.vgg.make_layers([16, "M", 32, "M", 32, 32, "M"])
    return nn.Sequential(features, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, 10))


SIZE = 64
ARCHITECTURES = {
    "resnet": _timm("resnet18"),
    "vgg": _vgg,
    "densenet": lambda: torchvision.models.DenseNet(8, (2, 2, 2), 16, num_classes=10),
    "mobilenet_v2": _timm("mobilenetv2_035"),
    "mobilenet_v3": _timm("mobilenetv3_small_050"),
    "efficientnet": _timm("tf_efficientnet_b0"),
    "convnext": _timm("convnext_atto", depths=(1, 1, 1, 1), ls_init_value=0.5),
    "vit": _timm("vit_tiny_patch16_224", img_size=SIZE, depth=2),
    "swin": _timm(
        "swin_tiny_patch4_window7_224",
        img_size=SIZE,
        window_size=4,
        depths=(2, 2),
        num_heads=(3, 6),
    ),
    "detr": Detr,
    "unet": UNet,
}


def with_live_weights(module, size):
    """Fresh networks have zeroed branches and norms that fit no data, and would test little."""
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        nn.init.uniform_(norm.weight, 0.5, 1.0)
        nn.init.normal_(norm.bias, 0.0, 0.2)
    if norms:
        with torch.no_grad():
            module.train()(torch.randn(4, 3, size, size))
    return module.eval().requires_grad_(False)


def export(module, size, path, dynamo):
    names = {"input_names": ["input"], "output_names": ["logits"]}
    with warnings.catch_warnings(action="ignore"):
        sample = torch.zeros(1, 3, size, size)
        torch.onnx.export(module, (sample,), path, dynamo=dynamo, verbose=False, **names)
    return path
