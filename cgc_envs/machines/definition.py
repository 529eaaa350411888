"""What a machine consists of, as plain data, and the checks that every source of machines shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from cgc_envs.errors import InputError, at_line, unknown
from cgc_envs.machines.formulas import Formula, names_in
from cgc_envs.machines.propositions import check_name

RewardFunction = Callable[[Any, Any, Any, dict[str, Any]], float]
"""`function(obs, action, next_obs, info)`. Counterfactual replay also calls it, so keep it pure."""

MAX_COUNTER = 2**31 - 1


@dataclass(slots=True)
class Edge:
    source: str
    target: str
    formula: Formula
    reward: float | RewardFunction = 0.0
    is_zero: dict[str, bool] = field(default_factory=dict)
    changes: dict[str, int] = field(default_factory=dict)
    line: int = field(default=0, compare=False)


@dataclass
class Definition:
    """Empty `states` and `propositions` are filled in from the edges, in order of appearance."""

    initial: str = ""
    edges: list[Edge] = field(default_factory=list)
    accepting: list[str] = field(default_factory=list)
    failing: list[str] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    propositions: list[str] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    features: dict[str, list[str]] = field(default_factory=dict)
    default_reward: float = 0.0
    source: str = field(default="machine", compare=False)
    lines: dict[str, int] = field(default_factory=dict, compare=False)

    def complete(self) -> None:
        """Fill in what was left out, and raise at the first mistake."""
        if not self.initial:
            raise self.error(0, "no initial state is given")
        terminal = {*self.accepting, *self.failing}
        if not self.states:
            self._infer_states(terminal)
        if not self.propositions:
            names = (name for edge in self.edges for name in names_in(edge.formula))
            self.propositions = list(dict.fromkeys(names))
        self._check_declarations()
        states, propositions = set(self.states), set(self.propositions)
        for edge in self.edges:
            try:
                self._check_edge(edge, states, propositions, terminal)
            except InputError as error:
                raise self.error(edge.line, str(error)) from None
        rank = {state: number for number, state in enumerate(self.states)}
        self.edges.sort(key=lambda edge: rank[edge.source])

    def error(self, line: int, message: str) -> InputError:
        return InputError(at_line(self.source, line) + message)

    def _infer_states(self, terminal: set[str]) -> None:
        sources = [edge.source for edge in self.edges]
        known = dict.fromkeys([self.initial, *sources, *self.accepting, *self.failing])
        if self.edges and self.initial not in {*sources, *terminal}:
            raise self.error(self.lines.get("initial", 0), unknown("initial state", self.initial, sources))
        for edge in self.edges:
            if edge.target not in known:
                hint = "a state with no edges must be accepting, failing or listed in `states`"
                raise self.error(edge.line, f"{unknown('state', edge.target, known)} ({hint})")
        self.states = list(known)

    def _check_declarations(self) -> None:
        declared = {
            "states": self.states,
            "propositions": self.propositions,
            "counters": list(self.counters),
            "feature": list(self.features),
        }
        for keyword, names in declared.items():
            for name in names:
                try:
                    check_name(keyword.rstrip("s"), name)
                except InputError as error:
                    raise self.error(self.lines.get(keyword, 0), str(error)) from None
            if len(set(names)) < len(names):
                raise self.error(self.lines.get(keyword, 0), f"a name is listed twice in `{keyword}`")
        shown = [state for states in self.features.values() for state in states]
        states = set(self.states)
        used = {"initial": [self.initial], "accepting": self.accepting, "failing": self.failing, "feature": shown}
        for keyword, names in used.items():
            for name in names:
                if name not in states:
                    raise self.error(self.lines.get(keyword, 0), unknown("state", name, self.states))
        if both := set(self.accepting) & set(self.failing):
            raise self.error(self.lines.get("failing", 0), f"{min(both)!r} is both accepting and failing")
        if self.initial in self.accepting or self.initial in self.failing:
            raise self.error(self.lines.get("initial", 0), f"the initial state {self.initial!r} is terminal")
        if self.features and sorted(shown) != sorted(states):
            raise self.error(self.lines.get("feature", 0), "each state needs exactly one feature")
        self.default_reward = _check_reward(self.default_reward)
        _check_counter_values(self.counters)

    def _check_edge(self, edge: Edge, states: set[str], propositions: set[str], terminal: set[str]) -> None:
        for state in (edge.source, edge.target):
            if state not in states:
                raise InputError(unknown("state", state, self.states))
        if edge.source in terminal:
            raise InputError(f"an edge leaves {edge.source!r}, which is terminal")
        for name in names_in(edge.formula):
            if name not in propositions:
                raise InputError(unknown("proposition", name, self.propositions))
        for counter in (*edge.is_zero, *edge.changes):
            if counter not in self.counters:
                raise InputError(unknown("counter", counter, self.counters))
        _check_counter_values(edge.changes)
        if not callable(edge.reward):
            edge.reward = _check_reward(edge.reward)


def _check_reward(reward: object) -> float:
    if not isinstance(reward, float | Real) or not math.isfinite(reward):
        raise InputError(f"a reward must be a finite number, not {reward!r}")
    return float(reward)


def _check_counter_values(values: dict[str, int]) -> None:
    for counter, value in values.items():
        if not isinstance(value, int) or abs(value) > MAX_COUNTER:
            raise InputError(f"counter {counter!r} needs a whole number within ±{MAX_COUNTER}, not {value!r}")
