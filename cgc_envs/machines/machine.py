"""The one machine class: a counting reward machine, of which the others are special cases."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError, check_choice, unknown
from cgc_envs.files import MEGABYTE, PathLike, read_text, write_text
from cgc_envs.machines import dialects, dot, text_format
from cgc_envs.machines.definition import Definition, Edge, RewardFunction
from cgc_envs.machines.formulas import holds, names_in
from cgc_envs.machines.ltl.translation import translate
from cgc_envs.machines.propositions import Propositions

State = str | tuple[str, tuple[int, ...]]
"""A state's name; for a counting machine, the name and the counters' values."""

Firing = tuple[State, float | RewardFunction, bool]

MAX_REMEMBERED_STEPS = 512
DIALECTS = ("cgc", "icarte", "qrm", "neary")
MAX_FILE_BYTES = 32 * MEGABYTE


class RewardMachine:
    """A reward machine, counting machine or task automaton. It never changes once built.

    The first edge that matches fires. With no match the machine stays and pays `default_reward`.

    >>> machine = RewardMachine.from_text("initial look \\n accepting done \\n look -> done : key; reward 1")
    >>> machine.step(machine.initial, {"key"})
    ('done', 1.0, True)

    :param definition: its states and edges. `load`, `from_text`, `from_ltl` and `MachineBuilder` make one for you.
    """

    def __init__(self, definition: Definition) -> None:
        definition.complete()
        self.definition = definition
        self.states = tuple(definition.states)
        self.counters = tuple(definition.counters)
        self.propositions = Propositions(definition.propositions)
        self.accepting = frozenset(definition.accepting)
        self.failing = frozenset(definition.failing)
        self.terminal = self.accepting | self.failing
        self.initial = self.join(definition.initial, tuple(definition.counters.values()))
        groups = definition.features or {state: [state] for state in self.states}
        self.features = tuple(groups)
        self.feature_of = {state: number for number, group in enumerate(groups.values()) for state in group}
        self.edges: dict[str, list[Edge]] = {state: [] for state in self.states}
        for edge in definition.edges:
            self.edges[edge.source].append(edge)
        functions = (edge.reward for edge in definition.edges if callable(edge.reward))
        self.reward_functions: tuple[RewardFunction, ...] = tuple(dict.fromkeys(functions))
        self.heeded = Memo(self._heeded_in)
        """The propositions that each state's edges name. Only they matter, so few steps need remembering."""
        self._rows = Memo(self._row)

    @classmethod
    def load(
        cls, path: PathLike, dialect: str | None = None, rewards: Mapping[str, RewardFunction] | None = None
    ) -> Self:
        """Read a machine file.

        :param path: a file in our format or another project's.
        :param dialect: cgc, icarte, qrm or neary; by default told from the file's shape.
        :param rewards: the reward functions that the file names, by name.
        """
        return cls.from_text(read_text(path, MAX_FILE_BYTES), dialect, rewards, str(path))

    @classmethod
    def from_text(
        cls,
        text: str,
        dialect: str | None = None,
        rewards: Mapping[str, RewardFunction] | None = None,
        source: str = "machine",
    ) -> Self:
        """Read a machine from text.

        :param text: what a machine file would hold.
        :param dialect: cgc, icarte, qrm or neary; by default told from the text's shape.
        :param rewards: the reward functions that the text names, by name.
        :param source: what messages call the text.
        """
        dialect = dialect or dialects.detect(text)
        check_choice("dialect", dialect, DIALECTS)
        if dialect == "cgc":
            return cls(text_format.read(text, source, rewards or {}))
        return cls(dialects.read(text, source, dialect, rewards or {}))

    @classmethod
    def from_ltl(cls, formula: str) -> Self:
        """The smallest machine that pays 1 as soon as the trace satisfies a formula, and fails once it cannot.

        >>> RewardMachine.from_ltl("F(key & F door) & G !lava").states
        ('u0', 'u1', 'done', 'failed')

        :param formula: in LTLf, over the names of labels. docs/tasks.md gives the syntax.
        """
        return cls(translate(formula))

    def to_text(self) -> str:
        """The machine in our format."""
        return text_format.write(self.definition)

    def to_dot(self) -> str:
        """The machine as a Graphviz graph."""
        return dot.write(self.definition)

    def save(self, path: PathLike) -> None:
        """Write the machine in our format.

        :param path: the file, which is replaced if it exists.
        """
        write_text(path, self.to_text())

    def step(
        self, state: State, labels: Iterable[str], transition: tuple[Any, Any, Any, Any] | None = None
    ) -> tuple[State, float, bool]:
        """Read a label set, and give `(next_state, reward, done)`.

        :param state: `initial`, or a state that an earlier step gave.
        :param labels: the names that hold. Those that no edge names are ignored.
        :param transition: `(obs, action, next_obs, info)`, which only a reward function needs.
        """
        next_state, reward, done = self.fire(state, (labels,) if isinstance(labels, str) else labels)
        if not callable(reward):
            return next_state, reward, done
        if transition is None:
            raise InputError("this edge pays by a function: pass transition=(obs, action, next_obs, info)")
        return next_state, float(reward(*transition)), done

    def fire(self, state: State, labels: Iterable[str]) -> Firing:
        """Like `step`, but a reward function is returned and not called.

        :param state: the state to leave.
        :param labels: the names that hold.
        """
        heeded, steps = self._rows[state]
        bits, mask = self.propositions.bits, 0
        for label in labels:
            if label in bits:
                mask |= bits[label]
        return steps[mask & heeded]

    def _heeded_in(self, name: str) -> frozenset[str]:
        if name not in self.edges:
            raise InputError(unknown("state", name, self.states))
        return frozenset(label for edge in self.edges[name] for label in names_in(edge.formula))

    def _row(self, state: State) -> tuple[int, Memo[int, Firing]]:
        heeded = self.propositions.mask(self.heeded[self.split(state)[0]])
        return heeded, Memo(partial(self._work_out, state), MAX_REMEMBERED_STEPS)

    def _work_out(self, state: State, mask: int) -> Firing:
        name, bits = self.split(state)[0], self.propositions.bits
        labels = {label for label in self.heeded[name] if mask & bits[label]}
        if name in self.terminal:
            return state, 0.0, True
        for edge in self.enabled_edges(state):
            if holds(edge.formula, labels):
                return self.follow(state, edge), edge.reward, edge.target in self.terminal
        return state, self.definition.default_reward, False

    def enabled_edges(self, state: State) -> list[Edge]:
        """The state's edges whose counter tests pass.

        :param state: a state with its counters.
        """
        name, values = self.split(state)
        if not values:
            return self.edges[name]
        is_zero = {counter: value == 0 for counter, value in zip(self.counters, values)}
        return [edge for edge in self.edges[name] if edge.is_zero.items() <= is_zero.items()]

    def follow(self, state: State, edge: Edge) -> State:
        """The state after an edge.

        :param state: the state before it, with its counters.
        :param edge: one of that state's edges.
        """
        values = zip(self.counters, self.split(state)[1])
        return self.join(
            sys.intern(edge.target), tuple(value + edge.changes.get(counter, 0) for counter, value in values)
        )

    def clip(self, state: State, bound: int) -> State:
        """The state with its counters held within a bound.

        :param state: a state with its counters.
        :param bound: the largest size of a counter, of either sign.
        """
        name, values = self.split(state)
        return self.join(name, tuple(max(-bound, min(bound, value)) for value in values))

    @staticmethod
    def join(name: str, counters: tuple[int, ...]) -> State:
        """A state from its parts.

        :param name: the state's name.
        :param counters: their values, in the order of `counters`.
        """
        return (name, counters) if counters else name

    @staticmethod
    def split(state: State) -> tuple[str, tuple[int, ...]]:
        """A state's name and its counters' values.

        :param state: a state, with or without counters.
        """
        return state if isinstance(state, tuple) else (state, ())

    def check_labels(self, available: Iterable[str]) -> None:
        """Raise if an edge names a proposition that the environment never reports.

        :param available: the environment's propositions.
        """
        known = dict.fromkeys(available)
        if known.keys() >= self.propositions.bits.keys():
            return
        for edge in self.definition.edges:
            for name in names_in(edge.formula):
                if name not in known:
                    raise self.definition.error(edge.line, unknown("proposition", name, known))

    def __eq__(self, other: object) -> bool:
        # Equal dicts may differ in order, but the order of features and counters decides what an agent is shown.
        return self is other or (
            isinstance(other, RewardMachine)
            and (self.definition, self.features, self.counters) == (other.definition, other.features, other.counters)
        )

    def __hash__(self) -> int:
        return hash(self.states)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition,)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # immutable, and Gymnasium copies every wrapper's arguments

    def __repr__(self) -> str:
        counters = f", {len(self.counters)} counters" if self.counters else ""
        return f"<RewardMachine: {len(self.states)} states, {len(self.definition.edges)} edges{counters}>"
