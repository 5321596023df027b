"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Infinities keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "nsz"}, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def subroutine(function: Function) -> Function:
    """Part of a kernel in the same file. It cannot allocate, so its array views cost nothing."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)
