import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError, LimitExceededError
from pellucid.pgm import MarkovChain, fit_chain


def random_chain(order, seed):
    random = np.random.default_rng(seed)
    *starts, transitions = (random.dirichlet(np.ones(3), 3**n) for n in range(order + 1))
    return MarkovChain("abc", starts, transitions)


def probability(chain, text):
    """By the definition, summing over whatever stands at each `?`."""
    total = 0.0
    for filled in itertools.product(*(range(3) if c == "?" else ["abc".index(c)] for c in text)):
        product = 1.0
        for t in range(len(filled)):
            recent = filled[max(0, t - chain.order) : t + 1]
            table = [*chain.starts, chain.transitions][len(recent) - 1]
            product *= table.reshape([3] * len(recent))[recent]
        total += product
    return total


@given(
    order=st.integers(0, 3), seed=st.integers(0, 99), text=st.text("abc?", min_size=1, max_size=6)
)
def test_scores_and_predictions_match_the_definition(order, seed, text):
    chain = random_chain(order, seed)
    whole = probability(chain, text)
    twice = chain.log_likelihood(list(text * 2), [len(text)] * 2)
    np.testing.assert_allclose(np.exp(twice), whole)
    assert chain.predict(list(text))["b"] == pytest.approx(probability(chain, text + "b") / whole)
    later = chain.forecast(list(text), 2)["symbol"].probabilities[1, 2]
    assert later == pytest.approx(probability(chain, text + "?c") / whole)


@pytest.mark.parametrize(("order", "count"), [(1, 90), (2, 900), (3, 9000)])
def test_ten_states_have_the_textbook_number_of_parameters(order, count):
    assert fit_chain(list(range(10)) * 3, order).model.transition_parameters == count


def test_a_fit_to_a_long_sample_recovers_the_table():
    chain = random_chain(2, 1)
    assert len(chain.sample_columns(1, seed=0)["symbol"]) == 1
    fitted = fit_chain(chain.sample_columns(60_000, seed=0), 2).model
    np.testing.assert_allclose(fitted.transitions, chain.transitions, atol=0.04)
    assert MarkovChain.from_data(fitted.to_data()).predict() == pytest.approx(fitted.predict())


def test_counts_stop_at_gaps_and_at_the_ends_of_sequences():
    model = fit_chain(list("aab" + "b?aa"), lengths=[3, 4], pseudocount=0).model
    np.testing.assert_allclose(model.transitions, [[2 / 3, 1 / 3], [0.5, 0.5]])


def test_refusals():
    strict = fit_chain(list("abab"), pseudocount=0).model
    with pytest.raises(ImpossibleEvidenceError, match="step 3"):
        strict.log_likelihood(list("abb"))
    with pytest.raises(InvalidInputError, match="knows a, b"):
        strict.predict(["z"])
    with pytest.raises(LimitExceededError, match="lower order"):
        fit_chain(list("abcdefghij"), 9)
    with pytest.raises(InvalidInputError, match="Choose one"):
        fit_chain({"x": list("ab"), "y": list("cd")})
