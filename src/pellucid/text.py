"""Bytes of a user's text file into text."""

import contextlib

from pellucid.errors import InvalidInputError

# What editors and spreadsheets save. Left open, detection misreads short Western files.
_ENCODINGS = ["utf_16", "cp1252"]


def decode_text(data: bytes, name: str) -> str:
    """The text of the file called `name`, without its byte-order mark."""
    if b"\0" not in data:  # Valid UTF-8 is never something else, though detection may say so.
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    import charset_normalizer

    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise InvalidInputError(f"{name} is not a text file. Save it as UTF-8 and try again.")
    return str(match)
