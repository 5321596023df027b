"""Running ONNX graphs on onnxruntime, within the thread budget and with flat memory."""

import contextlib
import ctypes
import functools
import re
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state as ort_state

from pellucid.errors import InvalidInputError, PellucidError, UnsupportedError
from pellucid.settings import load_settings
from pellucid.threads import budget

CPU = "CPUExecutionProvider"
# Long enough to bridge the gap between two layers; an idle pool then leaves its cores to others.
_SPIN_MICROSECONDS = 200
_BRIEF_SECONDS = 3e-4
_RUNTIME_ERRORS = (
    ort_state.Fail,
    ort_state.InvalidArgument,
    ort_state.InvalidGraph,
    ort_state.InvalidProtobuf,
    ort_state.NoSuchFile,
    ort_state.NotImplemented,
    ort_state.RuntimeException,
    ValueError,
)
_RELEASE_MEMORY = ort.RunOptions()
_RELEASE_MEMORY.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
Feeds = Mapping[str, NDArray[Any]]


class Port(NamedTuple):
    """An input or output. An open size is a name or None, and a type reads `tensor(float)`."""

    name: str
    shape: list[int | str | None]
    type: str


class Session:
    """A loaded graph that any number of threads may run.

    A run that has the machine to itself spreads over every core. Runs that overlap take one core
    each, which gets more done. onnxruntime fixes a session's threads when it is made, so there
    are two, the second (or if `lazy`, each) made when it is first needed.
    """

    def __init__(
        self, model: bytes | Path, provider: str | None = None, *, lazy: bool = False
    ) -> None:
        self.provider = execution_provider(provider)
        self._model = model
        self._lock = threading.Lock()
        self._runtimes: dict[int, ort.InferenceSession] = {}
        self._brief_shapes: list[tuple[int, ...]] | None = None
        self._last_shapes: list[tuple[int, ...]] = []
        # The serialised graph, and the weights of each of the two sessions.
        self.nbytes = 3 * (len(model) if isinstance(model, bytes) else model.stat().st_size)
        if not lazy:
            self.runtime(budget().cores)

    @functools.cached_property
    def inputs(self) -> list[Port]:
        return [Port(each.name, each.shape, each.type) for each in self._any().get_inputs()]

    @functools.cached_property
    def outputs(self) -> list[Port]:
        return [Port(each.name, each.shape, each.type) for each in self._any().get_outputs()]

    def run(self, feeds: Feeds, outputs: Sequence[str] | None = None) -> list[NDArray[Any]]:
        """The named outputs, or all of them in the graph's order."""
        brief, cores = self.is_brief(feeds), budget()
        # Working memory is kept for as long as the sizes repeat, and given back when they change.
        shapes = [feed.shape for feed in feeds.values()]
        options = None if shapes == self._last_shapes else _RELEASE_MEMORY
        self._last_shapes = shapes
        with contextlib.nullcontext() if brief else cores:
            runtime = self.runtime(cores.cores if cores.alone and not brief else 1)
            start = time.thread_time()
            try:
                results = runtime.run(outputs, feeds, options)
            except _RUNTIME_ERRORS as error:
                raise _explained("The model cannot run on this input", error) from None
            brief = self.provider == CPU and time.thread_time() - start < _BRIEF_SECONDS
            self._brief_shapes = shapes if brief else None
        return results

    def is_brief(self, feeds: Feeds) -> bool:
        """Whether such a run takes less than queueing for a core, or waking others, would."""
        return [feed.shape for feed in feeds.values()] == self._brief_shapes

    def runtime(self, threads: int) -> ort.InferenceSession:
        """onnxruntime's session with that many threads. An accelerator has just one."""
        threads = threads if self.provider == CPU else 1
        if runtime := self._runtimes.get(threads):
            return runtime
        with self._lock:
            runtimes = self._runtimes
            runtimes[threads] = runtimes.get(threads) or self._open(threads)
            return runtimes[threads]

    def release(self) -> None:
        """Free the weights. They are loaded again if a run needs them."""
        self._runtimes = {}

    def _any(self) -> ort.InferenceSession:
        return self.runtime(min(self._runtimes, default=budget().cores))

    def _open(self, threads: int) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # Errors arrive as exceptions.
        options.enable_mem_pattern = False  # It keeps a plan for every input size ever seen.
        options.enable_mem_reuse = False  # It holds dead buffers that the arena would reuse sooner.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry(
            "session.intra_op.spin_duration_us", str(_SPIN_MICROSECONDS)
        )
        try:
            session = ort.InferenceSession(self._model, options, [self.provider], enable_fallback=0)
        except _RUNTIME_ERRORS as error:
            raise _explained("onnxruntime cannot load this model", error) from None
        if self.provider not in session.get_providers():
            raise UnsupportedError(
                f"The execution provider {self.provider} is installed but did not start. Check "
                "its driver and libraries, or unset PELLUCID_EXECUTION_PROVIDER to use the CPU."
            )
        return_freed_memory()
        return session


def return_freed_memory() -> None:
    """glibc keeps what loading a graph frees: as much again as the weights."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def execution_provider(name: str | None = None) -> str:
    """onnxruntime's name for a provider ('cuda' will do), by default the one in the settings."""
    name = name or load_settings().execution_provider
    available = ort.get_available_providers()
    for provider in available:
        if provider.casefold() in (name.casefold(), f"{name}ExecutionProvider".casefold()):
            return provider
    raise UnsupportedError(
        f"The execution provider {name!r} is not in this onnxruntime, which has "
        f"{', '.join(available)}. Install a build that has it (onnxruntime-gpu for CUDA), or "
        "change PELLUCID_EXECUTION_PROVIDER."
    )


def _explained(what: str, error: Exception) -> PellucidError:
    """onnxruntime's message, less its status prefix and the C++ source it points at."""
    cause = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    cause = re.sub(
        r"\S+\.(?:cc|cpp|h):\d+ [^(]*\([^)]*\)(?: const)?(?: \[with [^]]*\])?", "", cause
    )
    kind = UnsupportedError if isinstance(error, ort_state.NotImplemented) else InvalidInputError
    return kind(f"{what}: {' '.join(cause.split())[:600]}")
