"""The features of probabilistic models."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.paths.inputs import ROWS, Inputs, Model
from benchmarks.paths.ways import Ways, flags
from pellucid import pgm

_DESK = Path(__file__).resolve().parents[2] / "examples/diagnose/desk.yaml"
_ITERATIONS = 10


def _pairs(flag: str, pairs: dict[str, Any]) -> list[str]:
    return [f"{flag}={name}={value}" for name, value in pairs.items()]


def query(inputs: Inputs) -> Ways:
    model, (given, _) = inputs.network, inputs.findings()
    return Ways(
        lambda: model.loaded.query(given),
        lambda client: client.query(model.name, given),
        ["query", model, *_pairs("--given", given)],
        lambda page, name: page.call("QueryService/Query", model=name, evidence={"given": given}),
    )


def why(inputs: Inputs) -> Ways:
    model, (given, target) = inputs.network, inputs.findings()
    return Ways(
        lambda: model.loaded.why(given, target),
        lambda client: client.query_why(model.name, given, target),
        ["query", model, target, "--why", *_pairs("--given", given)],
        lambda page, name: page.call(
            "QueryService/QueryWhy", model=name, target=target, evidence={"given": given}
        ),
    )


def cases(inputs: Inputs) -> Ways:
    model, table = inputs.hepar, inputs.cases()
    return Ways(
        lambda: sum(map(len, model.loaded.query_cases(table))),
        lambda client: sum(map(len, client.query_cases(model.name, table))),
        ["query", model, "--cases", table, "-o", os.devnull],
    )


def sample(inputs: Inputs) -> Ways:
    model, count = inputs.hepar, ROWS * inputs.scale
    return Ways(
        lambda: model.loaded.sample(count),
        lambda client: client.sample(model.name, count),
        ["sample", model, "-n", count, "-o", os.devnull],
    )


def graph(inputs: Inputs) -> Ways:
    from pellucid.pgm.graph import draw_svg

    model = inputs.network
    return Ways(
        lambda: draw_svg(model.loaded),
        lambda client: client.draw_graph(model.name),
        ["graph", model, "-o", inputs.output(".svg")],
        lambda page, name: [
            page.call(f"GraphService/{rpc}", model=name) for rpc in ("DescribeGraph", "LayOutGraph")
        ],
    )


def convert(inputs: Inputs) -> Ways:
    model, target = inputs.network, inputs.output(".yaml")
    return Ways(
        lambda: pgm.write_model(model.loaded, target),
        lambda client: client.convert_model(model.name, target.name),
        ["convert", model, target],
    )


def gaussian(inputs: Inputs) -> Ways:
    model = inputs.gaussian()
    given = dict.fromkeys(pgm.read_model(model.path).names[::5], 7.0)
    return Ways(
        lambda: model.loaded.query(given),
        lambda client: client.query_gaussian(model.name, given),
        ["query", model, *_pairs("--given", given)],
    )


def sequence(inputs: Inputs) -> Ways:
    model, table = inputs.hmm(), inputs.series()
    return Ways(
        lambda: model.loaded.smooth(pgm.read_table(table)),
        lambda client: client.query_sequences(model.name, table, "smooth"),
        ["sequence", model, table, "--smooth", "-o", os.devnull],
    )


def fit(kind: str, inputs: Inputs) -> Ways:
    search = {"restarts": 1, "max_iterations": _ITERATIONS}
    short = pgm.Search(**search)
    choices: dict[str, tuple[Callable[[], Path], Callable[[Any], object], dict[str, Any]]] = {
        "network": (inputs.cases, pgm.fit_network, {}),
        "gaussian": (inputs.measurements, pgm.fit_gaussian, {}),
        "classifier": (
            inputs.cases,
            lambda rows: pgm.fit_classifier(rows, "carcinoma"),
            {"target": "carcinoma"},
        ),
        "mixture": (
            inputs.series,
            lambda rows: pgm.fit_mixture(rows, 3, search=short),
            search | {"states": 3},
        ),
        "chain": (partial(inputs.cases, 1), lambda rows: pgm.fit_chain(rows, 2), {"order": 2}),
        "hmm": (
            inputs.series,
            lambda rows: pgm.fit_hmm(rows, 3, search=short),
            search | {"states": 3},
        ),
        "state-space": (inputs.levels, pgm.fit_state_space, {}),
    }
    make, learn, options = choices[kind]
    table = make()
    words = ["fit", kind, table, *flags(options)]
    return Ways(
        lambda: learn(pgm.read_table(table)),
        lambda client: client.fit(kind, table, "fitted", **options).wait(),
        [*words, "--name", "fitted"],
        on_files=[*words, "-o", inputs.output(".json")],
    )


def diagnose(inputs: Inputs) -> Ways:
    from pellucid.pgm.diagnosis import LabelMap
    from pellucid.pgm.diagnosis import diagnose as weigh

    model, classifier, photos = Model(_DESK), inputs.classifier, [inputs.photo()] * inputs.scale
    mapping = {"281-285": "cat", "504": "coffee", "*": "nothing"}

    def in_library() -> object:
        card = classifier.loaded.card
        labels = LabelMap([card.label(i) for i in range(card.classes)], mapping, "uniform")
        seen = [classifier.loaded.class_probabilities(photo) for photo in photos]
        return weigh(model.loaded, seen, labels, "Desk", combine="average")

    options = ["--variable=Desk", "--prior=uniform", "--combine=average", *_pairs("--map", mapping)]
    return Ways(
        in_library,
        lambda client: client.diagnose(
            model.name, classifier.name, photos, "Desk", mapping, prior="uniform", combine="average"
        ),
        ["diagnose", model, *photos, "--classifier", classifier, *options],
    )


def add_network(inputs: Inputs) -> Ways:
    path = inputs.network.path
    return Ways(
        lambda: pgm.read_network(path),
        lambda client: client.add_model(path, "added-network"),
        ["models", "add", path, "--name", "added-network"],
        lambda page, _: page.call(
            "CatalogService/AddModel", name="added-network", files=[page.upload(path)]
        ),
        on_files=["models", "show", path],
    )


_NETWORKS = "70, then 1,003 nodes"
_TABLES = "10,000, then 100,000 rows"
_AGRUM = "pyAgrum, in `networks`"
_FIT_PEERS = {
    "network": "pyAgrum and pgmpy, in `learning`",
    "gaussian": "the library",
    "classifier": "the library",
    "mixture": "the library",
    "chain": "the library",
    "hmm": "hmmlearn and pomegranate, in `sequences`",
}
FEATURES: dict[str, tuple[Callable[[Inputs], Ways], str, str]] = {
    "query": (query, _NETWORKS, _AGRUM),
    "why": (why, _NETWORKS, "the library"),
    "cases": (cases, _TABLES, _AGRUM),
    "sample": (sample, _TABLES, "the library"),
    "graph": (graph, _NETWORKS, "the library"),
    "convert": (convert, _NETWORKS, "the library"),
    "gaussian": (gaussian, "107, then 1,070 nodes", "pgmpy, in `learning`"),
    "sequence": (sequence, _TABLES, "hmmlearn, in `sequences`"),
    **{f"fit-{kind}": (partial(fit, kind), _TABLES, peer) for kind, peer in _FIT_PEERS.items()},
    "fit-state-space": (partial(fit, "state-space"), "1,000, then 10,000 rows", "the library"),
    "diagnose": (diagnose, "1 photo, then 10 large ones", "`classify` on each photo"),
    "add-network": (add_network, _NETWORKS, "reading it"),
}
