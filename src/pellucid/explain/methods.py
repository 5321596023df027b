"""The table of explanation methods."""

import re

from pellucid.errors import InvalidInputError, suggest
from pellucid.explain.cam import GradCam, GradCamPlusPlus, HiResCam, LayerCam
from pellucid.explain.integrated import IntegratedGradients
from pellucid.explain.method import Method
from pellucid.explain.occlusion import Occlusion
from pellucid.explain.saliency import Saliency, SmoothGrad

METHODS: dict[str, type[Method]] = {
    "gradcam": GradCam,
    "gradcam++": GradCamPlusPlus,
    "hirescam": HiResCam,
    "layercam": LayerCam,
    "saliency": Saliency,
    "smoothgrad": SmoothGrad,
    "integrated-gradients": IntegratedGradients,
    "occlusion": Occlusion,
}


def method_name(typed: str | None, task: str) -> str:
    """A method's name in the table, however it is spelled ('Grad-CAM'), or the task's default."""
    if not typed:
        # Grad-CAM averages over the layer, so it cannot tell one place from another.
        return "hirescam" if task in ("detect", "segment") else "gradcam"
    for name in METHODS:
        if _letters(name) == _letters(typed):
            return name
    raise InvalidInputError(f"There is no method {typed!r}. {suggest(typed, METHODS)}")


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.casefold())
