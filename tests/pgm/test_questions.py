import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import (
    CancelledError,
    ImpossibleEvidenceError,
    InvalidInputError,
    LimitExceededError,
)
from pellucid.pgm import Network, Variable, read_network
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact import engine, solution, splitting
from pellucid.pgm.sampling import draw_batches
from tests.pgm.enumeration import (
    FUEL_GAUGE,
    chain,
    grid,
    random_findings,
    random_network,
    summed_to,
    whole_joint,
)

seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def fuel():
    return read_network(FUEL_GAUGE)


def test_a_flat_battery_explains_an_empty_gauge_away(fuel):
    assert fuel.query()["Tank"]["empty"] == pytest.approx(0.1)
    assert fuel.query().log_evidence == 0
    posterior = fuel.query({"Gauge": "empty"})
    assert posterior["Tank"]["empty"] == pytest.approx(0.257, abs=5e-4)
    assert posterior["Gauge"] == {"full": 0, "empty": 1}
    assert posterior.log_evidence == pytest.approx(math.log(0.315))
    assert posterior.method == "exact"
    both = fuel.query({"Gauge": "empty", "Battery": "flat"})
    assert both["Tank"]["empty"] == pytest.approx(0.111, abs=5e-4)


def test_setting_the_gauge_says_nothing_about_the_tank(fuel):
    assert fuel.query(do={"Gauge": "empty"})["Tank"]["empty"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    "route", ["one fixed plan", "a plan a query", "several passes", "rebuilt", "logs"]
)
@settings(max_examples=120)
@given(seed=seeds)
def test_marginals_match_enumeration(route, seed):
    network = random_network(seed, size=8)
    findings = random_findings(network, seed)
    joint = whole_joint(network, **findings)
    targets = None if seed % 2 else network.names[: seed % 5]
    with pytest.MonkeyPatch.context() as patch:
        if route != "one fixed plan":
            patch.setattr(engine, "FIXED_ENTRIES", -math.inf)
        if route == "several passes":
            patch.setattr(splitting, "PASS_COST", -0.01)
        if route == "rebuilt" or (route == "logs" and seed % 3):
            patch.setattr(engine, "STORED_ENTRIES", 0)
            patch.setattr(solution, "STRETCH_ENTRIES", 20)
        if route == "logs":
            collect = engine.collect
            patch.setattr(engine, "collect", lambda *given: given[1].logs and collect(*given))
        if not joint.sum():
            with pytest.raises(ImpossibleEvidenceError):
                network.query(targets=targets, **findings)
            return
        posterior = network.query(targets=targets, **findings)
    assert posterior.log_evidence == pytest.approx(math.log(joint.sum()), abs=1e-12)
    assert tuple(posterior) == (network.names if targets is None else targets)
    for name, states in posterior.items():
        assert list(states.values()) == pytest.approx(summed_to(network, joint, [name]), abs=1e-12)


@settings(max_examples=150)
@given(seed=seeds, count=st.integers(1, 4))
def test_joints_map_and_mpe_match_enumeration(seed, count):
    network = random_network(seed)
    findings = random_findings(network, seed)
    joint = whole_joint(network, **findings)
    if not joint.sum():
        return
    targets = np.random.default_rng(seed).permutation(network.names)[:count].tolist()
    answer = network.joint(targets=targets, **findings)
    expected = summed_to(network, joint, targets)
    assert list(answer.probabilities.values()) == pytest.approx(expected.ravel(), abs=1e-12)
    assert answer.log_evidence == pytest.approx(math.log(joint.sum()), abs=1e-12)

    unknown = [name for name in network.names if name not in findings["given"] | findings["do"]]
    for asked, names in ((targets, targets), (None, unknown)):
        best, table = (
            network.most_probable(targets=asked, **findings),
            summed_to(network, joint, names),
        )
        assert list(best.states) == names
        chosen = tuple(network[name].states.index(best.states[name]) for name in names)
        assert table[chosen] == pytest.approx(table.max())
        assert best.probability == pytest.approx(table.max())


@pytest.mark.parametrize("seed", range(6))
def test_tables_of_many_panels_match_enumeration(seed, monkeypatch):
    network = random_network(seed, size=8, zeros=0.1, parents=30, states=(4, 5))
    seen, targets = {"v7": network.sample(1)["v7"][0]}, ["v4", "v0", "v2", "v1", "v6", "v5"]
    joint = whole_joint(network, seen)
    expected = summed_to(network, joint, targets)
    found = network.joint(seen, targets).probabilities
    assert np.allclose(list(found.values()), expected.ravel(), 0, 1e-12)
    best = network.most_probable(seen, targets)
    assert found[tuple(best.states.values())] == pytest.approx(expected.max())
    drawn = network.sample(4000, seen)
    assert min(found[states] for states in zip(*map(drawn.get, targets), strict=True)) > 0
    monkeypatch.setattr(engine, "STORED_ENTRIES", 0)
    for name, states in network.query(seen).items():
        assert list(states.values()) == pytest.approx(summed_to(network, joint, [name]), abs=1e-12)
        assert np.mean(drawn[name] == "s0") == pytest.approx(states["s0"], abs=0.04)


def test_a_long_observed_chain_does_not_underflow():
    network = chain(5000)
    seen = {f"x{i}": "ab"[i % 2] for i in range(5000) if i != 2500}
    posterior = network.query(seen)
    assert posterior["x2500"]["a"] == pytest.approx(0.09 / 0.58)
    assert posterior.log_evidence == pytest.approx(math.log(0.5 * 0.58) + 4997 * math.log(0.3))
    assert network.most_probable(seen).states == {"x2500": "b"}


def test_thousands_of_findings_that_cancel_leave_the_prior():
    signs = [Variable(f"s{i}", "ab", ["c"], [[0.9, 0.1], [0.1, 0.9]]) for i in range(3000)]
    network = Network([Variable("c", "ab", [], [0.3, 0.7]), *signs])
    posterior = network.query({f"s{i}": "ab"[i < 1500] for i in range(3000)}, "c")
    assert posterior["c"]["a"] == pytest.approx(0.3)
    assert posterior.log_evidence == pytest.approx(1500 * math.log(0.09))


def test_impossible_evidence_that_no_single_table_shows():
    coins = [Variable(name, "01", [], [0.5, 0.5]) for name in "abc"]
    differ = [Variable(pair, "ny", pair, [1, 0, 0, 1, 0, 1, 1, 0]) for pair in ("ab", "bc", "ac")]
    network = Network([*coins, *differ, Variable("apart", "01", [], [0.5, 0.5])])
    for ask in (network.query, network.joint, network.most_probable):
        with pytest.raises(ImpossibleEvidenceError):
            ask({"ab": "y", "bc": "y", "ac": "y"}, "apart")


def test_names_are_forgiven_or_corrected(fuel):
    assert fuel.query({" gauge": "EMPTY "}, "tank") == fuel.query({"Gauge": "empty"}, "Tank")
    with pytest.raises(InvalidInputError, match="Did you mean 'Gauge'"):
        fuel.query({"Guage": "empty"})
    with pytest.raises(InvalidInputError, match=r"state of 'Gauge'.*Did you mean 'empty'"):
        fuel.query({"Gauge": "emty"})
    with pytest.raises(KeyError, match="Choose from: Tank"):
        fuel.query(targets="Tank")["Battery"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"likelihoods": {"Gauge": {"full": 0.8}}}, "no weight for empty"),
        ({"likelihoods": {"Gauge": [1, math.nan]}}, "finite weight"),
        ({"likelihoods": {"Gauge": [1, -1]}}, "finite weight"),
        ({"likelihoods": {"Gauge": [0, 0]}}, "rule out every"),
        ({"given": {"Gauge": "full"}, "excluded": {"Gauge": "full"}}, "rule out every"),
        ({"given": {"Gauge": "full"}, "do": {"Gauge": "full"}}, "both set"),
        ({"given": {"Gauge": "full", "gauge": "empty"}}, "two different states"),
        ({"method": "gibbs"}, "Choose from: exact, likelihood-weighting, loopy"),
        ({"method": "likelihood-weighting", "samples": 0}, "number of samples"),
    ],
)
def test_bad_questions_are_explained(fuel, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        fuel.query(**arguments)


def test_learned_arrows_are_not_causes_until_the_user_says_so(fuel):
    learned = Network(fuel.variables, learned_structure=True)
    with pytest.raises(InvalidInputError, match="assume-causal"):
        learned.query(do={"Tank": "empty"})
    assert learned.query(do={"Tank": "empty"}, assume_causal=True)["Tank"]["empty"] == 1


def test_a_query_past_the_budget_is_refused_with_its_estimate(monkeypatch):
    network, seen = grid(14), {"g13_13": "a"}
    cost = network.cost(seen)
    assert 2**14 < cost.entries < 1e8
    monkeypatch.setenv("PELLUCID_QUERY_MEMORY_MB", "1")
    with pytest.raises(LimitExceededError, match=r"likelihood-weighting.*loopy") as refusal:
        network.query(seen)
    assert f"about {cost.memory_bytes / 2**20:,.0f} MB" in str(refusal.value)
    assert network.query(seen, memory_mb=1000)["g13_13"]["a"] == 1


def test_a_hopeless_query_is_refused_and_a_small_one_on_that_network_answered():
    network = grid(60)
    for ask in (network.query, network.most_probable):
        with pytest.raises(LimitExceededError, match="more than"):
            ask()
    assert sum(network.query({"g3_3": "a"}, "g2_2")["g2_2"].values()) == pytest.approx(1)
    with pytest.raises(LimitExceededError, match="combinations"):
        network.joint(targets=network.names[:20])


def test_threads_share_a_network():
    network = random_network(3, size=60, zeros=0, states=(2, 4))
    cases = [{name: "s0"} for name in network.names]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(network.query, cases)) == [network.query(case) for case in cases]


def test_kernels_release_the_gil(monkeypatch):
    """With switching put off, this thread can run during a kernel only if that lets go."""
    network, inside, seen_inside = grid(14), threading.Event(), []
    collect = engine.collect

    def watched(*given):
        inside.set()
        trusted = collect(*given)
        inside.clear()
        return trusted

    network.query({"g13_13": "a"})
    monkeypatch.setattr(engine, "collect", watched)
    interval, done = sys.getswitchinterval(), threading.Event()
    sys.setswitchinterval(100)
    try:
        with ThreadPoolExecutor(1) as pool:
            heavy = pool.submit(
                lambda: any(network.query({"g13_13": "a"}) and seen_inside for _ in range(200))
            )
            while not heavy.done():
                if inside.is_set():
                    seen_inside.append(True)
                done.wait(0.001)
    finally:
        sys.setswitchinterval(interval)
    assert seen_inside


def test_progress_cancels(fuel):
    def cancel(*_):
        raise CancelledError("Stopped.")

    with pytest.raises(CancelledError):
        fuel.query(method="likelihood-weighting", progress=cancel)
    with pytest.raises(CancelledError):
        fuel.why({"Gauge": "empty"}, progress=cancel)
    with pytest.raises(CancelledError):
        next(draw_batches(fuel, Evidence({2: 0}), 1, progress=cancel))


@pytest.mark.parametrize("question", [Network.joint, Network.most_probable])
def test_large_stored_tables_are_built_in_stretches_that_can_be_cancelled(question, monkeypatch):
    network, fractions = grid(5), []
    targets = [network.names[0], network.names[-1]]
    whole = question(network, None, targets)
    monkeypatch.setattr(solution, "STORED_ENTRIES", 0)
    monkeypatch.setattr(solution, "STRETCH_ENTRIES", 20)
    assert question(network, None, targets, progress=lambda at, *_: fractions.append(at)) == whole
    assert fractions.count(0.5) > 3


def test_a_posterior_draws_itself_with_names_as_text():
    page = Network([Variable("<b>", ["<i>"], [], [1])]).query()._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<i>" not in page
