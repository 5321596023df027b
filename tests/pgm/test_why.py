import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError
from pellucid.pgm import Network, Variable, read_network
from tests.pgm.enumeration import FUEL_GAUGE, random_network, summed_to, whole_joint

RINGS = [0.95, 0.05, 0.94, 0.06, 0.29, 0.71, 0.001, 0.999]
EARTHQUAKE = Network(
    [
        Variable("Burglary", "yn", [], [0.01, 0.99]),
        Variable("Quake", "yn", [], [0.02, 0.98]),
        Variable("Alarm", "yn", ["Burglary", "Quake"], RINGS),
        Variable("Radio", "yn", ["Quake"], [0.9, 0.1, 0.001, 0.999]),
        Variable("John", "yn", ["Alarm"], [0.9, 0.1, 0.05, 0.95]),
        Variable("Mary", "yn", ["Alarm"], [0.95, 0.05, 0.01, 0.99]),
    ]
)


def test_the_fuel_gauge():
    reasons = read_network(FUEL_GAUGE).why({"Gauge": "empty", "Battery": "flat"})
    assert (reasons.target, reasons.state) == ("Tank", "empty")
    assert [impact.finding for impact in reasons.impacts] == ["Battery=flat", "Gauge=empty"]
    (away,) = reasons.explaining_away
    assert (away.cause, away.effect) == ("Battery", "Gauge=empty")
    assert (away.before, away.raised, reasons.probability) == pytest.approx(
        (0.1, 0.257, 0.111), abs=5e-4
    )
    assert reasons.conflict < 0
    assert not reasons.conflicts


def test_an_unobserved_cause_explains_away_through_its_own_sign():
    reasons = EARTHQUAKE.why({"John": "y", "Mary": "y", "Radio": "y"}, "Burglary")
    assert [(away.cause, away.finding) for away in reasons.explaining_away] == [
        ("Quake", "Radio=y")
    ]
    assert not EARTHQUAKE.why({"John": "y", "Mary": "n"}, "Burglary", "y").explaining_away
    assert not EARTHQUAKE.why({"John": "y", "Radio": "n"}, "Burglary", "y").explaining_away


def test_findings_that_are_unlikely_together_conflict():
    reasons = EARTHQUAKE.why({"Burglary": "y", "Mary": "n", "Radio": "n"}, "Alarm")
    (pair,) = reasons.conflicts
    assert (pair.first, pair.second) == ("Burglary=y", "Mary=n")
    together = summed_to(EARTHQUAKE, whole_joint(EARTHQUAKE), ["Burglary", "Mary"])
    assert pair.ratio == pytest.approx(together[0].sum() * together[:, 1].sum() / together[0, 1])
    assert reasons.conflict > 2


@given(seed=st.integers(0, 10**6))
def test_every_figure_matches_enumeration(seed):
    network = random_network(seed, size=6, zeros=0.1, states=(2, 3))
    target, *observed = network.names[:3]
    drawn = network.sample(1, seed=seed)
    seen = {name: drawn[name][0] for name in observed}
    reasons = network.why(seen, target, "s0")

    def belief(findings, model=network):
        return summed_to(model, whole_joint(model, findings), [target])

    assert reasons.prior == pytest.approx(belief({})[0])
    own = [whole_joint(network, {name: seen[name]}).sum() for name in seen]
    conflict = math.log(math.prod(own) / whole_joint(network, seen).sum())
    assert reasons.conflict == pytest.approx(conflict, abs=1e-9)
    for impact in reasons.impacts:
        without = belief({name: seen[name] for name in seen if name != impact.variable})
        assert impact.without == pytest.approx(without[0])
        assert impact.shift == pytest.approx(np.abs(without - belief(seen)).sum() / 2, abs=1e-9)
        assert impact.conflict == pytest.approx(conflict, abs=1e-9)

    bits = {found.variable: found.bits for found in reasons.observe_next}
    assert list(bits.values()) == sorted(bits.values(), reverse=True)
    for name in network.names[3:]:
        pair = summed_to(network, whole_joint(network, seen), [target, name])
        apart = np.outer(pair.sum(1), pair.sum(0))
        shared = (pair[pair > 0] * np.log2(pair[pair > 0] / apart[pair > 0])).sum()
        assert bits.get(name, 0) == pytest.approx(shared, abs=1e-9)

    for entry in reasons.sensitivities:
        variable, step = network[entry.variable], 1e-7
        table = variable.table.copy()
        row = table[tuple(network[name].states.index(state) for name, state in entry.given.items())]
        row *= (1 - entry.value - step) / (1 - entry.value)
        row[variable.states.index(entry.state)] = entry.value + step
        moved = network.with_tables(table if v is variable else v.table for v in network.variables)
        slope = (belief(seen, moved)[0] - reasons.probability) / step
        assert entry.slope == pytest.approx(slope, rel=1e-3, abs=1e-6)


def test_soft_findings_are_described():
    reasons = EARTHQUAKE.why(
        target="Burglary", likelihoods={"John": [4, 1]}, excluded={"Mary": "n"}
    )
    assert {impact.finding for impact in reasons.impacts} == {"John=y:1,n:0.25", "Mary not n"}
    assert reasons.sensitivities[0].variable == "Burglary"


def test_there_must_be_something_to_explain():
    with pytest.raises(InvalidInputError, match="not observed"):
        EARTHQUAKE.why({"John": "y"}, "John")
    with pytest.raises(InvalidInputError, match="Name the variable"):
        EARTHQUAKE.why()
