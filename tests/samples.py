"""Small inputs for tests of the platform, which care more about a job than about its answer."""

import pytest

from pellucid.errors import PellucidError
from pellucid.vision.images import encode_png
from tests.stacks import eventually
from tests.vision import tiny_models


def classifier_file(folder, seed=0, size=32):
    model = tiny_models.classifier(seed=seed, size=size)
    return tiny_models.save(model, folder / f"tiny-{size}-{seed}.onnx")


def photo_bytes(seed=0, height=48, width=64):
    return encode_png(tiny_models.photo(height, width, seed))


def endless_job(client, model, **options):
    """A job on the long queue that runs for minutes, a short step at a time."""
    photos = [photo_bytes()] * 200
    return client.explain_all(model, photos, "smoothgrad", samples=1000, **options)


def await_state(job, state):
    eventually(lambda: job.refresh().state == state)
    return job


def refusal(kind, call, *arguments, **options):
    """The message of the error that a call must raise."""
    with pytest.raises(PellucidError) as caught:
        call(*arguments, **options)
    assert type(caught.value) is kind, repr(caught.value)
    return str(caught.value)
