"""Small files to try Pellucid on. CREDITS.md says whose they are."""

from pathlib import Path

FOLDER = Path(__file__).parent
CAT = FOLDER / "cat.jpg"
COFFEE = FOLDER / "coffee.jpg"
FUEL_GAUGE = FOLDER / "fuel-gauge.bif"
