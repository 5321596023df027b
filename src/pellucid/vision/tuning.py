"""A session that, once it is busy, tries faster ways to run and keeps those that measure faster."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from pellucid.settings import load_settings
from pellucid.threads import budget
from pellucid.vision.batching import Batcher, Results, stacked
from pellucid.vision.session import CPU, Feeds, Session, return_freed_memory
from pellucid.vision.surgery import measure
from pellucid.vision.winograd import with_winograd

# Trying costs a few seconds, so it waits until the model has been run for longer than that.
TUNE_AFTER_SECONDS = 5.0
_TOLERANCE = 1e-4  # Of an output's largest value.
_REWRITE_GAIN = 1.05
_BATCH_GAIN = 1.25
_BATCH_OVERHEAD_SECONDS = 2e-4
_TRIAL_BATCH = 4
_TRIAL_RUNS = 4
_MAX_TUNED_BYTES = 2**29

logger = logging.getLogger(__name__)
Signature = list[tuple[str, tuple[int, ...], Any]]


@dataclass(frozen=True)
class Plan:
    """How inputs with this signature are run."""

    signature: Signature
    rewritten: Session | None
    batcher: Batcher | None


class TunedSession(Session):
    """Tunes itself once, in the background, for the shape of input it has spent most time on."""

    def __init__(self, path: Path, read_graph: Callable[[], onnx.ModelProto]) -> None:
        super().__init__(path)
        self.plan: Plan | None = None
        self._path = path
        self._read_graph = read_graph
        self._names = [output.name for output in self.outputs]
        self._seconds = 0.0
        self._leading: Signature = []
        self._untried = threading.Semaphore(load_settings().tuning)

    def run(self, feeds: Feeds, outputs: Sequence[str] | None = None) -> Results:
        signature, plan = _signature(feeds), self.plan
        if plan is None and not self.is_brief(feeds):
            with budget():
                start = time.perf_counter()
                results = super().run(feeds, outputs)
                self._count(signature, time.perf_counter() - start, feeds)
            return results
        if plan and plan.signature == signature and plan.batcher:
            results = plan.batcher.run(feeds)
            return [results[self._names.index(name)] for name in outputs or self._names]
        if plan and plan.signature == signature and plan.rewritten:
            return plan.rewritten.run(feeds, outputs)
        return super().run(feeds, outputs)

    def tune(self, feeds: Feeds) -> Plan:
        """Tune now, for inputs shaped like these."""
        self._untried.acquire(blocking=False)
        with budget():
            rewritten = self._faster_graph(feeds)
            batcher = None
            if self._rows_are_images(feeds) and _batching_pays(rewritten or self, feeds):
                batcher = Batcher(rewritten or Session(self._path, lazy=True))
        self.plan = Plan(_signature(feeds), rewritten, batcher)
        if rewritten or batcher:
            self.release()
        return_freed_memory()
        return self.plan

    def _count(self, signature: Signature, seconds: float, feeds: Feeds) -> None:
        """A majority vote by time: other shapes wear down the leading one, then replace it."""
        self._seconds += seconds if signature == self._leading else -seconds
        if self._seconds < 0:
            self._leading, self._seconds = signature, 0.0
        elif self._seconds > TUNE_AFTER_SECONDS and self._untried.acquire(blocking=False):
            copies = {name: feed.copy() for name, feed in feeds.items()}
            threading.Thread(target=self._tune_quietly, args=[copies], name="tuning").start()

    def _tune_quietly(self, feeds: Feeds) -> None:
        outcome: dict[str, object]
        try:
            plan = self.tune(feeds)
            outcome = {"winograd": bool(plan.rewritten), "batching": bool(plan.batcher)}
        except Exception as error:  # The model goes on as it was.
            outcome = {"failure": str(error)}
        logger.info("tuned", extra={"path": str(self._path), **outcome})

    def _faster_graph(self, feeds: Feeds) -> Session | None:
        if self.provider != CPU:
            return None
        with tempfile.TemporaryDirectory(prefix="pellucid-") as folder:
            path = Path(folder, "rewritten.onnx")  # A file, so that no copy of it stays in memory.
            if not _write_rewritten(self._read_graph(), feeds, path):
                return None
            session = Session(path, lazy=True)
            (before, expected), (after, found) = trials((self, feeds), (session, feeds))
            if before < _REWRITE_GAIN * after or not _same(found, expected):
                return None
            session.runtime(budget().cores)  # While the file is still there.
            return session

    def _rows_are_images(self, feeds: Feeds) -> bool:
        """Whether these feeds are one image, and every input and output has the same open batch."""
        batches = {port.shape[0] if port.shape else None for port in (*self.inputs, *self.outputs)}
        shared = len(batches) == 1 and isinstance(batches.pop(), str)
        return shared and all(len(feed) == 1 for feed in feeds.values())


def _write_rewritten(graph: onnx.ModelProto, feeds: Feeds, path: Path) -> bool:
    if graph.ByteSize() > _MAX_TUNED_BYTES:
        return False
    if rewritten := with_winograd(graph, measure(graph, feeds)[0]):
        onnx.save(rewritten, path)
    return rewritten is not None


def _batching_pays(session: Session, feeds: Feeds) -> bool:
    # Unlike company shows up a graph whose rows affect each other, as dynamic quantisation's do.
    unlike = {name: (feed[..., ::-1] * 3).astype(feed.dtype) for name, feed in feeds.items()}
    batch = stacked([feeds] + [unlike] * (_TRIAL_BATCH - 1))
    (alone, expected), (together, found) = trials((session, feeds), (session, batch))
    each = together / _TRIAL_BATCH + _BATCH_OVERHEAD_SECONDS
    return alone >= _BATCH_GAIN * each and _same([output[:1] for output in found], expected)


def trials(*contenders: tuple[Session, Feeds]) -> list[tuple[float, Results]]:
    """The best time and the outputs of each, on one core, by a clock that ignores other work."""
    results: list[tuple[float, Results]] = [(np.inf, [])] * len(contenders)
    for _ in range(_TRIAL_RUNS):
        for index, (session, feeds) in enumerate(contenders):
            clock = time.thread_time if session.provider == CPU else time.perf_counter
            runtime = session.runtime(1)
            start = clock()
            outputs = runtime.run(None, feeds)
            results[index] = min(clock() - start, results[index][0]), outputs
    return results


def _same(found: Results, expected: Results) -> bool:
    return all(
        one.shape == other.shape
        and np.allclose(one, other, 0, _TOLERANCE * np.abs(other).max(initial=0))
        for one, other in zip(found, expected, strict=True)
    )


def _signature(feeds: Feeds) -> Signature:
    return [(name, feed.shape, feed.dtype) for name, feed in feeds.items()]
