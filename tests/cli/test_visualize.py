"""pellucid visualize, dream and stylize, with no stack."""

import json
import re

import click
import msgspec
import pytest

from pellucid.cli import dream, stylize, visualize
from pellucid.explain.synthesis import options
from pellucid.v1 import synthesis_pb2 as pb
from pellucid.vision import read_image
from pellucid.vision.images import encode_png
from tests.explain.synthesis.networks import residual
from tests.vision.tiny_models import photo, save


@pytest.fixture
def here(tmp_path, monkeypatch):
    save(residual(), tmp_path / "net.onnx")
    (tmp_path / "photos").mkdir()
    for seed in range(3):
        (tmp_path / f"photos/{seed}.png").write_bytes(encode_png(photo(40, 56, seed)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("line", "panels"),
    [
        ("visualize filters net.onnx --channels 0,2-4", 4),
        ("visualize maps net.onnx photos/0.png --depth 0", 8),
        ("visualize patches net.onnx photos --channel 1 --channel 2 --top 2", 4),
        ("visualize class net.onnx cat 0 --steps 2", 2),
        ("visualize channel net.onnx 1-3 --layer wide --steps 2", 3),
        ("visualize unit net.onnx 1 --position 2,3 --steps 2", 1),
        ("dream net.onnx photos/0.png --layer wide --layer last --steps 1", 0),
        ("stylize net.onnx photos/0.png photos/1.png --optimizer Adam --steps 1", 0),
    ],
)
def test_each_command_writes_its_picture(cli, here, line, panels):
    said = json.loads(cli(*line.split(), "-o", "made/out.jpg", "--json").stdout)
    assert read_image(said["output"]).shape == (said["height"], said["width"], 3)
    assert len(said["panels"]) == panels


def test_patches_name_their_photos_and_a_damaged_one_fails_the_command(cli, here):
    (here / "photos/bad.jpg").write_text("no photo")
    result = cli("visualize", "patches", "net.onnx", "photos", "-o", "out.png", ok=False)
    assert "photos/2.png" in result.stdout
    assert "Left out photos/bad.jpg" in result.stderr
    assert (here / "out.png").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dream net.onnx photos/0.png", "-o out.png"),
        ("dream net.onnx photos/0.png -o out.txt", "Use .png"),
        ("stylize net.onnx photos/0.png photos/1.png -o photos/1.png", "one of the images"),
        ("stylize net.onnx photos/0.png net.onnx -o out.png", "net.onnx: The file is not"),
        ("dream net.onnx photos/0.png --size 9000 -o out.png", "limit is 4,096"),
        ("visualize channel net.onnx 5-2 -o out.png", "no number or range"),
    ],
)
def test_mistakes_are_explained(cli, here, line, words):
    assert words in cli(*line.split(), ok=False).stderr


@pytest.mark.parametrize(
    ("command", "kind", "request_type"),
    [
        (visualize.patches, options.Patches, pb.FindTopPatchesRequest),
        (visualize.channel, options.Maximize, pb.MaximizeRequest),
        (dream.command, options.Dream, pb.DreamRequest),
        (stylize.command, options.Stylize, pb.StylizeRequest),
    ],
)
def test_help_and_the_api_keep_up_with_the_library(command, kind, request_type):
    defaults = {field.name: field.default for field in msgspec.structs.fields(kind)}
    assert defaults.keys() <= set(request_type.DESCRIPTOR.fields_by_name)
    for option in command.params:
        if isinstance(option, click.Option) and type(defaults.get(option.name)) in (int, float):
            assert float(re.search(r"\(([\d.]+)\)", option.help)[1]) == defaults[option.name]
