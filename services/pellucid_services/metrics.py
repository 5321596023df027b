"""Prometheus metrics."""

import contextlib
from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Histogram, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pellucid.api import HOSTS, QUEUES, Host
from pellucid.errors import ConflictError, UnavailableError
from pellucid.handlers.served import ServedContext

CALL_SECONDS = Histogram(
    "pellucid_call_seconds",
    "Time taken by calls that succeeded.",
    ["method"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
CALL_ERRORS = Counter("pellucid_call_errors", "Calls that failed.", ["method", "code"])
CALLS_STOPPED = Counter("pellucid_calls_stopped", "Calls whose work stopped as their caller left.")


class StackCollector(Collector):
    """Reads the model cache and, in the explain service, the queues."""

    def __init__(self, host: Host, context: ServedContext) -> None:
        self._host = host
        self._context = context

    def collect(self) -> Iterator[Metric]:
        cache = self._context.shelf.cache
        yield CounterMetricFamily("pellucid_model_cache_hits", "Models found loaded.", cache.hits)
        yield CounterMetricFamily("pellucid_model_cache_misses", "Models loaded.", cache.misses)
        yield GaugeMetricFamily("pellucid_model_cache_bytes", "Loaded models.", cache.nbytes)
        if self._host == "explain":
            with contextlib.suppress(UnavailableError):
                yield from self._queues()

    def _queues(self) -> Iterator[Metric]:
        store = self._context.store
        loads = {queue: store.jobs.load(queue) for queue in QUEUES}
        for name, meaning, read in (
            ("depth", "Jobs that wait.", lambda queue: loads[queue].queued),
            ("running", "Jobs that run.", lambda queue: loads[queue].running),
            ("age_seconds", "The longest wait.", lambda queue: loads[queue].oldest_seconds),
            ("workers", "Worker processes.", lambda queue: len(store.queues.workers(queue))),
        ):
            gauge = GaugeMetricFamily(f"pellucid_queue_{name}", meaning, labels=["queue"])
            for queue in QUEUES:
                gauge.add_metric([queue], read(queue))
            yield gauge
        jobs = CounterMetricFamily("pellucid_jobs", "Events of jobs.", labels=["queue", "event"])
        for labels, count in store.jobs.counts().items():
            jobs.add_metric(labels, count)
        yield jobs


def export_metrics(host: Host, context: ServedContext) -> None:
    settings = context.settings
    if settings.metrics_port is None:
        return
    REGISTRY.register(StackCollector(host, context))
    port = settings.metrics_port + HOSTS.index(host)
    try:
        start_http_server(port, settings.listen)
    except OSError:
        raise ConflictError(f"Port {port} is taken. Change PELLUCID_METRICS_PORT.") from None
