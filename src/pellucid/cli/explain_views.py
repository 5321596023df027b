"""Printing and saving explanations."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from pellucid.cli.output import note, print_json, print_table, to_dict, write_file
from pellucid.cli.photo_commands import distinct_stems, is_folder, write_arrays
from pellucid.client import Client
from pellucid.client.explain_results import Explained
from pellucid.errors import InvalidInputError
from pellucid.v1 import explain_pb2 as pb
from pellucid.vision.paths import format_for

_TILES_ON_A_SHEET = 250
_POOR_COMPLETENESS = 0.05


def check_outputs(output: Path | None, values: Path | None) -> None:
    if output and not is_folder(output):
        format_for(output.suffix)
    if values and not is_folder(values) and values.suffix.lower() != ".npy":
        raise InvalidInputError(f"--values takes a .npy file or a folder, not {values}.")


def present_job(
    client: Client,
    response: pb.ExplainResponse,
    *,
    as_json: bool,
    output: Path | None,
    values: Path | None,
) -> None:
    check_outputs(output, values)
    result = client.explained(response)
    if as_json:
        for item in response.images:
            fields = to_dict(item)
            for why in fields.get("explanations", ()):
                del why["values"]
            print_json(fields | {"image": item.image.name, "model": response.model})
    elif result.maps:
        _show(response.model, result.maps)
        if not (output or values):
            note("Add -o overlay.png to see the map, or --values map.npy for its numbers.")
    if result.maps and output:
        _save_pictures(client, result.maps, output)
    if result.maps and values:
        _save_values(result.maps, values)
    for name, error in result.errors.items():
        note(str(error) if name in str(error) else f"{name}: {error}")
    if result.errors:
        raise SystemExit(1)


def show_layers(response: pb.ListExplainableLayersResponse, as_json: bool) -> None:
    if as_json:
        print_json(response)
        return
    rows = [
        (
            layer.name,
            layer.operator,
            str(layer.channels),
            f"{layer.height} x {layer.width}"
            + f" + {layer.prefix_tokens}" * bool(layer.prefix_tokens),
            "default" if layer.chosen else "",
        )
        for layer in response.layers
    ]
    print_table(("layer", "operator", "channels", "grid", ""), rows, title=response.model)


def _show(model: str, maps: Sequence[Explained]) -> None:
    rows = [_row(why.image, why.message) for why in maps]
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    cells = [[row[name] for name in header] for row in rows]
    print_table(header, cells, title=f"{maps[0].method} on {model}")
    if maps[0].graph:
        note(f"Differentiated {maps[0].graph}.")
    if any(why.empty for why in maps):
        note("An empty map is zero everywhere: nothing there speaks for the target.")
    if any(why.completeness.error > _POOR_COMPLETENESS for why in maps):
        note("For a smaller completeness error, raise --steps or set --tolerance 0.02.")
    if any(why.message.HasField("faithfulness") for why in maps):
        note("Trust a map whose deletion is below random's, and whose insertion is above.")


def _row(image: str, why: pb.Explanation) -> dict[str, str]:
    target, box, check, scores = why.target, why.target.box, why.completeness, why.faithfulness
    scored = why.HasField("faithfulness")
    numbered = target.HasField("index") and not target.label.isdecimal()
    return {
        "image": PurePath(image).name,
        "target": f"{target.label} ({target.index})" if numbered else target.label,
        "probability": f"{target.probability:.3f}" * target.HasField("probability"),
        "box": f"{box.x1:.0f},{box.y1:.0f},{box.x2:.0f},{box.y2:.0f}" * target.HasField("box"),
        "layer": why.layer,
        "completeness error": f"{check.error:.1%} at {check.steps} steps" * bool(check.steps),
        "deletion (random)": f"{scores.deletion:.3f} ({scores.random_deletion:.3f})" * scored,
        "insertion (random)": f"{scores.insertion:.3f} ({scores.random_insertion:.3f})" * scored,
        "map": "empty" * why.empty,
    }


def _save_pictures(client: Client, maps: Sequence[Explained], output: Path) -> None:
    if is_folder(output):
        for why, path in _paths(maps, output, ".png"):
            write_file(path, why.picture())
        note(f"Wrote {len(maps)} overlay(s) to {output}")
        return
    for page, start in enumerate(range(0, len(maps), _TILES_ON_A_SHEET), 1):
        shown = [why.alone() for why in maps[start : start + _TILES_ON_A_SHEET]]
        path = output if page == 1 else output.with_stem(f"{output.stem}-{page}")
        write_file(path, client.draw_explanations(shown, image_format=output.suffix[1:]))
        note(f"Wrote the {'contact sheet' if len(maps) > 1 else 'overlay'} to {path}")


def _save_values(maps: Sequence[Explained], destination: Path) -> None:
    import numpy as np

    if is_folder(destination):
        for why, path in _paths(maps, destination, ".npy"):
            write_arrays(path, {"map": why.values})
    elif len({why.values.shape for why in maps}) > 1:
        raise InvalidInputError("These maps differ in size, so --values must be a folder.")
    else:
        stacked = np.stack([why.values for why in maps])
        write_arrays(destination, {"maps": stacked if len(maps) > 1 else stacked[0]})


def _paths(
    maps: Sequence[Explained], folder: Path, suffix: str
) -> Iterator[tuple[Explained, Path]]:
    for why, stem in zip(maps, distinct_stems(why.image for why in maps), strict=True):
        yield why, folder / f"{stem}.{why.method}{suffix}"
