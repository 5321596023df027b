"""Weigh a photo of a desk with a motion sensor, then smooth a run of frames.

Run `python examples/diagnose/desk.py`. The default classifier needs the `export` extra; any
ImageNet classifier whose scaling Pellucid can read will do as the argument.
"""

import io
import sys
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageFilter

from pellucid import Client

HERE = Path(__file__).parent
CAT, COFFEE = (Path(str(files("pellucid") / "demo" / name)) for name in ("cat.jpg", "coffee.jpg"))
# ImageNet has five kinds of cat and three of coffee cup, among about equally common classes.
MAPPING = {"281-285": "cat", "504": "coffee", "967-968": "coffee", "*": "nothing"}


def out_of_focus(photo: Path) -> bytes:
    encoded = io.BytesIO()
    Image.open(photo).filter(ImageFilter.GaussianBlur(12)).save(encoded, "JPEG")
    return encoded.getvalue()


def main(classifier: str = "hf:timm/resnet18.a1_in1k") -> None:
    client, network = Client.local(), str(HERE / "desk.yaml")
    for photo in (CAT, COFFEE):
        found = client.diagnose(
            network, classifier, photo, "Desk", MAPPING, prior="uniform", given={"Motion": "yes"}
        )
        before, after = found.before["Owner"]["home"], found["Owner"]["home"]
        print(f"{photo.name} ({found.photos[0].label}): P(home) {before:.2f} -> {after:.2f}")

    frames = [CAT, CAT, out_of_focus(CAT), CAT, COFFEE, COFFEE]
    chain = str(HERE / "desk-frames.yaml")
    found = client.diagnose(chain, classifier, frames, mapping=MAPPING, prior="uniform")
    for number, frame in enumerate(found.photos, 1):
        print(f"frame {number}: {frame.label} -> {frame.state} ({max(frame.smoothed):.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
