"""Running together the requests that are waiting anyway. None waits for company."""

import math
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import PellucidError
from pellucid.threads import budget
from pellucid.vision.session import Feeds, Session

MAX_BATCH = 8
Results = list[NDArray[Any]]


class Batcher:
    """For feeds of one image each, all of one shape, to a graph whose rows are independent."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Feeds, Future[Results]]] = deque()

    def run(self, feeds: Feeds) -> Results:
        answer: Future[Results] = Future()
        self._waiting.append((feeds, answer))
        # Going to the back of the queue lets the requests in it decode their photos and join.
        with budget().lent():
            while not (answer.running() or answer.done()):
                with budget():
                    self._run_oldest()
            outputs = answer.result()
        return outputs or self._session.run(feeds)

    def _run_oldest(self) -> None:
        with self._lock:
            count = min(math.ceil(len(self._waiting) / budget().cores), MAX_BATCH)
            batch = [self._waiting.popleft() for _ in range(count)]
            for _, answer in batch:
                answer.set_running_or_notify_cancel()
        outputs: Results = []
        try:
            if batch:
                outputs = self._session.run(stacked([feeds for feeds, _ in batch]))
        except PellucidError:
            pass  # Each then runs alone, so that only the request at fault fails.
        finally:
            for row, (_, answer) in enumerate(batch):
                answer.set_result([output[row : row + 1] for output in outputs])


def stacked(batch: list[Feeds]) -> Feeds:
    return {name: np.concatenate([feeds[name] for feeds in batch]) for name in batch[0]}
