"""One budget of cores for the process, shared by everything that computes."""

import contextlib
import ctypes
import functools
import math
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from pellucid.settings import load_settings

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORTH_PLACING_SECONDS = 0.002
_current_cpu = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None


class ThreadBudget:
    """Hold it (`with budget:`) around work for the CPU; at most `cores` threads do at once.

    The others wait, and are served in the order they came. A thread may enter again. Never hold
    it while waiting for the network, or for another thread that needs it.
    """

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self._lock = threading.Lock()
        self._depths: dict[int, int] = {}
        self._since: dict[int, float] = {}
        self._waiting: deque[tuple[int, threading.Lock]] = deque()

    @property
    def alone(self) -> bool:
        """Whether the holder has the machine to itself, and so may spread over every core."""
        return len(self._depths) <= 1

    def __enter__(self) -> None:
        me = threading.get_native_id()
        with self._lock:
            if me in self._depths or len(self._depths) < self.cores:
                self._depths[me] = self._depths.get(me, 0) + 1
                self._since.setdefault(me, time.thread_time())
                return
            turn = threading.Lock()
            turn.acquire()
            allowed = os.sched_getaffinity(0) if _current_cpu else set()
            self._waiting.append((me, turn))
        try:
            turn.acquire()
        except BaseException:  # Ctrl-C while waiting must not cost the process a core.
            with self._lock:
                if me not in self._depths:
                    self._waiting.remove((me, turn))
                    raise
            self.__exit__()
            raise
        finally:
            if _current_cpu and os.sched_getaffinity(0) != allowed:
                _place(me, allowed)
        self._since[me] = time.thread_time()

    def __exit__(self, *_: object) -> None:
        me = threading.get_native_id()
        with self._lock:
            self._depths[me] -= 1
            if self._depths[me]:
                return
            del self._depths[me]
            now = time.thread_time()
            worked = now - self._since.pop(me, now)
            if self._waiting:  # Handed straight over, so that no newcomer overtakes.
                heir, turn = self._waiting.popleft()
                self._depths[heir] = 1
                # On a busy machine Linux would often wake it on a core that another holder is
                # using, which measured a third slower. It frees itself once it is running.
                if _current_cpu and worked > _WORTH_PLACING_SECONDS:
                    _place(heir, {_current_cpu()})
                turn.release()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Give up this thread's core, if it holds one, and queue for it again afterwards."""
        depth = self._depths.get(threading.get_native_id(), 0)
        for _ in range(depth):
            self.__exit__()
        try:
            yield
        finally:
            for _ in range(depth):
                self.__enter__()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`work` on each item, side by side, in order, reading only a few items ahead.

        A thread that already holds the budget does the work itself, one item at a time.
        """
        if threading.get_native_id() in self._depths:
            yield from map(work, items)
            return
        pending: deque[Future[Result]] = deque()
        pool = ThreadPoolExecutor(self.cores, "pellucid-map")
        try:
            for item in items:
                pending.append(pool.submit(self._holding, work, item))
                while pending and (pending[0].done() or len(pending) > 2 * self.cores):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def stream(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`map` for items that arrive slowly: a result never waits for the next item."""
        pending: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
        room = threading.Semaphore(2 * self.cores)
        pool = ThreadPoolExecutor(self.cores, "pellucid-stream")

        def read() -> None:
            try:
                for item in items:
                    pending.put(pool.submit(self._holding, work, item))
                    room.acquire()
                pending.put(None)
            except BaseException as error:  # Also how it ends once the pool is shut down.
                pending.put(error)

        threading.Thread(target=read, name="pellucid-reader", daemon=True).start()
        try:
            while (head := pending.get()) is not None:
                if isinstance(head, BaseException):
                    raise head
                yield head.result()
                room.release()
        finally:
            pool.shutdown(cancel_futures=True)
            room.release()

    def _holding(self, work: Callable[[Item], Result], item: Item) -> Result:
        with self:
            return work(item)


@functools.cache
def budget() -> ThreadBudget:
    """The budget of this process."""
    return ThreadBudget(core_count())


def core_count() -> int:
    """The least of the CPU affinity, the container's quota and the `threads` setting."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = (visible or 1, cpu_quota(), load_settings().threads)
    return min(limit for limit in limits if limit)


def cpu_quota(root: Path = Path("/")) -> int | None:
    """Cores allowed by the tightest control group above this process (v1 or v2), rounded up."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for ancestor in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            words = " ".join(_read(folder / name) for name in files).split()
            if len(words) == 2 and words[0].isdigit():
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _place(thread: int, cpus: set[int]) -> None:
    with contextlib.suppress(OSError, ValueError):  # It is only a hint, and a sandbox may refuse.
        os.sched_setaffinity(thread, cpus)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
