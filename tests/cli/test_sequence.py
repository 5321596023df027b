import json
import queue
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from pellucid import Client
from pellucid.cli.main import main
from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm import read_model

MODELS = {
    "hmm": """
        kind: hmm
        states: [dry, rain]
        start: [0.5, 0.5]
        transitions: [[0.7, 0.3], [0.3, 0.7]]
        emissions:
          - {family: categorical, column: umbrella, categories: [no, yes],
             probabilities: [[0.8, 0.2], [0.1, 0.9]]}
          - {family: normal, column: depth, mean: [1, 3], variance: [1, 1]}
    """,
    "level": """
        kind: state-space
        states: [level]
        columns: [depth]
        transition: [[1]]
        transition_noise: [[0.5]]
        observation: [[1]]
        observation_noise: [[1]]
        start_mean: [0]
        start_covariance: [[100]]
    """,
    "chain": """
        kind: chain
        column: umbrella
        symbols: [no, yes]
        starts: [[[0.5, 0.5]]]
        transitions: [[0.9, 0.1], [0.4, 0.6]]
    """,
}
DAYS = """town,date,umbrella,depth
Leeds,2024-03-01,yes,
Leeds,2024-03-02,Yes,
York,2024-03-01,no,1.5
York,2024-03-02,no,2
York,2024-03-04,yes,3.5
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequences")
    paths = {name: folder / f"{name}.yaml" for name in MODELS} | {"days": folder / "days.csv"}
    for name, text in (MODELS | {"days": DAYS}).items():
        paths[name].write_text(text)
    return paths


def rows(cli, files, model, *options):
    result = cli("sequence", files[model], files["days"], "--by", "town", "--json", *options)
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_umbrella_world_has_its_textbook_answers(cli, files):
    filtered, smoothed = rows(cli, files, "hmm", "--filter"), rows(cli, files, "hmm")
    assert [row["P(state=rain)"] for row in filtered[:2]] == pytest.approx([0.818, 0.883], abs=1e-3)
    assert smoothed[0]["P(state=rain)"] == pytest.approx(0.883, abs=1e-3)
    path = [(row["date"][-1], row["state"]) for row in rows(cli, files, "hmm", "--viterbi")]
    assert path[2:] == [("1", "dry"), ("2", "dry"), ("3", path[4][1]), ("4", "rain")]


def test_forecasts_and_scores_go_by_sequence(cli, files):
    assert rows(cli, files, "chain")[0] == {
        "town": "Leeds",
        "date": "2024-03-03",
        "umbrella": "yes",
        "P(umbrella=no)": 0.4,
        "P(umbrella=yes)": 0.6,
    }
    assert rows(cli, files, "chain", "--score")[0]["log_likelihood"] == pytest.approx(np.log(0.3))
    near, far = rows(cli, files, "level", "--forecast", 2, "--coverage", 0.5)[2:]
    assert far["depth lower"] < near["depth lower"] < near["depth mean"] == far["depth mean"]


@pytest.mark.parametrize(
    ("model", "options", "text"),
    [
        ("hmm", [], "P(state)"),
        ("hmm", ["--viterbi"], "The likeliest path: Leeds"),
        ("hmm", ["--forecast", 1], "95% interval"),
        ("level", ["--filter"], "Given the steps so far"),
    ],
)
def test_plots(cli, files, tmp_path, model, options, text):
    rows(cli, files, model, "--plot", tmp_path / "plot.svg", *options)
    assert text in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("hmm", [], "several sequences"),
        ("level", ["--by", "town", "--viterbi"], "no task 'viterbi'"),
        ("hmm", ["--filter", "--score"], "Ask one"),
        ("hmm", ["--by", "town", "--plot", "plot.doc"], "png, svg"),
        ("level", ["--by", "town", "--coverage", 95], "between 0 and 1"),
        ("hmm", ["--by", "town", "--coverage", 0.9], "no intervals"),
    ],
)
def test_refusals(cli, files, model, options, message):
    assert message in cli("sequence", files[model], files["days"], *options, ok=False).stderr


def test_an_option_that_the_question_does_not_take_is_refused(files):
    for option, message in [("steps", "for the task 'forecast'"), ("step", "Did you mean 'steps'")]:
        with pytest.raises(InvalidInputError, match=message):
            Client.local().query_sequences(str(files["level"]), {"depth": [1]}, **{option: 3})


def test_probabilities_that_were_renormalised_are_reported(cli, files, tmp_path):
    rough = MODELS["hmm"].replace("0.3, 0.7", "0.3, 0.695").replace("0.9]", "0.901]")
    (path := tmp_path / "rough.yaml").write_text(rough)
    said = cli("sequence", path, files["days"], "--by", "town").stderr
    assert "Renormalised the transitions (off by at most 0.005)." in said
    assert "Renormalised the probabilities of 'umbrella'" in said
    assert not read_model(files["hmm"]).notes


def test_a_column_that_the_model_needs_is_named(cli, files, tmp_path):
    (table := tmp_path / "depths.csv").write_text("depth\n1\n")
    assert (
        "needs a column named 'umbrella'" in cli("sequence", files["hmm"], table, ok=False).stderr
    )


def test_following_standard_input_matches_filtering_a_table(files):
    arguments = ["sequence", str(files["level"]), "--follow", "--json"]
    result = CliRunner().invoke(main, arguments, "depth\n1.5\n\noops\n4\n")
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    expected = read_model(files["level"]).filter([1.5, None, None, 4])
    np.testing.assert_allclose([a["means"] for a in answers], expected.means)
    assert answers[-1]["log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert ["error" in answer for answer in answers] == [False, False, True, False]
    assert result.exit_code == 1


@pytest.mark.parametrize(
    "feed",
    [
        b"\xef\xbb\xbfUmbrella;Depth\r\nyes;1,5\r\nno;\r\n",
        b"\numbrella\tdepth\tnote\nyes\t1.5\tcaf\xe9\nno\t\t\n",
        b'umbrella, depth,\n"yes", "1.5",\nno,,',
        b"umbrella,depth\n\nyes,1.5\n \nno,\n\n",
    ],
)
def test_a_feed_is_read_as_people_save_tables(files, feed):
    arguments = ["sequence", str(files["hmm"]), "--follow", "--json"]
    last = json.loads(CliRunner().invoke(main, arguments, feed).stdout.splitlines()[-1])
    expected = read_model(files["hmm"]).filter([["yes", 1.5], ["no", None]])
    assert last["log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert last["step"] == 2


def test_the_streaming_call_answers_each_observation_before_the_next_is_sent(client, files):
    client.add_model(files["hmm"], name="umbrella-world")
    pending = queue.Queue()
    answers = client.filter_stream("umbrella-world", iter(pending.get, None))
    for observation, rain in [({"umbrella": "yes"}, 0.818), ({"Umbrella": "YES"}, 0.883)]:
        pending.put(observation)
        assert next(answers).probabilities[1] == pytest.approx(rain, abs=1e-3)
    pending.put({"umbrela": "yes"})
    assert "Did you mean 'umbrella'" in next(answers).error.message
    pending.put(None)
    assert list(answers) == []


def test_a_long_answer_comes_whole_through_the_service(client, files):
    client.add_model(files["level"], name="long-level")
    table = {"depth": np.random.default_rng(0).normal(size=50_000).round(3)}
    answer = client.query_sequences("long-level", table)
    np.testing.assert_allclose(
        answer["level mean"], read_model(files["level"]).smooth(table).means[:, 0]
    )
    assert "<th>depth mean</th>" in answer._repr_html_()
    with pytest.raises(UnsupportedError, match="no hidden state"):
        next(Client.local().filter_stream(str(files["chain"]), [{}]))


def test_normal_and_categorical_models_answer_without_pytorch(files):
    script = "import sys, pellucid.pgm as p; p.read_model(sys.argv[1]).smooth([['yes', 1]]); "
    script += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, files["hmm"]], check=True)
