"""Learning networks against pyAgrum and pgmpy, and reading their files and tables."""

import csv
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyagrum as gum

from benchmarks.harness import DATA, print_table, race
from pellucid.pgm import fit_network, read_model, read_network, read_table
from pellucid.pgm.graph import Dag
from pellucid.pgm.sampling import sample_states
from pellucid.pgm.tables import Column, TableWriter, open_table

EM_ITERATIONS = 3
EM_CASES = [("asia", 2000, 0.3), ("sachs", 2000, 0.05), ("alarm", 200, 0.2), ("hepar2", 100, 0.1)]


def bif(name):
    return DATA / "networks" / "bnlearn" / f"{name}.bif"


def write_sample(network, rows, gaps, path):
    codes = sample_states(network, rows, seed=0).astype(np.int32)
    codes[np.random.default_rng(1).random(codes.shape, np.float32) < gaps] = -1
    with TableWriter(path, network.names) as writer:
        for block in np.array_split(codes, 1 + rows // 100_000):
            writer.write(
                [
                    Column(v.name, ["?", *v.states], cells + 1)
                    for v, cells in zip(network.variables, block.T, strict=True)
                ]
            )
    return path


def em(name, rows, gaps, folder):
    """Both sides read the CSV and do the same number of iterations, with a count of 1 as prior."""
    network, template = read_network(bif(name)), gum.loadBN(str(bif(name)))
    path = write_sample(network, rows, gaps, folder / "em.csv")

    def ours():
        table = read_table(path)
        fit = fit_network(table, structure=network, max_iterations=EM_ITERATIONS, tolerance=0)
        assert len(fit.objective) == EM_ITERATIONS + 1

    def theirs():
        learner = gum.BNLearner(str(path), template, ["?"])
        learner.useSmoothingPrior(1)
        learner.useEMWithDiffCriterion(1e-12)
        learner.EMsetMaxIter(EM_ITERATIONS)
        learner.learnParameters(template.dag())
        assert learner.EMnbrIterations() <= EM_ITERATIONS + 1

    seconds = race({"ours": ours, "theirs": theirs}, rounds=1)
    return name, rows, f"{gaps:.0%}", seconds["ours"], seconds["theirs"], _ratio(seconds)


def structure(name, path, folder):
    """Every graph is scored the same way: BIC, with maximum-likelihood tables."""
    import pandas as pd
    from pgmpy.causal_discovery import HillClimbSearch

    table = read_table(path)
    frame = pd.DataFrame({c.name: c.text() for c in table.columns}, dtype="category")
    frame.to_csv(plain := folder / "plain.csv", index=False)

    def by_pyagrum():
        learner = gum.BNLearner(str(plain))
        learner.useScoreBIC()
        learner.useNoPrior()
        learner.useLocalSearchWithTabuList()
        return [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]

    def by_pgmpy():
        search = HillClimbSearch(scoring_method="bic-d", return_type="dag", show_progress=False)
        return search.fit(frame).causal_graph_.edges()

    searches = {
        "Pellucid": lambda: Dag(fit_network(read_table(plain)).model).arrows,
        "pyAgrum": by_pyagrum,
        "pgmpy": by_pgmpy,
    }
    quick = race({tool: searches[tool] for tool in ("Pellucid", "pyAgrum")})
    for tool, search in searches.items():
        start = time.perf_counter()
        arrows = search()
        seconds = quick.get(tool, time.perf_counter() - start)
        parents = {child: [a for a, b in arrows if b == child] for child in table.names}
        yield name, tool, fit_network(table, structure=parents, prior=0).score, len(arrows), seconds


def files():
    for name in ("alarm", "pathfinder", "munin", "diabetes"):
        path = str(bif(name))
        readers = {"ours": lambda p=path: read_network(p), "theirs": lambda p=path: gum.loadBN(p)}
        seconds = race(readers, rounds=3)
        yield name, seconds["ours"], seconds["theirs"], _ratio(seconds)


def tables(folder):
    import pandas as pd

    alarm = read_network(bif("alarm"))
    path = write_sample(alarm, 1_000_000, 0.2, folder / "cases.csv")

    def ours():
        for batch in open_table(path):
            for variable in alarm.variables:
                batch[variable.name].encode(variable.states)

    def by_pandas():
        with pd.read_csv(path, dtype="category", na_filter=False, chunksize=50_000) as chunks:
            sum(map(len, chunks))

    def by_csv():
        with path.open(newline="") as file:
            sum(1 for _ in csv.reader(file))

    readers = {
        "Pellucid, to state codes": ours,
        "pandas, to categories": by_pandas,
        "csv, to lists": by_csv,
    }
    return race(readers, rounds=1).items()


def gaussian_queries():
    import pandas as pd
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    for name in ("ecoli70", "arth150"):
        ours = read_model(DATA / "networks" / "gaussian" / f"{name}.json")
        theirs = LinearGaussianBayesianNetwork(Dag(ours).arrows)
        theirs.add_nodes_from(ours.names)
        for v in ours.variables:
            beta = [v.intercept.item(), *(weight.item() for weight in v.weights.values())]
            theirs.add_cpds(
                LinearGaussianCPD(v.name, beta, v.covariance.item() ** 0.5, [*v.parents])
            )
        given = dict(list(zip(ours.names, ours.sample(1, 0)[0], strict=True))[::5])
        frame = pd.DataFrame([given])
        queries = {
            "ours": lambda n=ours, g=given: n.query(g).covariance,
            "theirs": lambda n=theirs, f=frame: n.predict_probability(f),
        }
        seconds = race(queries, calls=20)
        yield name, 1e3 * seconds["ours"], 1e3 * seconds["theirs"], _ratio(seconds)


def _ratio(seconds):
    return seconds["theirs"] / seconds["ours"]


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [em(*case, folder) for case in EM_CASES]
        mean = statistics.geometric_mean(row[-1] for row in rows)
        print_table(
            f"EM, {EM_ITERATIONS} iterations from a CSV (target: 2 times pyAgrum, none slower)",
            ["network", "rows", "missing", "Pellucid, s", "pyAgrum, s", "ratio"],
            [*rows, ("geometric mean", "", "", "", "", mean)],
        )
        alarm = write_sample(read_network(bif("alarm")), 10_000, 0, folder / "alarm.csv")
        print_table(
            "Hill climbing (target: the best BIC, at 2 times pyAgrum's speed)",
            ["table", "tool", "BIC", "arrows", "s"],
            [
                *structure("Sachs", DATA / "tables" / "sachs.2005.discrete.txt", folder),
                *structure("alarm, 10,000 rows", alarm, folder),
            ],
        )
        print_table("Reading BIF", ["network", "Pellucid, s", "pyAgrum, s", "ratio"], files())
        print_table("Streaming a million cases of alarm", ["reader", "s"], tables(folder))
    print_table(
        "Gaussian networks: the joint posterior given a fifth of the variables",
        ["network", "Pellucid, ms", "pgmpy, ms", "ratio"],
        gaussian_queries(),
    )


if __name__ == "__main__":
    main()
