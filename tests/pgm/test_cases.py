import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import CancelledError, ImpossibleEvidenceError, InvalidInputError
from pellucid.pgm import Network, Variable, cases, read_network
from pellucid.pgm.exact import bulk
from pellucid.pgm.exact.bulk import expected_counts
from pellucid.pgm.tables import Table
from tests.pgm.enumeration import FUEL_GAUGE, chain, random_network, summed_to, whole_joint


@pytest.fixture(scope="module")
def fuel():
    return read_network(FUEL_GAUGE)


def answers(network, text, **options):
    return [case for batch in network.query_cases(text.encode(), **options) for case in batch]


def random_cases(network, seed, rows):
    """Many are impossible, since each cell is drawn on its own."""
    random = np.random.default_rng(seed)
    states = random.integers([len(v.states) for v in network.variables], size=(rows, len(network)))
    return np.where(random.random(states.shape) < 0.3, states, -1)


def named(network, case):
    return {
        name: f"s{state}" for name, state in zip(network.names, case, strict=True) if state >= 0
    }


@pytest.mark.parametrize("shared_entries", [bulk.SHARED_ENTRIES, 0], ids=["lanes", "one by one"])
@given(seed=st.integers(0, 10**6))
def test_cases_and_expected_counts_match_enumeration(shared_entries, seed):
    network = random_network(seed, size=6)
    rows, weights = random_cases(network, seed, 11), np.arange(11.0)
    table = {
        v.name: [f"s{s}" if s >= 0 else None for s in rows[:, i]]
        for i, v in enumerate(network.variables)
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "SHARED_ENTRIES", shared_entries)
        patch.setattr(bulk, "MAX_LANES", 5)
        patch.setattr(cases, "BATCH_CELLS", 130)
        found = [case for batch in network.query_cases(Table.from_columns(table)) for case in batch]
        counts, log_likelihoods = expected_counts(network, rows, weights)
    total = 0 * whole_joint(network)
    for row, weight, case, log_likelihood in zip(
        rows, weights, found, log_likelihoods, strict=True
    ):
        joint = whole_joint(network, named(network, row))
        if not joint.sum():
            assert isinstance(case, ImpossibleEvidenceError)
            assert log_likelihood == -math.inf
            continue
        total += weight * joint / joint.sum()
        assert [case.log_evidence, log_likelihood] == pytest.approx([math.log(joint.sum())] * 2)
        for name, states in case.items():
            assert np.allclose(list(states.values()), summed_to(network, joint, [name]), 0, 1e-12)
    for child, count in enumerate(counts):
        assert np.allclose(count, np.einsum(total, range(6), [*network.parents[child], child]))


def test_lanes_of_very_different_probability_stay_right():
    rows = np.array([np.arange(1500) % 2, np.full(1500, -1)])
    _, log_likelihoods = expected_counts(chain(1500), rows)
    assert log_likelihoods == pytest.approx([math.log(0.5) + 1499 * math.log(0.3), 0], abs=1e-9)


def test_a_bad_row_fails_alone(fuel):
    text = "gauge ,Battery\n EMPTY,\nemty,flat\nempty,flat,x\nempty,flat\n?,NA\n"
    found = answers(fuel, text, targets="Tank")
    assert [found[row]["Tank"]["empty"] for row in (0, 3, 4)] == pytest.approx(
        [0.257, 0.111, 0.1], abs=5e-4
    )
    assert "Did you mean 'empty'" in str(found[1])
    assert isinstance(found[2], InvalidInputError)


def test_cells_stay_text_and_states_beat_markers():
    states = ["None", "NA", "0", "TRUE", "?"]
    network = Network([Variable("x", states, [], [0.2] * 5)])
    found = answers(network, "\n".join(["x", *states, "null"]))
    assert [case["x"][state] for case, state in zip(found, [*states, "0"], strict=True)] == [
        1
    ] * 5 + [0.2]


def test_other_columns_must_be_kept(fuel):
    text = "id,Gauge,Tank\n007,empty,full\n"
    with pytest.raises(
        InvalidInputError, match=r"'Guage' matches no.*Did you mean 'Gauge'.*--keep"
    ):
        answers(fuel, "Guage\nempty\n")
    (batch,) = fuel.query_cases(text.encode(), targets="Tank", keep=["ID", "Gauge", "Tank"])
    assert [column.text() for column in batch.kept] == [["007"], ["empty"], ["full"]]
    assert batch["Tank"][0, 1] == pytest.approx(0.257, abs=5e-4)


def test_findings_for_every_case(fuel):
    shared = {"likelihoods": {"Tank": [1, 3]}, "do": {"Battery": "flat"}}
    (case,) = answers(fuel, "Gauge\nempty\n", **shared)
    alone = fuel.query({"Gauge": "empty"}, **shared)
    assert case["Tank"] == pytest.approx(alone["Tank"])
    assert case.log_evidence == pytest.approx(alone.log_evidence)
    with pytest.raises(InvalidInputError, match="Remove one"):
        answers(fuel, "Gauge\nempty\n", given={"Gauge": "full"})


def test_approximate_cases_say_so(fuel):
    (case,) = answers(fuel, "Gauge\nempty\n", method="likelihood-weighting", samples=5000)
    assert case.approximate
    assert abs(case["Tank"]["empty"] - 0.257) < 4 * case.standard_errors["Tank"]["empty"] < 0.1


def test_a_long_table_streams_with_progress_and_can_be_cancelled(fuel):
    text, fractions = ("Gauge,Battery\n" + "empty,flat\n" * 200_000).encode(), []
    sizes = [len(batch) for batch in fuel.query_cases(text, progress=fractions.append)]
    assert sum(sizes) == 200_000 > 10 * max(sizes)
    assert fractions == sorted(fractions)
    assert 0.9 < fractions[-1] <= 1

    def cancel(*_):
        raise CancelledError("Stopped.")

    with pytest.raises(CancelledError):
        list(fuel.query_cases(text, progress=cancel))
