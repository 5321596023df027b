"""Synthesis as jobs, on a running stack."""

import json

import pytest

from pellucid.errors import CancelledError, InvalidInputError, LimitExceededError
from pellucid.explain.synthesis import stylize
from pellucid.vision import load_model, read_image
from pellucid.vision.images import encode_png
from tests.explain.synthesis.networks import residual
from tests.vision.tiny_models import photo, save

PHOTO, STYLE = encode_png(photo(48, 64)), encode_png(photo(40, 40, 1))


@pytest.fixture(scope="module")
def path(client, tmp_path_factory):
    path = save(residual(), tmp_path_factory.mktemp("synthesis") / "painter.onnx")
    client.add_model(path, name="painter")
    return path


def test_a_job_gives_the_librarys_picture(client, path):
    options = {"steps": 3, "start": "noise", "seed": 4, "style_layers": ["stem", "block"]}
    job = client.stylize("painter", PHOTO, STYLE, **options)
    made, expected = job.wait(120), stylize(load_model(path), PHOTO, STYLE, **options)
    assert (job.metadata.queue, made.model, made.image.size) == ("long", "painter@1", (64, 48))
    assert made.png == expected.png
    assert made.objective == pytest.approx(expected.objective)


def test_a_running_job_has_a_preview_and_can_be_cancelled(client, path):
    job, previews = client.dream("painter", encode_png(photo(200, 200)), steps=5000, size=200), []

    def watch(fraction, note="", preview=None):
        if preview and not previews:
            previews.append((note, read_image(preview())))
            job.cancel()

    with pytest.raises(CancelledError):
        job.wait(120, watch)
    assert "octave" in previews[0][0]
    assert client.maximize("painter", "bee", steps=20).wait(120).panels[0].label == "bee"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"steps": 5001}, LimitExceededError),
        ({"size": 5000}, LimitExceededError),
        ({"image": encode_png(photo(8, 2048)), "steps": 1000}, LimitExceededError),
        ({"steps": 0}, InvalidInputError),
        ({"steps": 2**40}, InvalidInputError),
        ({"octave": 2}, InvalidInputError),
        ({"image": b"no photo"}, InvalidInputError),
    ],
)
def test_a_bad_job_is_refused_before_it_is_queued(client, path, options, error):
    with pytest.raises(error):
        client.dream("painter", **{"image": PHOTO} | options)


def test_a_detached_job_is_fetched(stack_cli, path, tmp_path):
    job = json.loads(stack_cli("visualize", "filters", "painter", "--detach").stdout)["id"]
    fetched = stack_cli("jobs", "fetch", job, "-o", tmp_path / "filters.png", "--json")
    assert read_image(tmp_path / "filters.png").shape[1] == json.loads(fetched.stdout)["width"]
