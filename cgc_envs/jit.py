"""Compiling with numba. Import this on first use only: numba is slow to load."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, and keep the result on disk where some folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # a read-only install with no writable home
        return cast(Function, numba.njit(**options)(function))


def compiled_for_floats(function: Function) -> Function:
    """As `compiled`, but dividing by zero gives infinity as in NumPy. Without that test, loops run in SIMD."""
    return compiled(function, error_model="numpy")


def inlined(function: Function) -> Function:
    """Compile into each caller, which saves counting references to the array arguments."""
    return cast(Function, numba.njit(inline="always")(function))
