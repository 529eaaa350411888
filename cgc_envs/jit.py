"""Compiling with numba. Import this on first use only: numba is slow to load."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first call, and keep the result on disk where some folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True)(function))
    except RuntimeError:  # a read-only install with no writable home
        return cast(Function, numba.njit(function))


def inlined(function: Function) -> Function:
    """Compile into each caller, which saves counting references to the array arguments."""
    return cast(Function, numba.njit(inline="always")(function))
