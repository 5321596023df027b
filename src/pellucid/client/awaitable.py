"""Turns the client's blocking methods into ones for asyncio, keeping their types and docs."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from pellucid.client.job import Job
from pellucid.progress import Progress, silent
from pellucid.v1.jobs_pb2 import JobMetadata

if TYPE_CHECKING:
    from pellucid.client import Client

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# gRPC releases the GIL while it waits. asyncio's own pool would allow just a few calls at once.
_threads = ThreadPoolExecutor(128, "pellucid-client")
_WAIT_SLICE_SECONDS = 1.0  # How long a thread outlives a wait that was cancelled.
_END: Any = object()


async def _in_thread(function: Callable[..., Result], *args: Any, **options: Any) -> Result:
    call = functools.partial(function, *args, **options)
    return await asyncio.get_running_loop().run_in_executor(_threads, call)


class AsyncJob(Generic[Result]):
    """As `Job`, with each method awaited."""

    def __init__(self, job: Job[Result]) -> None:
        self._job = job
        self.id = job.id

    def __repr__(self) -> str:
        return repr(self._job)

    @property
    def metadata(self) -> JobMetadata:
        return self._job.metadata

    @property
    def state(self) -> str:
        return self._job.state

    @property
    def error(self) -> Exception | None:
        return self._job.error

    async def refresh(self) -> "AsyncJob[Result]":
        await _in_thread(self._job.refresh)
        return self

    async def wait(self, timeout: float | None = None, progress: Progress = silent) -> Result:
        """The job's result. The job goes on if the time runs out, or this wait is cancelled."""
        clock = asyncio.get_running_loop().time
        end = None if timeout is None else clock() + timeout
        while end is None or clock() + _WAIT_SLICE_SECONDS < end:
            if await _in_thread(self._job.settle, _WAIT_SLICE_SECONDS, progress):
                break
        return await _in_thread(self._job.wait, end and max(end - clock(), 0), progress)

    async def cancel(self) -> None:
        await _in_thread(self._job.cancel)


class Wrapper:
    blocking: "Client"


def call(
    method: "Callable[Concatenate[Client, Arguments], Result]",
) -> Callable[Concatenate[Wrapper, Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def awaited(self: Wrapper, /, *args: Any, **options: Any) -> Result:
        return await _in_thread(method, self.blocking, *args, **options)

    return awaited


def job(
    method: "Callable[Concatenate[Client, Arguments], Job[Result]]",
) -> Callable[Concatenate[Wrapper, Arguments], Coroutine[Any, Any, AsyncJob[Result]]]:
    @functools.wraps(method)
    async def awaited(self: Wrapper, /, *args: Any, **options: Any) -> AsyncJob[Result]:
        return AsyncJob(await _in_thread(method, self.blocking, *args, **options))

    return awaited


def stream(
    method: "Callable[Concatenate[Client, Arguments], Iterator[Result]]",
) -> Callable[Concatenate[Wrapper, Arguments], AsyncIterator[Result]]:
    @functools.wraps(method)
    async def iterated(self: Wrapper, /, *args: Any, **options: Any) -> AsyncIterator[Result]:
        loop = asyncio.get_running_loop()
        plain = [_pulled(value, loop) for value in args]
        named = {name: _pulled(value, loop) for name, value in options.items()}
        items = await _in_thread(method, self.blocking, *plain, **named)
        while (item := await _in_thread(next, items, _END)) is not _END:
            yield item

    return iterated


def _pulled(value: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """An async iterable as a plain one, for another thread to read. Anything else, as it is."""
    if not hasattr(value, "__aiter__"):
        return value
    items = aiter(value)

    async def following() -> Any:
        return await anext(items, _END)

    def pull() -> Iterator[Any]:
        while (item := asyncio.run_coroutine_threadsafe(following(), loop).result()) is not _END:
            yield item

    return pull()
