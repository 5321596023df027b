"""Pictures of what a network has learned, and pictures made with it."""

from pellucid.explain.synthesis.dreaming import dream
from pellucid.explain.synthesis.filters import draw_feature_maps, draw_filters
from pellucid.explain.synthesis.maximization import maximize
from pellucid.explain.synthesis.patches import top_patches
from pellucid.explain.synthesis.result import Panel, Synthesis
from pellucid.explain.synthesis.style import stylize

__all__ = [
    "Panel",
    "Synthesis",
    "draw_feature_maps",
    "draw_filters",
    "dream",
    "maximize",
    "stylize",
    "top_patches",
]
