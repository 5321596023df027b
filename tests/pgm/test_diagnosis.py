import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError
from pellucid.pgm import HiddenMarkovModel, Network, Variable
from pellucid.pgm.diagnosis import LabelMap, diagnose, smooth_predictions

LABELS = ["clean", "rust", "mildew"]
MAPPING = {"clean": "healthy", "*": "spotted"}
TRAINING = {"clean": 500, "rust": 300, "mildew": 200}
RAIN, LEAF, YIELD = [0.7, 0.3], [[0.95, 0.05], [0.6, 0.4]], [[0.9, 0.1], [0.3, 0.7]]
FIELD = Network(
    [
        Variable("rain", ["dry", "wet"], [], RAIN),
        Variable("leaf", ["healthy", "spotted"], ["rain"], LEAF),
        Variable("yield", ["good", "poor"], ["leaf"], YIELD),
    ]
)


@given(seed=st.integers(0, 10**6), photos=st.lists(st.integers(0, 3), min_size=1, max_size=4))
def test_matches_enumerating_a_world_that_makes_the_photos(seed, photos):
    """There are four possible photos, and the classifier is perfect for its training set."""
    camera = np.random.default_rng(seed).dirichlet(np.ones(4), 3)  # P(photo | label)
    trained = camera.T * list(TRAINING.values())
    predictions = (trained / trained.sum(axis=1, keepdims=True))[photos]
    by_leaf = np.array([camera[0], 0.6 * camera[1] + 0.4 * camera[2]])

    def wet(seen):
        joint = np.einsum(
            "r,rl,l,l->r", RAIN, LEAF, np.array(YIELD)[:, 1], by_leaf[:, seen].prod(axis=1)
        )
        return joint[1] / joint.sum()

    labels = LabelMap(LABELS, MAPPING, TRAINING)
    found = diagnose(FIELD, predictions, labels, "leaf", {"yield": "poor"}, combine="independent")
    assert found.posterior["rain"]["wet"] == pytest.approx(wet(photos))
    assert found.before["rain"]["wet"] == pytest.approx(wet([]))
    assert found.photos[0].moved["rain"] == pytest.approx(abs(wet(photos) - wet(photos[1:])))


def test_a_prediction_that_repeats_the_training_prior_moves_nothing():
    for prior in (TRAINING, {"healthy": 1, "spotted": 1}):
        found = diagnose(FIELD, [[0.5, 0.3, 0.2]], LabelMap(LABELS, MAPPING, prior), "leaf")
        assert found.photos[0].moved["leaf"] == pytest.approx(0, abs=1e-12)


def test_averaged_photos_count_as_one():
    labels, rows = LabelMap(LABELS, {"0": "healthy", "1-2": "spotted"}, "uniform"), np.eye(3)[:2]
    both = diagnose(FIELD, rows, labels, "leaf", combine="average").posterior
    assert both["leaf"] == pytest.approx(
        diagnose(FIELD, [[0.5, 0.5, 0]], labels, "leaf").posterior["leaf"]
    )
    # Two photos that are each certain, of different things, are not impossible evidence.
    assert (
        0
        < diagnose(FIELD, rows, labels, "leaf", combine="independent").posterior["leaf"]["healthy"]
        < 1
    )


@pytest.mark.parametrize(
    ("mapping", "prior", "photos", "message"),
    [
        ({"clean": "healthy", "rust": "spotted"}, "uniform", 1, "given for 'mildew'"),
        ({"cleen": "healthy"}, "uniform", 1, "Did you mean 'clean'"),
        ({"*": "spoted"}, "uniform", 1, "Did you mean 'spotted'"),
        ({"*": "spotted"}, "uniform", 1, "No label maps to 'healthy'"),
        (MAPPING, "", 1, "training prior"),
        (MAPPING, {"clean": 1}, 1, "leaves out 'rust'"),
        (MAPPING, {"clean": 0, "*": 1}, 1, "above zero"),
        (MAPPING, "uniform", 2, "'independent'.*'average'"),
    ],
)
def test_what_is_left_unsaid_is_an_error(mapping, prior, photos, message):
    with pytest.raises(InvalidInputError, match=message):
        diagnose(FIELD, [[0.2, 0.3, 0.5]] * photos, LabelMap(LABELS, mapping, prior), "leaf")


def test_frames_are_smoothed_as_enumeration_says():
    moves = np.array([[0.95, 0.05], [0.1, 0.9]])
    model = HiddenMarkovModel(["shut", "open"], [0.5, 0.5], moves)
    predictions = np.array([[0.1, 0.9], [0.1, 0.9], [0.6, 0.4], [0.1, 0.9]])  # open, shut
    labels = LabelMap(["Open", "Shut"], {}, {"open": 1, "shut": 3})
    beliefs, path = smooth_predictions(model, predictions, labels)
    paths = np.array(list(itertools.product(range(2), repeat=4)))
    likelihoods = (predictions / [1, 3])[:, ::-1]
    joint = moves[paths[:, :-1], paths[:, 1:]].prod(axis=1) * likelihoods[range(4), paths].prod(
        axis=1
    )
    np.testing.assert_allclose(beliefs["open"], joint @ paths / joint.sum())
    assert path.labels.tolist() == ["shut"] * 4
