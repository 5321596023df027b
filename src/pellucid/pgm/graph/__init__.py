"""Questions that the arrows alone can answer, and pictures of them."""

from pellucid.pgm.graph.dag import Dag, Diagram, Plate, count_parameters, diagram_of
from pellucid.pgm.graph.drawing import draw_dot, draw_svg
from pellucid.pgm.graph.independence import check_independences
from pellucid.pgm.graph.separation import d_separation

__all__ = [
    "Dag",
    "Diagram",
    "Plate",
    "check_independences",
    "count_parameters",
    "d_separation",
    "diagram_of",
    "draw_dot",
    "draw_svg",
]
