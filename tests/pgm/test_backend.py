import subprocess
import sys

import pytest

SCRIPT = """
import sys
from pellucid.pgm.backend import pomegranate, torch

pomegranate("distributions")
print("apricot" in sys.modules)
points = torch().tensor([[0.0], [0.1], [5.0], [5.1]])
means = pomegranate("kmeans").KMeans(2, init="submodular-facility-location").fit(points)
print(*sorted(round(x, 2) for x in means.centroids.ravel().tolist()))
"""


@pytest.mark.thorough
def test_apricot_is_imported_when_pomegranate_first_needs_it():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert printed.split() == ["False", "0.05", "5.05"]
