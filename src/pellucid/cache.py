"""A cache of costly objects, bounded in bytes and safe to share between threads."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

from cachetools import LRUCache

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class SizedCache(Generic[Key, Value]):
    """Drops what was least recently used. A value larger than `max_bytes` is kept, alone."""

    def __init__(self, max_bytes: int, size_of: Callable[[Value], int]) -> None:
        self.hits = 0
        self.misses = 0
        self._lock = threading.Lock()
        self._loading: dict[Key, Future[Value]] = {}
        self._values: LRUCache[Key, Value] = LRUCache(
            max_bytes, lambda value: min(max(size_of(value), 1), max_bytes)
        )

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, key: Key) -> bool:
        return key in self._values

    @property
    def nbytes(self) -> int:
        return int(self._values.currsize)

    def is_loading(self, key: Key) -> bool:
        return key in self._loading

    def get(self, key: Key, load: Callable[[], Value]) -> Value:
        """The value for `key`. Callers that miss together share one `load`, or its error."""
        with self._lock:
            if key in self._values:
                self.hits += 1
                return self._values[key]
            if under_way := self._loading.get(key):
                self.hits += 1
            else:
                self.misses += 1
                outcome = self._loading[key] = Future()
        if under_way:
            return under_way.result()
        try:
            value = load()
            with self._lock:
                self._values[key] = value
        except BaseException as error:
            outcome.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._loading[key]
        outcome.set_result(value)
        return value

    def discard(self, key: Key) -> None:
        with self._lock:
            self._values.pop(key, None)
