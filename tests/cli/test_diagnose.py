"""Diagnoses with a small real classifier, whose classes are a photo's three colour channels."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from pellucid import Client
from pellucid.errors import InvalidInputError
from pellucid.pgm import read_model
from tests.pgm.enumeration import FUEL_GAUGE

EXAMPLE = Path(__file__).parents[2] / "examples" / "diagnose"
MAPPING = {"red": "cat", "green": "coffee", "blue": "nothing"}
COLOURS = {"cat": (255, 0, 0), "unclear": (80, 102, 0)}
CLASSIFIER = """
    <ir_version: 8, opset_import: ["": 17]>
    colours (float[1, 3, 32, 32] pixels) => (float[1, 3] logits)
    <float gain = {4.0}, float[3, 3, 1, 1] same = {1, 0, 0, 0, 1, 0, 0, 0, 1}> {
        mixed = Conv(pixels, same)
        active = Relu(mixed)
        pooled = GlobalAveragePool(active)
        flat = Flatten(pooled)
        logits = Mul(flat, gain)
    }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnose")
    onnx.save(onnx.parser.parse_model(CLASSIFIER), folder / "colours.onnx")
    (folder / "labels.txt").write_text("red\ngreen\nblue\n")
    for name, colour in COLOURS.items():
        Image.new("RGB", (32, 32), colour).save(folder / f"{name}.png")
    (folder / "broken.png").write_text("not a photo")
    return folder


def diagnose(cli, folder, model, photos, *options, ok=True):
    mapping = [f"--map={label}={state}" for label, state in MAPPING.items()]
    card = ["--preset", "unit", "--labels", folder / "labels.txt"]
    images = [folder / f"{name}.png" for name in photos]
    classifier = ["--classifier", folder / "colours.onnx"]
    return cli("diagnose", EXAMPLE / model, *images, *classifier, *card, *mapping, *options, ok=ok)


def owner_at_home(weights):
    """By enumeration, given motion and a likelihood for the desk."""
    owner, desk, motion = (v.table for v in read_model(EXAMPLE / "desk.yaml").variables)
    joint = np.einsum("o,od,od,d->o", owner, desk, motion[..., 0], weights)
    return joint[0] / joint.sum()


def test_photos_and_findings_match_enumeration(cli, folder):
    options = ["--variable", "desk", "--given", "Motion=yes", "--combine", "independent"]
    options += ["--prior", "red=1", "--prior", "green=1", "--prior", "blue=8"]
    answer = json.loads(diagnose(cli, folder, "desk.yaml", COLOURS, *options, "--json").stdout)
    first, second = np.exp(4 * np.array(list(COLOURS.values())) / 255) / [1, 1, 8]
    both = owner_at_home(first * second)
    assert answer["marginals"][0]["probabilities"][0] == pytest.approx(both, abs=1e-6)
    assert answer["photos"][0]["moved"]["Owner"] == pytest.approx(
        owner_at_home(second) - both, abs=1e-6
    )
    assert f"{both:.4f}" in diagnose(cli, folder, "desk.yaml", COLOURS, *options).stdout


def test_one_logit_speaks_for_two_states(cli, folder):
    redness = CLASSIFIER.replace("[1, 3] logits", "[1, 1] logits").replace(
        "[3, 3, 1, 1] same = {1, 0, 0, 0, 1, 0, 0, 0, 1}", "[1, 3, 1, 1] same = {0.5, 0, 0}"
    )
    onnx.save(onnx.parser.parse_model(redness), folder / "redness.onnx")
    (folder / "tank.txt").write_text("full\nempty\n")
    options = ["--classifier", folder / "redness.onnx", "--labels", folder / "tank.txt"]
    options += ["--preset", "unit", "--variable", "Tank", "--target", "Tank", "--prior", "uniform"]
    result = cli("diagnose", FUEL_GAUGE, folder / "cat.png", *options, "--json")
    (tank,) = json.loads(result.stdout)["marginals"]
    found = dict(zip(tank["states"], tank["probabilities"], strict=True))
    assert found["empty"] / found["full"] == pytest.approx(np.exp(2) / 9, rel=1e-5)


def test_an_unclear_frame_is_smoothed_over(cli, folder):
    frames = ["cat", "unclear", "cat"]
    lines = diagnose(cli, folder, "desk-frames.yaml", frames, "--prior", "uniform").stdout
    (unclear,) = (line for line in lines.splitlines() if "unclear.png" in line)
    _, label, _, state, *_ = unclear.split()
    assert (label, state) == ("green", "cat")


@pytest.mark.parametrize(
    ("photos", "options", "message"),
    [
        (["cat"], "--variable Desk", "training prior"),
        (["cat"], "--prior uniform", "--variable"),
        (["cat", "cat"], "--prior uniform --variable Desk", "'independent'"),
        (["cat"], "--prior uniform --variable Owner", "no state of 'Owner'"),
        (["broken"], "--prior uniform --variable Desk", "broken.png"),
        (["cat"], "--prior uniform --variable Desk --explain", "in the catalog"),
    ],
)
def test_refusals(cli, folder, photos, options, message):
    assert message in diagnose(cli, folder, "desk.yaml", photos, *options.split(), ok=False).stderr


def test_on_the_stack_each_photo_can_have_its_grad_cam_job(client, folder):
    labels = folder / "labels.txt"
    client.add_model(folder / "colours.onnx", name="desk-colours", preset="unit", labels=labels)
    client.add_model(EXAMPLE / "desk.yaml", name="desk-network")
    question = ("desk-network", "desk-colours", folder / "cat.png", "Desk")
    found = client.diagnose(
        *question, MAPPING, prior="uniform", given={"Motion": "yes"}, explain=True
    )
    assert found["Owner"]["home"] == pytest.approx(owner_at_home(np.exp([4, 0, 0])), abs=1e-6)
    explained = client.explained(client.job(found.photos[0].explanation_job).wait(120))
    assert explained.maps[0].values.shape == (32, 32)
    with pytest.raises(InvalidInputError, match="given for 'blue'"):
        client.diagnose(*question, {"red": "cat", "green": "coffee"}, prior="uniform")


def test_the_service_opens_no_classifier_that_a_client_names_by_path(client, folder):
    client.add_model(EXAMPLE / "desk.yaml", name="desk-by-path")
    question = (
        str(folder / "colours.onnx"),
        folder / "cat.png",
        "Desk",
        {0: "cat", 1: "coffee", 2: "nothing"},
    )
    assert Client.local().diagnose(
        str(EXAMPLE / "desk.yaml"), *question, prior="uniform", preset="unit"
    )
    with pytest.raises(InvalidInputError, match="catalog"):
        client.diagnose("desk-by-path", *question, prior="uniform", preset="unit")
