"""Compiling with numba. Import this on first use only: numba is slow to load."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _sources_digest(module: str) -> str:
    """A fingerprint of a module, and of every module of its package or ours that it imports, directly or not."""
    packages = ("cgc_envs", module.partition(".")[0])
    digest = hashlib.sha256()
    modules = [module]
    for name in modules:  # the list grows as imports are found
        source = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8")
        digest.update(source.encode())
        for imported in _imports_in(source):
            if imported.partition(".")[0] in packages and imported not in modules:
                modules.append(imported)
    return digest.hexdigest()[:12]


def _imports_in(source: str) -> list[str]:
    """The loaded modules that the source imports at its top level."""
    names: list[str] = []
    for parent, listed in _IMPORT.findall(source):
        children = re.findall(r"[\w.]+", listed)
        names += [parent, *(f"{parent}.{child}" for child in children)] if parent else children
    return [name for name in names if getattr(sys.modules.get(name), "__file__", None)]


class _CacheFiles(CompileResultCacheImpl):
    """Files named after all the sources. numba checks the function's own file, but not what it takes from others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.digest = _sources_digest(function.__module__)
        super().__init__(function)  # type: ignore[no-untyped-call]

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.prefix: str = super().get_filename_base(fullname, abiflags)  # type: ignore[no-untyped-call]
        return f"{self.prefix}.{self.digest}"

    def remove_outdated(self) -> None:
        """Delete what was compiled from other sources, since pip leaves it behind."""
        for path in Path(self.locator.get_cache_path()).glob(f"{self.prefix}.*"):
            if self.digest not in path.name:
                path.unlink()


class _Cache(FunctionCache):
    """The cache only saves time, so a full disk or another user's file must not end a run."""

    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
            self._impl.remove_outdated()


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, and keep the result on disk where some folder is writable."""
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # a read-only install with no writable home
        # This is what `cache=True` does, with our class.
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


def compiled_for_floats(function: Function) -> Function:
    """As `compiled`, but dividing by zero gives infinity as in NumPy. Without that test, loops run in SIMD."""
    return compiled(function, error_model="numpy")


def inlined(function: Function) -> Function:
    """Compile into each caller, which saves counting references to the array arguments."""
    return cast(Function, numba.njit(inline="always")(function))
