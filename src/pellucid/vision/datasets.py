"""Folders of labelled photos, in the layouts that people keep them in. Imports nothing heavy."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.text import decode_text
from pellucid.vision.card import Card
from pellucid.vision.labels import (
    INDEX_COLUMNS,
    MALFORMED,
    NAME_COLUMNS,
    find_column,
    read_labels,
    read_text,
    table_rows,
)
from pellucid.vision.paths import list_images, read_file

_FILE_COLUMNS = ("file", "filename", "file name", "image", "photo", "path", "image path")
_CLASS_LISTS = ("classes.txt", "classes.tsv", "classes.csv", "data.yaml", "labels.txt")
_INDEX_AGREEMENT = 0.9

# A file's path or bytes, or a function that fetches them.
StoredImage = str | os.PathLike[str] | bytes | Callable[[], bytes]


class TrueBox(NamedTuple):
    """An object's class, and its centre and size as fractions of the upright photo."""

    category: int
    center_x: float
    center_y: float
    width: float
    height: float
    is_crowd: bool = False


@dataclass(frozen=True)
class Example:
    """A photo and whatever is known of it."""

    name: str
    photo: StoredImage
    label: str = ""
    index: int | None = None
    boxes: Sequence[TrueBox] | None = None
    mask: StoredImage | None = None


@dataclass(frozen=True)
class Dataset:
    """Examples, and the names of the classes that their boxes and masks use, if they have any."""

    examples: Sequence[Example]
    box_classes: Sequence[str] = ()
    mask_classes: Sequence[str] = ()


def fetch(image: StoredImage) -> bytes:
    if isinstance(image, str | os.PathLike):
        return read_file(Path(image))
    return image if isinstance(image, bytes) else image()


def read_dataset(folder: Path) -> Dataset:
    """Read the labels of a folder. docs/vision.md lists the layouts."""
    photos = list_images(_photo_root(folder))
    if not photos:
        raise NotFoundError(f"There are no photos in {folder}. Check the path.")
    if dataset := _from_coco_json(folder, photos) or _from_companions(folder, photos):
        return dataset
    if examples := _from_table(folder, photos) or _from_subfolders(folder, photos):
        return Dataset(examples)
    raise InvalidInputError(
        f"The photos in {folder} have no labels. Put them in a folder for each class; or add a "
        "CSV with the columns file and label; or put them in images/, with YOLO boxes in labels/, "
        "PNG masks in masks/ or COCO's annotations.json beside it."
    )


def true_classes(examples: Sequence[Example], card: Card) -> list[int]:
    """The model's index for each example's class."""
    if not all(example.label or example.index is not None for example in examples):
        raise InvalidInputError(
            "A classifier needs photos labelled by class: a folder for each class, or a CSV with "
            "the columns file and label."
        )
    matches = {label: card.classes_called(label) for label in {e.label for e in examples}}
    known = {label: found[0] for label, found in matches.items() if len(found) == 1}
    if len(known) == len(matches):
        return [known[example.label] for example in examples]
    # An index column settles names that are spelt otherwise, unless it only numbers the rows.
    indices = [example.index for example in examples if example.index is not None]
    checks = [known[e.label] == e.index for e in examples if e.label in known]
    if len(indices) == len(examples) and sum(checks) >= _INDEX_AGREEMENT * len(checks):
        return [card.class_index(index) for index in indices]
    if not card.labels and not all(example.label.isdecimal() for example in examples):
        raise InvalidInputError(
            "The photos' classes have names, but the model's do not. Give --labels."
        )
    return [card.class_index(example.label) for example in examples]  # Names the one at fault.


def _photo_root(folder: Path) -> Path:
    return folder / "images" if (folder / "images").is_dir() else folder


def _from_subfolders(folder: Path, photos: list[Path]) -> list[Example]:
    root = _photo_root(folder)
    loose = [photo for photo in photos if photo.parent == root]
    if len(loose) == len(photos):
        return []
    if loose:
        raise InvalidInputError(f"{loose[0]} is in no class's folder. Move it into one, or out.")
    return [Example(_name(p, folder), p, p.relative_to(root).parts[0]) for p in photos]


def _from_table(folder: Path, photos: list[Path]) -> list[Example]:
    for path in sorted(p for p in folder.iterdir() if p.suffix.lower() in (".csv", ".tsv")):
        rows = table_rows(read_text(path), str(path))
        for start, header in enumerate(rows[:10]):
            columns = [find_column(header, n) for n in (_FILE_COLUMNS, NAME_COLUMNS, INDEX_COLUMNS)]
            if columns[0] is not None and columns[1:] != [None, None]:
                body = (row + [""] * len(header) for row in rows[start + 1 :] if row != header)
                cells = [["" if at is None else row[at] for at in columns] for row in body]
                return _from_rows(path, cells, _Finder(folder, photos))
    return []


def _from_rows(table: Path, rows: list[list[str]], finder: "_Finder") -> list[Example]:
    examples = []
    for file, label, index in rows:
        if not file:
            continue
        if not label and not index.isdecimal():
            raise InvalidInputError(
                f"{file} has no label in {table}. Give it one, or remove its row."
            )
        photo = finder.find(file, table)
        number = int(index) if index.isdecimal() and len(index) < 10 else None
        examples.append(Example(_name(photo, table.parent), photo, label, number))
    return examples


def _from_companions(folder: Path, photos: list[Path]) -> Dataset | None:
    """images/a.jpg with labels/a.txt or boxes/a.txt, as YOLO has it, and with masks/a.png."""
    boxes = next((folder / name for name in ("boxes", "labels") if (folder / name).is_dir()), None)
    masks = folder / "masks" if (folder / "masks").is_dir() else None
    if not (folder / "images").is_dir() or not (boxes or masks):
        return None
    examples = []
    for photo in photos:
        relative = photo.relative_to(folder / "images")
        mask = masks / relative.with_suffix(".png") if masks else None
        examples.append(
            Example(
                _name(photo, folder),
                photo,
                boxes=_yolo_boxes(boxes / relative.with_suffix(".txt")) if boxes else None,
                mask=mask if mask and mask.is_file() else None,
            )
        )
    return Dataset(examples, _class_list("box", folder, boxes), _class_list("mask", folder, masks))


def _yolo_boxes(path: Path) -> list[TrueBox]:
    """A photo with no file has no objects. A row of a polygon's corners gives the box round it."""
    boxes = []
    for number, line in enumerate(read_text(path).splitlines() if path.is_file() else (), 1):
        if not line.strip():
            continue
        try:
            index, *values = map(float, line.split())
        except ValueError:
            index, values = -1, []
        in_range = 0 <= index < 1e9 and index.is_integer() and all(-0.5 <= v <= 1.5 for v in values)
        if not in_range or len(values) < 4 or len(values) % 2:
            raise InvalidInputError(
                f"Line {number} of {path} is not a YOLO box. Write the class's number, then the "
                "centre x, centre y, width and height as fractions of the photo."
            )
        if len(values) > 4:
            (x1, *_, x2), (y1, *_, y2) = sorted(values[::2]), sorted(values[1::2])
            values = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
        boxes.append(TrueBox(int(index), values[0], values[1], values[2], values[3]))
    return boxes


def _from_coco_json(folder: Path, photos: list[Path]) -> Dataset | None:
    if (path := min(folder.glob("*annotations*.json"), default=None)) is None:
        return None
    finder = _Finder(folder, photos)
    try:
        document = json.loads(decode_text(read_file(path), str(path)))
        categories = {category["id"]: i for i, category in enumerate(document["categories"])}
        images = {image["id"]: image for image in document["images"]}
        boxes: dict[object, list[TrueBox]] = {key: [] for key in images}
        for found in document["annotations"]:
            image, (x, y, w, h) = images[found["image_id"]], found["bbox"]
            width, height = image["width"], image["height"]
            place = ((x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
            box = TrueBox(categories[found["category_id"]], *place, bool(found.get("iscrowd")))
            boxes[found["image_id"]].append(box)
        files = {key: finder.find(image["file_name"], path) for key, image in images.items()}
        names = [str(category["name"]) for category in document["categories"]]
    except MALFORMED as error:
        raise InvalidInputError(
            f"{path} is not in COCO's format ({error!r}). Export it again."
        ) from None
    return Dataset([Example(_name(p, folder), p, boxes=boxes[k]) for k, p in files.items()], names)


def _class_list(kind: str, folder: Path, companions: Path | None) -> list[str]:
    paths = [folder / f"{prefix}{name}" for prefix in (f"{kind}_", "") for name in _CLASS_LISTS]
    if companions:  # Where labelImg saves it.
        paths.append(companions / "classes.txt")
    return next((read_labels(path, gaps_ok=True) for path in paths if path.is_file()), [])


class _Finder:
    """The photo that a table names: by its path, or by its name or stem where that is unique."""

    def __init__(self, folder: Path, photos: list[Path]) -> None:
        self._by_key: dict[str, set[Path]] = {}
        for photo in photos:
            name = _name(photo, folder)
            for key in (name, name.removeprefix("images/"), photo.name, photo.stem):
                self._by_key.setdefault(key.casefold(), set()).add(photo)

    def find(self, file: str, table: Path) -> Path:
        key = file.replace("\\", "/").removeprefix("./").casefold()
        found = self._by_key.get(key) or self._by_key.get(key.rpartition("/")[2], set())
        if len(found) != 1:
            problem = "fits several photos" if found else "is not among the folder's photos"
            raise InvalidInputError(f"{file}, in {table}, {problem}. Correct or remove it.")
        return next(iter(found))


def _name(photo: Path, folder: Path) -> str:
    return photo.relative_to(folder).as_posix()
