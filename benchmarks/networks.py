"""Exact inference against pyAgrum's LazyPropagation, on the bnlearn networks.

Every query observes a fresh forward sample. Both sides compute every posterior asked for, and
neither turns them into Python floats. pyAgrum is built once, from the same float64 tables,
and gets the better of one thread and all of them.
"""

import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import DATA, print_table, race
from pellucid.pgm import Network, read_network, warm_up

BNLEARN = DATA / "networks" / "bnlearn"
MODES = ("20% observed", "no evidence", "leaves observed", "single target")
# pyAgrum needs gigabytes and many seconds for these, so it gets a process of its own, with caps.
HEAVY = ("link", "munin1")
PEER_SECONDS, PEER_BYTES = 5, 8 * 2**30
SECONDS_A_CELL = 0.15

Question = tuple[dict[str, str], str | None]


def to_agrum(network: Network) -> Any:
    """Its BIF reader rounds to float32, so its tables are filled from ours."""
    import pyagrum

    peer = pyagrum.BayesNet()
    for variable in network.variables:
        peer.add(pyagrum.LabelizedVariable(variable.name, "", list(variable.states)))
    for child, variable in enumerate(network.variables):
        for parent in reversed(network.parents[child]):
            peer.addArc(parent, child)
        peer.cpt(child).fillWith(variable.table.ravel().tolist())
    return peer


def questions(network: Network, mode: str, count: int, seed: int = 0) -> list[Question]:
    random, samples = np.random.default_rng(seed), network.sample(count, seed=seed)
    parents = {parent for variable in network.variables for parent in variable.parents}
    asked = []
    for row in range(count):
        shuffled = random.permutation(network.names).tolist()
        observed = {
            "no evidence": [],
            "leaves observed": [name for name in shuffled if name not in parents],
        }.get(mode, shuffled[: max(round(0.2 * len(network)), 1)])
        target = shuffled[-1] if mode == "single target" else None
        asked.append(({name: samples[name][row] for name in observed}, target))
    return asked


def agrum_asker(network: Network, peer: Any, threads: int) -> Callable[[Question], float]:
    """A function that answers a question and returns the seconds that took."""
    import pyagrum

    def build() -> Any:
        inference = pyagrum.LazyPropagation(peer)
        inference.setNumberOfThreads(threads)
        return inference

    shared = build()

    def ask(question: Question) -> float:
        given, target = question
        # With the same evidence twice it would return stored results. Building is not timed.
        inference = shared if given else build()
        states = {name: network[name].states.index(state) for name, state in given.items()}
        start = time.perf_counter()
        if target:
            inference.setTargets({target})
        inference.setEvidence(states)
        inference.makeInference()
        for variable in [target] if target else range(len(network)):
            inference.posterior(variable)
        if target:
            inference.evidenceProbability()
        return time.perf_counter() - start

    return ask


def our_seconds(network: Network, asked: list[Question]) -> float:
    network.query(*asked[-1])
    start = time.perf_counter()
    for given, target in asked:
        network.query(given, target)
    return (time.perf_counter() - start) / len(asked)


def peer_seconds(
    network: Network, peer: Any, asked: list[Question], at_least: int
) -> tuple[float, int]:
    """Mean seconds over as many of the questions as time allows, and how many those were."""
    ask, times = agrum_asker(network, peer, 1), []
    for question in asked:
        times.append(ask(question))
        if sum(times) > SECONDS_A_CELL and len(times) >= at_least:
            break
    ask = agrum_asker(network, peer, len(os.sched_getaffinity(0)))
    return min(sum(times), sum(map(ask, asked[: len(times)]))) / len(times), len(times)


def capped_peer_seconds(name: str, mode: str) -> float | None:
    """One question in a child process. None where pyAgrum ran out of time or memory."""
    try:
        return in_child("peer", name, mode, timeout=PEER_SECONDS + 2)
    except subprocess.SubprocessError:
        return None


def in_child(*arguments: str, timeout: float = 120) -> Any:
    command = [sys.executable, "-m", "benchmarks.networks", *arguments]
    return json.loads(
        subprocess.run(command, capture_output=True, check=True, timeout=timeout).stdout
    )


def compare(networks: dict[str, Network]) -> None:
    ratios: dict[str, list[float]] = {mode: [] for mode in MODES}

    def row(name: str) -> list[object]:
        network, cells = networks[name], []
        peer = to_agrum(network)
        for mode in MODES:
            asked = questions(network, mode, 200 if len(network) < 100 else 20)
            if name in HEAVY and mode in MODES[1:3]:
                theirs, count = capped_peer_seconds(name, mode), 1
            else:
                theirs, count = peer_seconds(network, peer, asked, 1 if mode in MODES[1:3] else 4)
            ours = our_seconds(network, asked[:count])
            ratios[mode].append((theirs or PEER_SECONDS) / ours)
            if theirs:
                cells.append(f"{ours * 1e3:.3g} / {theirs * 1e3:.4g} = {theirs / ours:.1f}x")
            else:
                cells.append(f"{ours * 1e3:.4g} / no answer in {PEER_SECONDS} s and 8 GB")
        return [name, len(network), *cells]

    header = ["network", "variables", *MODES]
    print_table("Exact queries: ms for Pellucid / ms for pyAgrum", header, map(row, networks))
    summaries = {"geometric mean": statistics.geometric_mean, "lowest": min}
    rows = [[label, *map(summary, ratios.values())] for label, summary in summaries.items()]
    print_table("Times as fast as pyAgrum (no answer counts as its time limit)", ["", *MODES], rows)


def write_cases(network: Network, path: Path, rows: int) -> None:
    from pellucid.pgm.sampling import sample_states
    from pellucid.pgm.tables import Column, TableWriter

    states = sample_states(network, rows)
    states[np.random.default_rng(1).random(states.shape) > 0.2] = -1
    with TableWriter(path, network.names) as writer:
        writer.write(
            [Column(v.name, v.states, states[:, i]) for i, v in enumerate(network.variables)]
        )


def services(alarm: Network, rows: int = 200_000) -> None:
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from tests.stacks import RunningStack

    asked = questions(alarm, MODES[0], 300)
    theirs, _ = peer_seconds(alarm, to_agrum(alarm), asked, len(asked))
    with tempfile.TemporaryDirectory() as folder, RunningStack(Path(folder)) as stack:
        write_cases(alarm, cases := Path(folder, "cases.csv"), rows)
        client = stack.client()
        client.add_model(BNLEARN / "alarm.bif", name="alarm")
        bulk = race(
            {
                "library": lambda: sum(map(len, alarm.query_cases(cases))),
                "gRPC": lambda: sum(map(len, client.query_cases("alarm", cases))),
            },
            rounds=2,
        )
        print_table(
            f"All marginals of alarm, {rows:,} rows of CSV (pyAgrum: {1 / theirs:,.0f} a second)",
            ["through", "rows a second", "times pyAgrum"],
            [[way, rows / seconds, theirs * rows / seconds] for way, seconds in bulk.items()],
        )
        check = health_pb2_grpc.HealthStub(grpc.insecure_channel(stack.address("query"))).Check
        evidence = itertools.cycle(given for given, _ in asked)
        calls = race(
            {
                "empty call": lambda: check(health_pb2.HealthCheckRequest()),
                "all marginals of alarm": lambda: client.query("alarm", next(evidence)),
            },
            rounds=15,
            calls=100,
        )
        link = read_network(BNLEARN / "link.bif")
        client.add_model(BNLEARN / "link.bif", name="link")
        heavy, waits = [given for given, _ in questions(link, MODES[2], 4)], []
        client.query("link")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(lambda: [client.query("link", given) for given in heavy])
            while not running.done():
                start = time.perf_counter()
                client.query("alarm", next(evidence))
                waits.append(time.perf_counter() - start)
            running.result()
        calls["the same, beside heavy queries on link"] = statistics.median(waits)
        print_table(
            "One call through gRPC",
            ["call", "ms", "empty calls"],
            [
                [call, seconds * 1e3, seconds / calls["empty call"]]
                for call, seconds in calls.items()
            ],
        )


def cold_starts() -> None:
    def row(name: str) -> list[object]:
        start = time.perf_counter()
        in_child("first", name)
        return [name, time.perf_counter() - start, *in_child("memory", name)]

    print_table(
        "A new process: seconds to its first answer, and peak MB after each kind of query in turn",
        ["network", "seconds", *MODES],
        map(row, ("munin", "munin1", "link", "barley", "diabetes")),
    )


def child(task: str, name: str, mode: str = MODES[0]) -> object:
    network = read_network(BNLEARN / f"{name}.bif")
    if task == "first":
        return network.query(*questions(network, mode, 1)[0]).log_evidence
    if task == "peer":
        question = questions(network, mode, 20)[0]
        resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
        return agrum_asker(network, to_agrum(network), len(os.sched_getaffinity(0)))(question)
    peaks = []
    for each in MODES:
        our_seconds(network, questions(network, each, 1 if each in MODES[1:3] else 20))
        status = Path("/proc/self/status").read_text()
        peaks.append(int(status.split("VmHWM:")[1].split()[0]) / 1024)
    return peaks


def main() -> None:
    warm_up()
    paths = sorted(BNLEARN.glob("*.bif"), key=lambda path: path.stat().st_size)
    networks = {path.stem: read_network(path) for path in paths}
    compare(networks)
    services(networks["alarm"])
    cold_starts()


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(child(*sys.argv[1:])))
    else:
        main()
