"""How hot loops are compiled."""

import contextlib
import hashlib
import inspect
import logging
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Infinities keep their meaning.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "nsz", "contract"},
    "no_cfunc_wrapper": True,
}


class _Files(caching.CompileResultCacheImpl):
    """Names machine code by our modules that its file imports, as their constants are built in.

    numba checks just the file itself, so an upgrade could otherwise leave wrong code in use.
    """

    def __init__(self, function: Any) -> None:
        self._imports = _digest_of_imports(function.__code__.co_filename)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> Any:
        return super().get_filename_base(f"{fullname}.{self._imports}", abiflags)


class _Cache(caching.FunctionCache):
    """Loads machine code without first setting up the compiler, which takes numba 0.3 s.

    `cache=True` has no way to skip that, nor to depend on other files.
    """

    _impl_class = _Files

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # The allocator: all that compiled code needs of it.
        with contextlib.suppress(OSError):
            return self._load_overload(sig, target_context)


@cache
def _digest_of_imports(file: str) -> str:
    names = re.findall(r"^from (pellucid[\w.]*) import", Path(file).read_text("utf-8"), re.M)
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in names)
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


def kernel(function: Function, **options: object) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS | options)(function)
    compiled._cache = _Cache(function)
    return compiled


def subroutine(function: Function) -> Function:
    """Part of a kernel. It cannot allocate, so its array views cost nothing."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)(function)


class _Announcer(event.Listener):
    """Says once why the first use is slow. numba sends no event for code loaded from its cache."""

    announced = False

    def on_start(self, compiling: Any) -> None:
        module = getattr(compiling.data["dispatcher"].py_func, "__module__", None) or ""
        if not self.announced and module.startswith("pellucid."):
            self.announced = True
            logging.getLogger(__name__).warning(
                "Compiling the inference kernels. This takes some seconds, and happens once."
            )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
