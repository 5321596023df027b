import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.cache import SizedCache


@given(st.lists(st.integers(1, 120), max_size=40))
def test_it_stays_within_its_bound_and_keeps_the_newest(sizes):
    cache = SizedCache(100, len)
    for size in sizes:
        assert len(cache.get(size, lambda size=size: bytes(size))) == size
        held = [other for other in set(sizes) if other in cache]
        assert size in held
        assert sum(held) <= 100 or held == [size]
    assert cache.hits + cache.misses == len(sizes)


def test_the_least_recently_used_goes_first():
    cache = SizedCache(2, len)
    for key in "abac":
        cache.get(key, lambda: b"x")
    assert [key in cache for key in "abc"] == [True, False, True]
    cache.discard("a")
    assert (len(cache), cache.nbytes) == (1, 1)


def test_concurrent_misses_load_once_and_do_not_block_other_keys():
    cache, release, loads = SizedCache(100, len), threading.Event(), []

    def load():
        loads.append(1)
        release.wait(30)
        return b"slow"

    with ThreadPoolExecutor(6) as pool:
        waiting = [pool.submit(cache.get, "slow", load) for _ in range(6)]
        assert cache.get("quick", lambda: b"quick") == b"quick"
        release.set()
    assert [each.result() for each in waiting] == [b"slow"] * 6
    assert (len(loads), cache.misses, cache.hits) == (1, 2, 5)


def test_a_failed_load_is_tried_again():
    cache = SizedCache(100, len)
    with pytest.raises(ZeroDivisionError):
        cache.get("key", lambda: 1 / 0)
    assert cache.get("key", lambda: b"ok") == b"ok"
