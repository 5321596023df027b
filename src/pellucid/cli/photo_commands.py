"""What the commands that answer photo by photo share."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from pellucid.cli.output import note, print_json, to_dict, write_file
from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.vision.paths import format_for, list_images

PATH = click.Path(path_type=Path)
FRACTION = click.FloatRange(0, 1)

images_argument = click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=PATH)


def expand_folders(images: Sequence[Path]) -> list[Path]:
    """Each file named, and every image in and below each folder named."""
    photos = []
    for image in images:
        if not (found := list_images(image) if image.is_dir() else [image]):
            raise NotFoundError(f"There are no images in {image}. Check the path.")
        photos += found
    return photos


def destinations(output: Path | None, photos: Sequence[Path], tail: str) -> dict[Path, Path]:
    """Where each photo's picture goes: to `output` itself, or into it if it is a folder.

    Refuses a name that is no picture's, or that is one of the photos'.
    """
    if output is None:
        return {}
    if not is_folder(output):
        if len(photos) > 1:
            raise InvalidInputError(
                f"There are {len(photos)} images, so {output} must be a folder."
            )
        format_for(output.suffix)
        chosen = {photos[0]: output}
    else:
        stems = distinct_stems(distinct := list(dict.fromkeys(photos)))
        chosen = {
            photo: output / (stem + tail) for photo, stem in zip(distinct, stems, strict=True)
        }
    spare_photos(photos, *chosen.values())
    return chosen


def is_folder(output: Path) -> bool:
    return output.is_dir() or not output.suffix


def distinct_stems(photos: Iterable[str | Path]) -> Iterator[str]:
    """cat, and cat.2 for a second cat."""
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for photo in photos:
        name = stem = Path(photo).stem
        while name.casefold() in taken:
            repeats[stem.casefold()] += 1
            name = f"{stem}.{repeats[stem.casefold()] + 1}"
        taken.add(name.casefold())
        yield name


def spare_photos(photos: Iterable[Path], *outputs: Path | None) -> None:
    inputs = {photo.resolve() for photo in photos}
    if clash := next((path for path in outputs if path and path.resolve() in inputs), None):
        raise InvalidInputError(f"{clash} is one of the images. Write somewhere else.")


def suffix_of(pictures: dict[Path, Path]) -> str:
    return next((path.suffix for path in pictures.values()), "")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Save named arrays as .npz, or a lone one as .npy."""
    import zipfile

    import numpy as np

    encoded = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(encoded, *arrays.values())
    else:
        # np.savez cannot take a layer called "file".
        with zipfile.ZipFile(encoded, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array)
    write_file(path, encoded.getvalue())
    note(f"Wrote the values to {path}")


def report_each(
    results: Iterable[Any],
    as_json: bool,
    show: Callable[[Any], None],
    save: Callable[[Any], dict[str, str]] = lambda result: {},
) -> None:
    """Print each result as it comes, and then exit with 1 if any failed.

    `save` writes a result's pictures, and gives their paths, which replace their bytes in JSON.
    """
    failed = False
    for result in results:
        if result.error:
            failed = True
            message = str(result.error)
            note(message if result.image in message else f"{result.image}: {message}")
            if as_json:
                print_json({"image": result.image, "error": to_dict(result.message.error)})
            continue
        saved = save(result)
        if as_json:
            fields = to_dict(result.message)
            print_json({k: v for k, v in fields.items() if k not in ("mask", "overlay")} | saved)
        else:
            show(result)
            for kind, path in saved.items():
                note(f"Wrote the {kind} to {path}")
    if failed:
        raise SystemExit(1)
