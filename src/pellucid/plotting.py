"""One look for every chart."""

import io

from matplotlib.figure import Figure
from matplotlib.text import Text

INK = "#1f2933"
MUTED = "#7b8794"
PALETTE = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", "#db2777")


def new_figure(width: float = 8, height: float = 4.5) -> Figure:
    """A figure, in inches, that is safe to draw on from any thread."""
    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def encode_figure(figure: Figure, image_format: str = "png") -> bytes:
    """Apply the house style and encode the figure."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(MUTED)
        axes.tick_params(color=MUTED, labelcolor=INK)
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # A user's "$5 to $9" is text, not a formula.
    encoded = io.BytesIO()
    figure.savefig(encoded, format=image_format)
    return encoded.getvalue()
