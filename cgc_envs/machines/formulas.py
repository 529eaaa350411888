"""Boolean formulas over named propositions.

A formula is `True`, `False`, a name, `("not", f)`, `("and", f, g, ...)` or `("or", f, g, ...)`.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from cgc_envs.errors import InputError
from cgc_envs.machines.propositions import NAME

Formula = bool | str | tuple[Any, ...]
MAX_LENGTH = 20_000
MAX_DEPTH = 50
MAX_SEARCH_STEPS = 50_000

_TOKEN = re.compile(rf"{NAME}|&&|\|\||\S")
_PYTHON_FOR = {
    **dict.fromkeys(("!", "~", "not"), "not"),
    **dict.fromkeys(("&", "&&", "and"), "and"),
    **dict.fromkeys(("|", "||", "or"), "or"),
    "(": "(",
    ")": ")",
    "true": "True",
    "false": "False",
}


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    """Read a formula. Python's parser finds the structure, from tokens that we chose; nothing is run."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have at most {MAX_LENGTH:,} characters")
    names: dict[str, str] = {}
    words = []
    for token in _TOKEN.findall(text):
        word = _PYTHON_FOR.get(token.lower())
        if word is None:
            if not (token[0].isalnum() or token[0] == "_"):
                raise InputError(f"unexpected {token!r} in the formula {text[:80]!r}")
            word = f"p{len(names)}"
            names[word] = token
        words.append(word)
    try:
        return _from_syntax(ast.parse(" ".join(words), mode="eval").body, names, MAX_DEPTH)
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"malformed formula {text[:80]!r}: join names with not, and, or and matching parentheses, "
            f"at most {MAX_DEPTH} deep"
        ) from None


def _from_syntax(node: ast.expr, names: Mapping[str, str], depth: int) -> Formula:
    if isinstance(node, ast.Name):
        return names[node.id]
    if isinstance(node, ast.UnaryOp) and depth:
        return negate(_from_syntax(node.operand, names, depth - 1))
    if isinstance(node, ast.BoolOp) and depth:
        operator = "and" if isinstance(node.op, ast.And) else "or"
        return _join(operator, [_from_syntax(value, names, depth - 1) for value in node.values])
    if isinstance(node, ast.Constant):
        return bool(node.value)
    raise SyntaxError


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


def names_in(formula: Formula) -> Iterator[str]:
    if isinstance(formula, str):
        yield formula
    elif isinstance(formula, tuple):
        for part in formula[1:]:
            yield from names_in(part)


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
                    name = next(names_in(rest))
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
