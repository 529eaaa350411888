"""Importing a user's own code, which happens only when the user asks for it."""

import importlib
import importlib.util
import sys
from pathlib import Path

import gymnasium as gym

from cgc_envs.errors import InputError

_sources: dict[str, bytes] = {}
"""The contents of each file that was imported, by its module's name."""
_registrars: dict[str, str] = {}
"""What was imported in order to register each ID."""


def file_of(module: str, folder: Path = Path()) -> Path | None:
    """The file that a name stands for, if it ends in .py or lies in `folder`. Else Python is to find it."""
    if module.lower().endswith(".py"):
        return folder / module
    return path if (path := folder / f"{module}.py").is_file() else None


def import_module(module: str, file: Path | None = None) -> None:
    """Import a module or a file, once.

    :param module: Its name or its path, as the user gave it.
    :param file: Where to read it, if not there.
    """
    file, before = file or file_of(module), _registered_ids()
    if file is None and not all(map(str.isidentifier, module.split("."))):
        raise InputError(f"cannot import {module!r}: it is neither a module's name nor a .py file")
    try:
        if file is None:
            _search_last(Path.cwd())
            importlib.import_module(module)
        else:
            _import_file(file)
    except (InputError, SyntaxError, ImportError) as error:
        raise InputError(f"cannot import {module}: {error}") from None
    _registrars.update(dict.fromkeys(_registered_ids() - before, module))


def registrar_of(env_id: str) -> str | None:
    """What was imported here in order to register this ID."""
    return _registrars.get(env_id)


def source_of(env_id: str) -> bytes | None:
    """The contents of the file that was imported here in order to register this ID."""
    return _sources.get(name_of(_registrars.get(env_id, "")))


def name_of(module: str) -> str:
    """The name under which Python knows a module, given that name or the path of its file."""
    return Path(module).stem if module.lower().endswith(".py") else module


def _import_file(path: Path) -> None:
    if not path.is_file():
        raise InputError("no such file")
    name, source = path.stem, path.read_bytes()
    loaded = getattr(sys.modules.get(name), "__file__", None)
    if _sources.get(name) == source or (name not in _sources and loaded and Path(loaded).resolve() == path.resolve()):
        return
    if name not in _sources and (name in sys.modules or name in sys.stdlib_module_names):
        raise InputError(f"another module is already called {name}, so rename the file")
    _search_last(path.resolve().parent)  # it may import its neighbours
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None:
        raise InputError("the name must end in .py")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    _sources[name] = b""
    exec(compile(source, path.resolve(), "exec"), vars(sys.modules[name]))  # the very bytes that are noted below
    _sources[name] = source


def _search_last(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _registered_ids() -> set[str]:
    import pettingzoo

    return {*gym.registry, *pettingzoo.parallel_registry}
