"""Boolean formulas over named propositions.

A formula is `True`, `False`, a name, `("not", f)`, `("and", f, g, ...)` or `("or", f, g, ...)`.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache
from typing import Any

from cgc_envs.errors import InputError
from cgc_envs.machines import syntax

Formula = bool | str | tuple[Any, ...]
MAX_SEARCH_STEPS = 50_000


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    return _from_term(syntax.parse(text, syntax.BOOLEAN))


def _from_term(term: syntax.Term) -> Formula:
    parts = list(map(_from_term, term.operands))
    if not parts:
        return syntax.CONSTANTS.get(term.symbol, term.symbol)
    if term.symbol == "!":
        return negate(parts[0])
    return all_of(*parts) if term.symbol == "&" else any_of(*parts)


def negate(formula: Formula) -> Formula:
    if isinstance(formula, bool):
        return not formula
    return formula[1] if isinstance(formula, tuple) and formula[0] == "not" else ("not", formula)


def all_of(*parts: Formula) -> Formula:
    return _join("and", parts)


def any_of(*parts: Formula) -> Formula:
    return _join("or", parts)


def _join(operator: str, parts: Iterable[Formula]) -> Formula:
    decisive = operator == "or"
    kept: list[Formula] = []
    for part in parts:
        if isinstance(part, bool):
            if part == decisive:
                return decisive
        elif isinstance(part, tuple) and part[0] == operator:
            kept += part[1:]
        else:
            kept.append(part)
    if not kept:
        return not decisive
    return (operator, *kept) if len(kept) > 1 else kept[0]


def holds(formula: Formula, labels: Container[str]) -> bool:
    if isinstance(formula, str):
        return formula in labels
    if isinstance(formula, bool):
        return formula
    if formula[0] == "not":
        return not holds(formula[1], labels)
    decisive = bool(formula[0] == "or")
    for part in formula[1:]:
        if holds(part, labels) == decisive:
            return decisive
    return not decisive


@lru_cache(maxsize=4096)  # a plan's thousands of edges share a few formulas
def names_in(formula: Formula) -> tuple[str, ...]:
    if isinstance(formula, tuple):
        return tuple(name for part in formula[1:] for name in names_in(part))
    return (formula,) if isinstance(formula, str) else ()


@lru_cache(maxsize=4096)
def to_text(formula: Formula, inside: str = "or") -> str:
    if not isinstance(formula, tuple):
        return formula if isinstance(formula, str) else str(formula).lower()
    operator = formula[0]
    if operator == "not":
        return f"not {to_text(formula[1], 'not')}"
    text = f" {operator} ".join(to_text(part, operator) for part in formula[1:])
    return text if inside == "or" else f"({text})"


def substitute(formula: Formula, values: Mapping[str, bool]) -> Formula:
    if isinstance(formula, str):
        return values.get(formula, formula)
    if isinstance(formula, bool):
        return formula
    if formula[0] == "not":
        return negate(substitute(formula[1], values))
    return _join(formula[0], (substitute(part, values) for part in formula[1:]))


@lru_cache(maxsize=4096)
def witness(formula: Formula) -> frozenset[str] | None:
    """A small label set that satisfies the formula, or None if there is none."""
    return Constraints().witness(formula)


class Constraints:
    """Formulas that must all hold.

    A search starts from the empty label set and mends what is broken, so it never looks at the constraints
    that its labels leave alone.
    """

    def __init__(self) -> None:
        self._broken_at_first: list[Formula] = []
        self._naming: defaultdict[str, list[Formula]] = defaultdict(list)

    def add(self, formula: Formula) -> None:
        if not holds(formula, ()):
            self._broken_at_first.append(formula)
        for name in dict.fromkeys(names_in(formula)):
            self._naming[name].append(formula)

    def witness(self, goal: Formula) -> frozenset[str] | None:
        """A small label set that satisfies the goal and the constraints, or None if there is none."""
        branches: list[tuple[dict[str, bool], list[Formula]]] = [({}, [*self._broken_at_first, goal])]
        for _ in range(MAX_SEARCH_STEPS):
            if not branches:
                return None
            values, unchecked = branches.pop()
            while unchecked and (rest := substitute(unchecked[-1], values)) is not False:
                decided = _forced(rest)
                if not decided and holds(rest, ()):
                    unchecked.pop()
                    continue
                if not decided:  # try a name as false, and come back to try it as true
                    name = names_in(rest)[0]
                    branches.append((values | {name: True}, [*unchecked, *self._naming[name], goal]))
                    decided = {name: False}
                values |= decided
                unchecked += {id(rule): rule for name in decided for rule in self._naming[name]}.values()
                unchecked.append(goal)
            if not unchecked:
                return frozenset(name for name in values if values[name])
        raise InputError(f"the formula {to_text(goal)[:80]!r} is too intricate to analyse")


def _forced(formula: Formula) -> dict[str, bool]:
    """The values that the plain literals of a conjunction dictate."""
    values = {}
    for part in formula[1:] if isinstance(formula, tuple) and formula[0] == "and" else (formula,):
        if isinstance(part, str):
            values[part] = True
        elif isinstance(part, tuple) and part[0] == "not" and isinstance(part[1], str):
            values[part[1]] = False
    return values
