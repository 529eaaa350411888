"""The error for a user's mistake, and the helpers that word it."""

import difflib
from collections.abc import Collection, Iterable
from numbers import Integral, Real

MAX_LISTED = 20


class InputError(ValueError):
    """A mistake in a file or an argument. The message names the cause."""


class NoGuidanceError(InputError):
    """The data breaks an assumption of guidance, or shows no way through the task. The message names the cause."""


def at_line(source: str, line: int) -> str:
    """The prefix that places a message in a file; line 0 means the file as a whole."""
    return f"{source}, line {line}: " if line else f"{source}: "


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not among `known`, and suggest the nearest."""
    by_lower_case = {option.lower(): option for option in known}
    message = f"unknown {kind} {str(name)[:80]!r}"
    if nearest := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"{message}; did you mean {by_lower_case[nearest[0]]!r}?"
    options = list(by_lower_case.values())
    shown = options if len(options) <= MAX_LISTED else [*options[:MAX_LISTED], "..."]
    return f"{message}; known: {', '.join(shown) or 'none'}"


def check_choice(kind: str, name: object, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise InputError(unknown(kind, name, known))


def check_count(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if low <= count and (high is None or count <= high):
            return count
    limits = f"of at least {low}" if high is None else f"from {low} to {high:,}"
    raise InputError(f"{name} must be a whole number {limits}, not {value!r}")


def check_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)
