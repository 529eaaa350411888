"""Progression: what a formula still asks for after one more step.

What is asked is a Boolean function of *obligations*, which are subformulas that must hold from the next step on.
One decision diagram gives it for every label set at once. The diagram tests the labels first, then whether
the trace goes on, and then the obligations.
"""

from collections.abc import Iterator
from functools import cache, reduce

from cgc_envs.errors import InputError
from cgc_envs.machines.ltl.diagrams import FALSE, TRUE, Diagrams
from cgc_envs.machines.syntax import CONSTANTS, Term

MAX_VARIABLES = 250


class Progression:
    def __init__(self, formula: Term) -> None:
        terms = list(_subterms(formula))
        self.labels = list(dict.fromkeys(t.symbol for t in terms if not t.operands and t.symbol not in CONSTANTS))
        self.diagrams = Diagrams()
        # The variables are numbered in the order in which they are tested.
        self._goes_on = len(self.labels)
        asked = [formula, *(term.operands[0] for term in terms if term.symbol in ("X", "WX"))]
        obligations = {*asked, *(term for term in terms if term.symbol in ("F", "G", "U", "R"))}
        self._obligations = dict(enumerate(dict.fromkeys(t for t in terms if t in obligations), self._goes_on + 1))
        self._variables = {term: variable for variable, term in self._obligations.items()}
        if len(self.labels) + len(obligations) > MAX_VARIABLES:
            raise InputError(f"a formula may have at most {MAX_VARIABLES} labels and temporal operators")
        self.initial = self.diagrams.test(self._variables[formula])
        self.step, self._unfold = cache(self._step), cache(self._unfold_once)

    def _step(self, asked: int) -> int:
        """The diagram of what is left of `asked` after a step: each obligation is unfolded in its place."""
        if asked in (FALSE, TRUE):
            return asked
        node = self.diagrams.nodes[asked]
        unfolded = self._unfold(self._obligations[node.variable])
        return self.diagrams.choose(unfolded, self.step(node.if_true), self.step(node.if_false))

    def outcome(self, leaf: int) -> int | None:
        """What is still asked at a node below all tests of labels, or None if the trace so far is enough."""
        node = self.diagrams.nodes[leaf]
        if_it_ends, if_it_goes_on = (node.if_false, node.if_true) if node.variable == self._goes_on else (leaf, leaf)
        return None if if_it_ends == TRUE else if_it_goes_on

    def _unfold_once(self, term: Term) -> int:
        """The term, in this step's labels and the next step's obligations."""
        diagrams = self.diagrams
        if term.symbol in CONSTANTS:
            return TRUE if CONSTANTS[term.symbol] else FALSE
        if not term.operands:
            return diagrams.test(self.labels.index(term.symbol))
        if term.symbol in ("X", "WX"):
            return self._later(term.operands[0], if_it_ends=term.symbol == "WX")
        parts = list(map(self._unfold, term.operands))
        first, last = parts[0], parts[-1]
        match term.symbol:
            case "!":
                return diagrams.negation(first)
            case "&":
                return reduce(diagrams.both, reversed(parts))
            case "|":
                return reduce(diagrams.either, reversed(parts))
            case "->":
                return diagrams.choose(first, last, TRUE)
            case "<->":
                return diagrams.choose(first, last, diagrams.negation(last))
            case "F":
                return diagrams.either(first, self._later(term, if_it_ends=False))
            case "G":
                return diagrams.both(first, self._later(term, if_it_ends=True))
            case "U":
                return diagrams.either(last, diagrams.both(first, self._later(term, if_it_ends=False)))
            case _:  # R
                return diagrams.both(last, diagrams.either(first, self._later(term, if_it_ends=True)))

    def _later(self, term: Term, if_it_ends: bool) -> int:
        obligation = self.diagrams.test(self._variables[term])
        return self.diagrams.test(self._goes_on, TRUE if if_it_ends else FALSE, obligation)


def holds_with_no_steps(term: Term) -> bool:
    """Whether the empty trace satisfies the term."""
    parts = list(map(holds_with_no_steps, term.operands))
    match term.symbol:
        case "!":
            return not parts[0]
        case "&":
            return all(parts)
        case "|":
            return any(parts)
        case "->":
            return parts[1] or not parts[0]
        case "<->":
            return parts[0] == parts[1]
    return term.symbol in ("true", "WX", "G", "R")


def _subterms(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands:
        yield from _subterms(operand)
