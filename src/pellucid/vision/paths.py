"""Finding and reading users' files, with errors in words. Imports nothing heavy."""

from pathlib import Path

from pellucid.errors import InvalidInputError, LimitExceededError, NotFoundError

MAX_IMAGE_BYTES = 1024**3
_WRITTEN_AS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".jfif": "JPEG",
    ".png": "PNG",
    ".webp": "WEBP",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".gif": "GIF",
    ".avif": "AVIF",
}
IMAGE_SUFFIXES = frozenset({*_WRITTEN_AS, ".heic", ".heif"})


def format_for(suffix: str) -> str:
    """Pillow's name for the format that a picture with this suffix is written in."""
    if suffix.lower() not in _WRITTEN_AS:
        raise InvalidInputError(f"Cannot write a picture as {suffix!r}. Use .png, .jpg or .webp.")
    return _WRITTEN_AS[suffix.lower()]


def read_file(path: Path, limit: int = MAX_IMAGE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise LimitExceededError(
                f"{path} is over the limit of {limit >> 20} MiB. Is it the file you mean?"
            )
        return path.read_bytes()
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path}. Check the path.") from None
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, in order of name. Hidden files and folders are left out."""
    if not folder.is_dir():
        raise NotFoundError(f"There is no folder {folder}. Check the path.")
    found = []
    for child in sorted(folder.iterdir()):
        if child.name.startswith((".", "__MACOSX")):
            continue
        if child.is_dir():
            if not folder.resolve().is_relative_to(child.resolve()):  # A link back up is a loop.
                found += list_images(child)
        elif child.suffix.lower() in IMAGE_SUFFIXES:
            found.append(child)
    return found
