"""Real files that may not be redistributed, read in place from beside the checkout."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def outside(relative):
    """A file or folder of the outside data. Skips the test where it is absent."""
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"../shared/data/{relative} is absent")
    return path
