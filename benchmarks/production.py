"""Start-up, overload, recovery, scaling out, Redis's share of a job, and a soak.

`python -m benchmarks.production [PART...]` runs all, or some, of the parts named in `PARTS`.
"""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.harness import print_table, race
from pellucid import demo
from pellucid.errors import InvalidInputError
from pellucid.v1.common_pb2 import File
from pellucid.v1.vision_pb2 import ClassifyRequest
from pellucid.vision.images import encode_image
from tests.clusters import Cluster
from tests.samples import await_state, classifier_file, endless_job
from tests.stacks import PELLUCID, RunningStack, eventually
from tests.vision import tiny_models

RESNET = "hf:timm/resnet18.a1_in1k"
SOAK_REQUESTS = 100_000


@contextlib.contextmanager
def resnet_cluster(home: Path, **settings: object) -> Iterator[Cluster]:
    with Cluster(home, **settings) as cluster:
        cluster.service("vision")
        cluster.service("explain")
        cluster.await_services("vision", "explain")
        cluster.client().add_model(RESNET, "resnet")
        yield cluster


def start(home: Path) -> None:
    with RunningStack(home):  # Compiles kernels, if they are not cached.
        pass
    began = time.perf_counter()
    with RunningStack(home) as stack:
        ready = time.perf_counter() - began
        stack.client().add_model(demo.FUEL_GAUGE, "gauge")
        stack.client().add_model(RESNET, "resnet")

        def command(*arguments: object):
            words = [*PELLUCID, *map(str, arguments)]
            environment = os.environ | stack.env
            return lambda: subprocess.run(words, env=environment, capture_output=True, check=True)

        commands = {
            "pellucid --help": command("--help"),
            "pellucid query, on the stack": command("query", "gauge", "--given", "Gauge=empty"),
            "pellucid classify, on the stack": command("classify", "resnet", demo.CAT),
        }
        rows = [("pellucid up, until ready", ready), *race(commands).items()]
    print_table("Starting", ("what", "seconds"), rows)


def overload(home: Path) -> None:
    """Capacity is as many callers as the service admits, each waiting for its last answer."""
    request = ClassifyRequest(model="resnet", image=File(data=demo.CAT.read_bytes()))
    with resnet_cluster(home, tuning=False) as cluster:
        channel = grpc.insecure_channel(cluster.address("vision"))
        classify = channel.unary_unary("/pellucid.v1.VisionService/Classify")
        encoded, callers = request.SerializeToString(), cluster.settings.max_calls - 1

        def timed(_: object) -> list[float]:
            waits = []
            for _ in range(10):
                sent = time.perf_counter()
                classify(encoded)
                waits.append(time.perf_counter() - sent)
            return waits

        began = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            steady = np.concatenate(list(pool.map(timed, range(callers))))
        capacity = len(steady) / (time.perf_counter() - began)

        outcomes: dict[grpc.StatusCode, list[float]] = {}
        checks, calls, began = [], [], time.perf_counter()
        for number in range(int(10 * capacity * 6)):
            time.sleep(max(0, began + number / (10 * capacity) - time.perf_counter()))
            sent = time.perf_counter()
            calls.append(call := classify.future(encoded))
            call.add_done_callback(
                lambda call, sent=sent: outcomes.setdefault(call.code(), []).append(
                    time.perf_counter() - sent
                )
            )
            if number % 100 == 0:
                check = health_pb2_grpc.HealthStub(channel).Check
                checks.append(check.future(health_pb2.HealthCheckRequest(), timeout=1))
        offered = len(calls) / (time.perf_counter() - began)
        eventually(lambda: all(call.done() for call in calls))
        passed = sum(check.exception() is None for check in checks)
        channel.close()
    rows = [(f"at capacity, {capacity:.0f} a second", len(steady), *_milliseconds(steady))]
    rows += [
        (f"offered {offered:.0f} a second: {code.name}", len(waits), *_milliseconds(waits))
        for code, waits in outcomes.items()
    ]
    title = f"Overload of ResNet-18 Classify ({passed} of {len(checks)} health checks passed)"
    print_table(title, ("load", "calls", "p50 ms", "p99 ms"), rows)


def _milliseconds(seconds) -> list[float]:
    return (1000 * np.percentile(seconds, [50, 99])).tolist()


def scaling(home: Path) -> None:
    """The service, Redis and the client run on the same two cores as the workers."""
    with resnet_cluster(home) as cluster:
        client, rates = cluster.client(), []

        def rate(jobs: int) -> float:
            began = time.perf_counter()
            for job in [
                client.explain("resnet", demo.CAT, "smoothgrad", samples=6) for _ in range(jobs)
            ]:
                job.wait()
            return jobs / (time.perf_counter() - began)

        for count, core in enumerate(sorted(os.sched_getaffinity(0))[:2], 1):
            worker = [sys.executable, "-m", "pellucid_workers", "quick", "long"]
            cluster.spawn(f"worker-{core}", ["taskset", "--cpu-list", str(core), *worker])
            eventually(lambda count=count: client.status().queues[0].workers == count)
            rate(4 * count)
            rates.append(rate(20 * count))
    rows = [(count, value, value / rates[0]) for count, value in enumerate(rates, 1)]
    print_table("One-core workers, SmoothGrad of 6 samples", ("workers", "jobs/s", "ratio"), rows)


def redis_share(home: Path) -> None:
    with resnet_cluster(home) as cluster:
        cluster.worker("quick")
        client, redis, jobs = cluster.client(), cluster.store.redis, 100
        client.explain("resnet", demo.CAT).wait()

        def counters() -> dict[str, float]:
            info = redis.info("everything")
            return {
                "round trips": info["total_reads_processed"],
                "commands, with those inside scripts": info["total_commands_processed"],
                "bytes in": info["total_net_input_bytes"],
                "bytes out": info["total_net_output_bytes"],
                "bytes appended to its file": info["aof_current_size"],
                "bytes kept until the job expires": info["used_memory_dataset"],
                "ms of CPU": 1000 * (info["used_cpu_sys"] + info["used_cpu_user"]),
            }

        before = counters()
        for _ in range(jobs):
            client.explain("resnet", demo.CAT).wait()
        rows = [(name, (value - before[name]) / jobs) for name, value in counters().items()]
        flush = race({"write": lambda: redis.incr("probe")}, calls=100)["write"]
    print_table(
        "Redis, for each Grad-CAM job",
        ("what", "amount"),
        [*rows, ("ms for one flushed write", 1000 * flush)],
    )


def recovery(home: Path) -> None:
    with Cluster(home) as cluster:
        cluster.service("explain")
        cluster.service("vision")
        cluster.worker("long", name="doomed")
        cluster.await_services("vision", "explain")
        client = cluster.client()
        client.add_model(classifier_file(home), "tiny")
        job = await_state(endless_job(client, "tiny"), "RUNNING")
        cluster.worker("long", name="heir")
        cluster.kill("doomed")
        began = time.perf_counter()
        eventually(lambda: job.refresh().metadata.attempts == 2)
        rows = [("kill -9 of a worker, until its job runs again", time.perf_counter() - began)]
    print_table("Recovery, with the default settings", ("what", "seconds"), rows)


def soak(home: Path) -> None:
    """Small models, so that the requests are many. Their input follows each photo's size."""
    rng = random.Random(0)
    photos = [
        encode_image(tiny_models.photo(rng.randint(20, 400), rng.randint(20, 400), seed), suffix)
        for seed, suffix in enumerate([".jpg", ".jpg", ".png"] * 200)
    ]
    with RunningStack(home) as stack:
        client = stack.client()
        for name, model in {
            "any-size": tiny_models.classifier(size=None, card={"preset": "unit", "resize": "fit"}),
            "boxes": tiny_models.detector(),
            "masks": tiny_models.segmenter(),
        }.items():
            client.add_model(tiny_models.save(model, home / f"{name}.onnx"))
        client.add_model(classifier_file(home), "tiny")
        client.add_model(demo.FUEL_GAUGE, "gauge")
        requests = {
            lambda photo: client.classify("any-size", photo): 30,
            lambda photo: client.detect("boxes", photo): 8,
            lambda photo: client.segment("masks", photo): 4,
            lambda photo: client.classify("tiny", photo[:200]): 5,
            lambda photo: client.explain("tiny", photo).wait(): 2,
            lambda photo: client.query("gauge", {"Gauge": rng.choice(["full", "empty"])}): 51,
        }

        def send(count: int) -> None:
            for request in rng.choices(list(requests), list(requests.values()), k=count):
                with contextlib.suppress(InvalidInputError):
                    request(rng.choice(photos))

        def rows() -> Iterator[tuple[object, ...]]:
            processes = [stack.child(word) for word in ("vision", "explain", "query", "quick")]
            for fifth in range(1, 6):
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(send, [SOAK_REQUESTS // 20] * 4))
                yield f"{fifth * SOAK_REQUESTS // 5:,}", *map(_megabytes, processes)

        print_table("Soak, MB", ("requests", "vision", "explain", "query", "worker"), rows())


def _megabytes(process: psutil.Process) -> float:
    return sum(each.memory_info().rss for each in [process, *process.children()]) / 1e6


PARTS = {part.__name__: part for part in (start, overload, scaling, redis_share, recovery, soak)}


def main() -> None:
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as home:
            PARTS[name](Path(home))


if __name__ == "__main__":
    main()
