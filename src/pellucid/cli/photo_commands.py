"""What the commands that answer photo by photo share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from pellucid.cli.output import note, print_json, to_dict
from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.vision.paths import format_for, list_images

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
    seen: Counter[str] = Counter()
    for stem in (Path(photo).stem for photo in photos):
        seen[stem.casefold()] += 1
        yield f"{stem}.{count}" if (count := seen[stem.casefold()]) > 1 else stem


def spare_photos(photos: Iterable[Path], *outputs: Path | None) -> None:
    inputs = {photo.resolve() for photo in photos}
    if clash := next((path for path in outputs if path and path.resolve() in inputs), None):
        raise InvalidInputError(f"{clash} is one of the images. Write somewhere else.")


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
