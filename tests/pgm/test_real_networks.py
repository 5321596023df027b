"""Published networks, against pyAgrum and a competition's answers."""

import math

import numpy as np
import pytest

from benchmarks.networks import MODES, questions, to_agrum
from pellucid.pgm import read_network
from pellucid.pgm.formats import read_evidence
from tests.outside import outside

QUICK = "alarm andes asia cancer earthquake hailfinder hepar2 insurance sachs survey".split()  # noqa: SIM905
LARGE = "barley diabetes link mildew munin munin1 munin2 pathfinder pigs water".split()  # noqa: SIM905


def compare_with_agrum(name, mode, count):
    pyagrum = pytest.importorskip("pyagrum")
    network = read_network(outside(f"networks/bnlearn/{name}.bif"))
    peer = to_agrum(network)
    inference = pyagrum.LazyPropagation(peer)
    inference.setNumberOfThreads(1)
    for given, target in questions(network, mode, count):
        inference.setEvidence({n: network[n].states.index(state) for n, state in given.items()})
        posterior = network.query(given, target)
        assert posterior.log_evidence == pytest.approx(
            math.log(inference.evidenceProbability()) if given else 0, abs=1e-9
        )
        for variable, states in posterior.items():
            expected = inference.posterior(variable).toarray()
            assert np.allclose(list(states.values()), expected, rtol=0, atol=1e-9), variable


@pytest.mark.parametrize("name", QUICK + LARGE)
def test_marginals_match_pyagrum(name):
    compare_with_agrum(name, MODES[0], 5 if name in QUICK else 1)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize(
    "name",
    ["alarm", "andes", "pigs"]
    + [pytest.param(name, marks=pytest.mark.thorough) for name in ("barley", "diabetes", "munin")],
)
def test_other_evidence_matches_pyagrum(name, mode):
    compare_with_agrum(name, mode, 1)


def test_the_pedigree_matches_the_competition():
    path = outside("networks/uai/Pedigree_13.uai")
    network = read_network(path)
    (given,) = read_evidence(f"{path}.evid", network)
    posterior = network.query(given)
    log10 = float(path.with_suffix(".uai.PR").read_text().split()[-1])
    assert posterior.log_evidence / math.log(10) == pytest.approx(log10, abs=1e-4)
    published = map(float, path.with_suffix(".uai.MAR").read_text().split()[2:])
    for states in posterior.values():
        expected = [next(published) for _ in range(int(next(published)))]
        assert list(states.values()) == pytest.approx(expected, abs=1e-6)
