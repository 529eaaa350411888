"""The smallest machine for an LTLf formula: progress it until nothing new is asked, and merge equivalent states."""

from typing import NamedTuple

from cgc_envs.arrays import Numbering
from cgc_envs.errors import InputError
from cgc_envs.machines import formulas
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.ltl.diagrams import FALSE, Node
from cgc_envs.machines.ltl.edges import Case, cases_on
from cgc_envs.machines.ltl.progression import Progression, holds_with_no_steps
from cgc_envs.machines.syntax import TEMPORAL, parse

MAX_STATES = 5000
MAX_CASES = 600_000
LONG_EDGE = 50
DONE, FAILED, INITIAL = range(3)


class Automaton(NamedTuple):
    """States are numbers. To step, begin at the state's root and follow the tests of labels down to a leaf."""

    roots: list[int]
    tests: dict[int, Node]
    """By node number, children first."""
    leaves: dict[int, int]
    """The state that each leaf stands for."""


def translate(text: str) -> Definition:
    formula = parse(text, TEMPORAL)
    if holds_with_no_steps(formula):
        raise InputError(
            f"the formula {text[:80]!r} holds before anything has been done, so it is no task: "
            f"add a goal, as in `F goal & ({text[:80]})`"
        )
    progression = Progression(formula)
    automaton = _minimised(_explore(progression))
    if len(automaton.roots) <= INITIAL:
        raise InputError(f"no trace satisfies the formula {text[:80]!r}")
    return _definition(automaton, progression.labels, f"the formula {text[:80]!r}")


def _explore(progression: Progression) -> Automaton:
    # The two endings get leaves of their own as roots, so that they stay where they are.
    automaton = Automaton(roots=[-1, -2], tests={}, leaves={-1: DONE, -2: FAILED})
    states: dict[int | None, int] = {None: DONE, FALSE: FAILED, progression.initial: INITIAL}
    queue = [progression.initial]
    for asked in queue:
        if len(queue) > MAX_STATES:
            raise InputError(f"the formula is too large to translate: it needs over {MAX_STATES:,} states")
        automaton.roots.append(progression.step(asked))
        unvisited = [automaton.roots[-1]]
        while unvisited:
            number = unvisited.pop()
            node = progression.diagrams.nodes[number]
            if node.variable >= len(progression.labels):
                outcome = progression.outcome(number)
                if outcome is not None and outcome not in states:
                    states[outcome] = len(states)
                    queue.append(outcome)
                automaton.leaves[number] = states[outcome]
            elif number not in automaton.tests:
                automaton.tests[number] = node
                unvisited += (node.if_true, node.if_false)
    return automaton._replace(tests=dict(sorted(automaton.tests.items())))


def _minimised(automaton: Automaton) -> Automaton:
    """Moore's algorithm: split groups of states until all in a group lead to the same groups on every label set.

    States from which nothing is accepted stay in the group of `FAILED`.
    """
    group_of = [DONE] + [FAILED] * (len(automaton.roots) - 1)
    while True:
        grouped = _between_groups(automaton, group_of)
        groups: Numbering[tuple[int, int]] = Numbering()
        finer = [groups[group_and_root] for group_and_root in zip(group_of, grouped.roots)]
        if finer == group_of:
            return grouped._replace(roots=[root for _, root in groups])
        group_of = finer


def _between_groups(automaton: Automaton, group_of: list[int]) -> Automaton:
    """With leaves that stand for groups. States then have equal roots exactly if they lead to the same groups."""
    n_groups = max(group_of) + 1
    numbers: dict[Node, int] = {}
    renamed = {leaf: group_of[state] for leaf, state in automaton.leaves.items()}
    for number, node in automaton.tests.items():
        test = Node(node.variable, renamed[node.if_false], renamed[node.if_true])
        matters = test.if_false != test.if_true
        renamed[number] = numbers.setdefault(test, n_groups + len(numbers)) if matters else test.if_true
    tests = {number: test for test, number in numbers.items()}
    return Automaton([renamed[root] for root in automaton.roots], tests, {group: group for group in range(n_groups)})


def _definition(automaton: Automaton, labels: list[str], source: str) -> Definition:
    cases = {leaf: [Case(True, state)] for leaf, state in automaton.leaves.items()}
    n_cases = 0
    for number, node in automaton.tests.items():
        cases[number] = cases_on(labels[node.variable], cases[node.if_false], cases[node.if_true])
        n_cases += len(cases[number])
        if n_cases > MAX_CASES:
            raise InputError("the formula is too large to translate: its machine has too many edges")
    open_states = range(INITIAL, len(automaton.roots))
    names = ["done", "failed", *(f"u{state - INITIAL}" for state in open_states)]
    edges = []
    for state in open_states:
        for case in cases[automaton.roots[state]]:
            if case.n_names > LONG_EDGE:
                formulas.parse(formulas.to_text(case.formula))  # refuses what could be saved but not read again
            if case.formula is not True or case.target != state:  # a machine stays where no edge matches
                edges.append(Edge(names[state], names[case.target], case.formula, float(case.target == DONE)))
    failing = ["failed"] if any(edge.target == "failed" for edge in edges) else []
    return Definition("u0", edges, ["done"], failing, [*names[INITIAL:], "done", *failing], labels, source=source)
