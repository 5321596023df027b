"""A model's graph as SVG, with no Graphviz needed, or as DOT for those who have it."""

import html
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pellucid.pgm.gaussian import Normal
from pellucid.pgm.graph.dag import Dag, diagram_of
from pellucid.pgm.graph.layout import Box, Point, lay_out

_INK, _MUTED, _SHADE, _BAR = "#1f2933", "#7b8794", "#d3dae2", "#2563eb"
_TITLE_HEIGHT, _ROW_HEIGHT, _BAR_WIDTH, _FIGURE_WIDTH, _PADDING = 30, 16, 48, 46, 10
_MAX_ROWS, _MAX_CHARACTERS = 8, 32

Beliefs = Mapping[str, Mapping[str, float] | Normal]


class _Row(NamedTuple):
    label: str
    probability: float | None = None


class _Picture:
    """What both formats show."""

    def __init__(
        self, model: Any, observed: Iterable[str], beliefs: Beliefs | None, do: Iterable[str]
    ) -> None:
        diagram = diagram_of(model)
        whole = Dag(diagram)
        self.forced = set(whole.resolve(do))
        self.dag = Dag({n: () if n in self.forced else p for n, p in whole.parents.items()})
        self.shaded = {*diagram.observed, *whole.resolve(observed), *self.forced}
        self.plates = [plate for plate in diagram.plates if plate.nodes]
        self.rows: dict[str, list[_Row]] = {node: [] for node in whole.names}
        for name, belief in (beliefs or {}).items():
            self.rows[whole.resolve(name)[0]] = _rows(belief)

    def title(self, node: str) -> str:
        return f"do({_shortened(node)})" if node in self.forced else _shortened(node)


def node_size(title: str, rows: Sequence[_Row] = ()) -> Point:
    """The width and height that hold a node's text."""
    widths = [
        _text_width(row.label, 11)
        + (_BAR_WIDTH + _FIGURE_WIDTH + 6) * (row.probability is not None)
        for row in rows
    ]
    width = max([_text_width(title, 13.5) + 6, 20, *widths]) + 2 * _PADDING
    return round(width), _TITLE_HEIGHT + len(rows) * _ROW_HEIGHT + 4


def draw_svg(
    model: Any, observed: Iterable[str] = (), beliefs: Beliefs | None = None, do: Iterable[str] = ()
) -> str:
    """Observed nodes are shaded, and those in `do` also lose the arrows into them.

    `beliefs` is a posterior, or any mapping from a node to its probabilities by state.
    """
    picture = _Picture(model, observed, beliefs, do)
    sizes = {node: node_size(picture.title(node), rows) for node, rows in picture.rows.items()}
    layout = lay_out(picture.dag, sizes, picture.plates)
    width, height = round(layout.width), round(layout.height)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="11" fill="{_INK}" role="img">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for plate, box in zip(picture.plates, layout.plates, strict=True):
        corner = box.x + box.width / 2 - 8, box.y + box.height / 2 - 8
        parts.append(_rectangle(box, f'rx="6" fill="none" stroke="{_MUTED}"'))
        parts.append(_text(corner, plate.label, 'text-anchor="end" font-size="12"'))
    parts += map(_arrow, layout.routes.values())
    for node, box in layout.nodes.items():
        parts += _node(picture, node, box)
    return "\n".join([*parts, "</svg>\n"])


def draw_dot(
    model: Any, observed: Iterable[str] = (), beliefs: Beliefs | None = None, do: Iterable[str] = ()
) -> str:
    """What `draw_svg` shows, in Graphviz's language."""
    picture = _Picture(model, observed, beliefs, do)
    ids = {node: f"n{index}" for index, node in enumerate(picture.dag.names)}
    lines = ['node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];']
    for node, rows in picture.rows.items():
        title = f"do({node})" if node in picture.forced else node
        label = _dot_text(title, *(f"{label} {_percent(p)}".strip() for label, p in rows))
        shade = f', fillcolor="{_SHADE}"' if node in picture.shaded else ""
        lines.append(f"{ids[node]} [label={label}{shade}];")
    for index, plate in enumerate(picture.plates):
        members = " ".join(f"{ids[node]};" for node in ids if node in plate.nodes)
        lines.append(
            f"subgraph cluster_{index} {{ label={_dot_text(plate.label)}; "
            f"labelloc=b; labeljust=r; {members} }}"
        )
    lines += [f"{ids[parent]} -> {ids[child]};" for parent, child in picture.dag.arrows]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _rows(belief: Mapping[str, float] | Normal) -> list[_Row]:
    if isinstance(belief, Normal):
        pairs = zip(np.atleast_1d(belief.mean), np.atleast_1d(belief.sd), strict=True)
        rows = [_Row(f"{mean:.4g} ± {sd:.3g}" if sd else f"{mean:.4g}") for mean, sd in pairs]
        return rows if len(rows) <= _MAX_ROWS else [*rows[: _MAX_ROWS - 1], _Row("…")]
    if len(belief) <= _MAX_ROWS:
        return [_Row(_shortened(state), p) for state, p in belief.items()]
    likeliest = sorted(belief, key=lambda state: -belief[state])[: _MAX_ROWS - 1]
    rest = [p for state, p in belief.items() if state not in likeliest]
    rows = [_Row(_shortened(state), p) for state, p in belief.items() if state in likeliest]
    return [*rows, _Row(f"{len(rest)} others", sum(rest))]


def _node(picture: _Picture, node: str, box: Box) -> Iterator[str]:
    rows, shaded = picture.rows[node], node in picture.shaded
    left, top = box.x - box.width / 2 + _PADDING, box.y - box.height / 2
    yield f'<g class="node{" observed" * shaded}"><title>{_xml_text(node)}</title>'
    fill = _SHADE if shaded else "white"
    yield _rectangle(box, f'rx="{7 if rows else 14}" fill="{fill}" stroke="{_INK}"')
    style = 'text-anchor="middle" font-size="13" font-weight="bold"'
    yield _text((box.x, top + (20 if rows else 21.5)), picture.title(node), style)
    right = left + box.width - 2 * _PADDING
    for index, (label, probability) in enumerate(rows):
        baseline = top + _TITLE_HEIGHT + index * _ROW_HEIGHT + 9
        if probability is None:
            yield _text((box.x, baseline), label, 'text-anchor="middle"')
            continue
        start = right - _FIGURE_WIDTH - _BAR_WIDTH
        yield _text((left, baseline), label, "")
        for length, colour in ((_BAR_WIDTH, "#e9edf2"), (_BAR_WIDTH * probability, _BAR)):
            if length >= 0.1:
                bar = Box(start + length / 2, baseline - 4, length, 9)
                yield _rectangle(bar, f'fill="{colour}"')
        yield _text((right, baseline), _percent(probability), 'text-anchor="end"')
    yield "</g>"


def _arrow(points: list[Point]) -> str:
    """Curves that leave and arrive upright, so that they stay in the gaps between layers."""
    x, y = points[-1]
    stem = [(px, min(py, y - 8)) for px, py in points]
    curves = "".join(
        f" C{x1:.1f},{(y1 + y2) / 2:.1f} {x2:.1f},{(y1 + y2) / 2:.1f} {x2:.1f},{y2:.1f}"
        for (x1, y1), (x2, y2) in itertools.pairwise(stem)
    )
    return (
        f'<path d="M{stem[0][0]:.1f},{stem[0][1]:.1f}{curves}" fill="none" stroke="{_MUTED}" '
        f'stroke-width="1.3"/><path d="M{x:.1f},{y:.1f} l-4,-9 h8 z" fill="{_MUTED}"/>'
    )


def _rectangle(box: Box, style: str) -> str:
    return (
        f'<rect x="{box.x - box.width / 2:.1f}" y="{box.y - box.height / 2:.1f}" '
        f'width="{box.width:.1f}" height="{box.height:.1f}" {style}/>'
    )


def _text(at: Point, text: str, style: str) -> str:
    return f'<text x="{at[0]:.1f}" y="{at[1]:.1f}" {style}>{_xml_text(text)}</text>'


def _percent(probability: float | None) -> str:
    """Only certainty is shown as 0% or 100%."""
    if probability is None:
        return ""
    if probability <= 0 or probability > 1 - 1e-12:
        return f"{probability:.0%}"
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _text_width(text: str, size: float) -> float:
    """A generous estimate, since the viewer chooses the font."""

    def ems(character: str) -> float:
        if character in "MWmw@%" or unicodedata.east_asian_width(character) in "WF":
            return 1.0
        return 0.74 if character.isupper() else 0.36 if character in "iljt.,:;|()[] " else 0.62

    return size * sum(map(ems, text))


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _xml_text(text: str) -> str:
    return html.escape(_printable(text))


def _dot_text(*lines: str) -> str:
    special = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(_printable(line).translate(special) for line in lines) + '"'
