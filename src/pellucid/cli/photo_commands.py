"""What the commands that answer photo by photo share."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from pellucid.cli.output import note, print_json, to_dict
from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.vision.paths import list_images

images_argument = click.argument(
    "images", metavar="IMAGE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)


def expand_folders(images: Sequence[Path]) -> list[Path]:
    """Each file named, and every image in and below each folder named."""
    photos = []
    for image in images:
        if not (found := list_images(image) if image.is_dir() else [image]):
            raise NotFoundError(f"There are no images in {image}. Check the path.")
        photos += found
    return photos


def destinations(output: Path | None, photos: Sequence[Path], tail: str) -> dict[Path, Path]:
    """Where each photo's picture goes: to `output` itself, or into it if it is a folder."""
    if output is None:
        return {}
    if output.suffix and not output.is_dir():
        if len(photos) > 1:
            raise InvalidInputError(
                f"There are {len(photos)} images, so {output} must be a folder."
            )
        chosen = {photos[0]: output}
    else:
        seen: Counter[str] = Counter()
        chosen = {}
        for photo in dict.fromkeys(photos):
            seen[photo.stem.casefold()] += 1
            repeat = f".{count}" if (count := seen[photo.stem.casefold()]) > 1 else ""
            chosen[photo] = output / f"{photo.stem}{repeat}{tail}"
    inputs = {photo.resolve() for photo in photos}
    if clash := next((path for path in chosen.values() if path.resolve() in inputs), None):
        raise InvalidInputError(f"{clash} is one of the images. Write somewhere else.")
    return chosen


def suffix_of(pictures: dict[Path, Path]) -> str:
    return next((path.suffix for path in pictures.values()), "")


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
