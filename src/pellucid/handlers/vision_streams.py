"""Answering a stream's items side by side, in order."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from pellucid.threads import budget

Item = TypeVar("Item")
Result = TypeVar("Result")


def answer_in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Each result as soon as it is ready, reading only a few items ahead.

    Items are read on a thread of their own, since a client may wait for one answer before it
    sends the next item.
    """
    pool = ThreadPoolExecutor(budget().cores, "pellucid-stream")
    room = threading.Semaphore(2 * budget().cores)
    pending: queue.SimpleQueue[Future[Result] | Exception | None] = queue.SimpleQueue()

    def read() -> None:
        try:
            for item in items:
                room.acquire()
                pending.put(pool.submit(work, item))  # Raises once the pool is shut down.
            pending.put(None)
        except Exception as error:
            pending.put(error)

    threading.Thread(target=read, name="pellucid-stream-reader", daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            if isinstance(future, Exception):
                raise future
            yield future.result()
            room.release()
    finally:
        pool.shutdown(cancel_futures=True)
        room.release()
