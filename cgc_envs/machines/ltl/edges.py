"""From a decision diagram over labels to a short list of edges, of which the first that matches fires."""

from typing import NamedTuple

from cgc_envs.errors import InputError
from cgc_envs.machines.formulas import Formula, all_of, any_of, negate

MAX_NAMES_IN_EDGE = 2000


class Case(NamedTuple):
    """If no earlier case matches and this formula does, go to the target. A list's last case is `True`."""

    formula: Formula
    target: int
    n_names: int = 0


def cases_on(label: str, if_false: list[Case], if_true: list[Case]) -> list[Case]:
    """The cases of a test of `label`. Those that both branches begin or end with need not name it."""
    n_first = _n_shared(if_false, if_true)
    first, if_false, if_true = if_true[:n_first], if_false[n_first:], if_true[n_first:]
    n_last = _n_shared(if_false[::-1], if_true[::-1])
    with_label = _guarded(label, if_true[: len(if_true) - n_last])
    if not n_last:  # the cases above catch every label set that has the label
        return _joined(first, with_label, if_false)
    return _joined(first, with_label, _guarded(negate(label), if_false[:-n_last]), if_false[-n_last:])


def _n_shared(one: list[Case], other: list[Case]) -> int:
    differences = (number for number, (case, twin) in enumerate(zip(one, other)) if case != twin)
    return next(differences, min(len(one), len(other)))


def _guarded(guard: Formula, cases: list[Case]) -> list[Case]:
    return [Case(all_of(guard, case.formula), case.target, case.n_names + 1) for case in cases]


def _joined(*parts: list[Case]) -> list[Case]:
    """The parts in order. Where two cases with one target meet, they become one."""
    cases: list[Case] = []
    for part in parts:
        if cases and part and cases[-1].target == part[0].target:
            one, other = cases.pop(), part[0]
            if one.n_names + other.n_names > MAX_NAMES_IN_EDGE:
                raise InputError(f"the formula is too large to translate: an edge has over {MAX_NAMES_IN_EDGE:,} names")
            formula = any_of(one.formula, other.formula)
            part = [Case(formula, one.target, 0 if formula is True else one.n_names + other.n_names), *part[1:]]
        cases += part
    return cases
