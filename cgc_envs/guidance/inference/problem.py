"""A task, the hidden things that it needs, and the places where they may be."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from cgc_envs.errors import InputError, check_choice, unknown
from cgc_envs.files import MEGABYTE, PathLike, check_version, read_text
from cgc_envs.machines import formulas
from cgc_envs.machines.analysis import fewest_moves
from cgc_envs.machines.builder import sequence_task
from cgc_envs.machines.given_task import as_machine
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import check_name

VERSION = 1
MAX_PLACES = 60
MAX_THINGS = 60
NOWHERE = "nowhere"


class Thing(NamedTuple):
    """Something that the task needs, and that lies in one of the places."""

    name: str
    """What the posterior calls it."""
    steps: tuple[str, ...]
    """The task's labels that happen where this thing is."""
    seen: str | None = None
    """Holds when the thing is sighted."""

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.seen, *self.steps) if self.seen else self.steps


class Site(NamedTuple):
    """Somewhere to head for: a place, a label at a place, or a label wherever it happens."""

    label: str | None
    place: str | None

    @property
    def name(self) -> str:
        return self.label or self.place or "begin"

    @property
    def in_words(self) -> str:
        return (self.label or f"go to {self.place}").replace("_", " ")

    def __str__(self) -> str:
        return f"{self.label} in {self.place}" if self.label and self.place else self.name


ORIGIN = Site(None, None)
"""Where episodes begin."""


class TaskMove(NamedTuple):
    """A way to advance the task: these labels at this place, which needs these things to be there."""

    labels: frozenset[str]
    place: str | None
    things: tuple[int, ...]
    target: str

    @property
    def site(self) -> Site:
        return Site(min(self.labels, default=None), self.place)


@dataclass(frozen=True)
class Problem:
    """The paper's task automaton, its random labels (`things`) and its fixed labels (`places`)."""

    task: RewardMachine
    """What the agent must do. It needs an accepting state."""
    things: tuple[Thing, ...] = ()
    """Empty if nothing is hidden."""
    places: tuple[str, ...] = ()
    """Empty if they are to be found in the data."""
    start: str | None = None
    """Things are in place only after this label."""
    position: tuple[int, ...] | tuple[str, ...] | str | None = None
    """The entries of the observation, its key, or the columns of a log, that give the agent's position."""
    cell_size: float | None = None
    """The width of a cell, for a continuous position."""
    fixed: tuple[str, ...] = ()
    """Task labels that depend on no hidden thing, where the data alone leaves that in doubt."""

    def __post_init__(self) -> None:
        if not self.task.accepting:
            raise InputError("a problem's task needs an accepting state")
        if self.task.counters and self.things:
            raise InputError("the task of a problem with hidden things may have no counters")
        if len(self.things) > MAX_THINGS or len(self.places) > MAX_PLACES:
            raise InputError(f"a problem may have at most {MAX_THINGS} things and {MAX_PLACES} places")
        if self.cell_size is not None and not (isinstance(self.cell_size, int | float) and self.cell_size > 0):
            raise InputError(f"cell_size must be a positive number, not {self.cell_size!r}")
        owners: dict[str, str] = {}
        claims = [(place, f"place {number + 1}") for number, place in enumerate(self.places)]
        claims += [(label, f"the thing {thing.name!r}") for thing in self.things for label in thing.labels]
        claims += [(self.start, "the start")] if self.start else []
        for label, owner in claims:
            if owners.setdefault(check_name("label", label), owner) != owner:
                raise InputError(f"the label {label!r} is used for both {owners[label]} and {owner}")
        for thing in self.things:
            if not thing.steps:
                raise InputError(f"the thing {thing.name!r} has no `steps`")
            for step in thing.steps:
                if step not in self.task.propositions:
                    known = unknown("task label", step, self.task.propositions)
                    raise InputError(f"in the steps of {thing.name!r}: {known}")
        for label in self.fixed:
            check_choice("task label", label, list(self.task.propositions))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a problem file.

        :param path: a TOML file.
        """
        text = read_text(path, MEGABYTE)
        try:
            return cls.from_dict(tomllib.loads(text), Path(path).parent)
        except (tomllib.TOMLDecodeError, InputError, RecursionError) as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_dict(cls, table: dict[str, Any], folder: PathLike = ".") -> Self:
        """From the contents of a problem file.

        :param table: the file's keys. `task` may also be a machine.
        :param folder: where the path of a machine file starts from.
        """
        keys = ("version", "task", "things", "places", "start", "position", "cell_size", "fixed")
        table = _known_keys(table, keys, "key")
        check_version("the problem", "problem", table.get("version", VERSION), VERSION)
        task, things, position = table.get("task"), table.get("things", {}), table.get("position")
        if isinstance(task, str):
            task = as_machine(task, folder=folder)
        elif not isinstance(task, RewardMachine):
            if not (labels := _names(task, "task")):
                raise InputError("`task` must list labels in order, or give a formula or the path of a machine file")
            task = sequence_task(labels)
        if not isinstance(things, dict):
            raise InputError("describe each hidden thing in a [things.NAME] table")
        parts = {name: _known_keys(thing, ("seen", "steps"), f"key of {name!r}") for name, thing in things.items()}
        return cls(
            task,
            tuple(
                Thing(name, _names(part.get("steps"), "steps"), part.get("seen") or None)
                for name, part in parts.items()
            ),
            _names(table.get("places"), "places"),
            table.get("start"),
            _position(position),
            table.get("cell_size"),
            _names(table.get("fixed"), "fixed"),
        )

    def to_dict(self) -> dict[str, Any]:
        """All but the task, in the form that `from_dict` reads."""
        names = ("places", "start", "position", "cell_size", "fixed")
        things = {thing.name: {"steps": thing.steps, "seen": thing.seen} for thing in self.things}
        return {"things": things, **{name: getattr(self, name) for name in names}}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Every label that the problem names."""
        start = [self.start] if self.start else []
        return tuple(dict.fromkeys([*start, *self.places, *self.owners, *self.task.propositions]))

    @cached_property
    def owners(self) -> dict[str, int]:
        """The number of the thing that each random label belongs to."""
        return {label: number for number, thing in enumerate(self.things) for label in thing.labels}

    @property
    def position_columns(self) -> tuple[str, ...]:
        """The columns of a log that `position` may name."""
        entries = (self.position,) if isinstance(self.position, str) else self.position or ()
        return tuple(entry for entry in entries if isinstance(entry, str))

    @property
    def initial(self) -> str:
        return self.task.definition.initial

    @property
    def outset(self) -> Site:
        """Where the agent is when things come into place."""
        return Site(self.start, None)

    def advance(self, state: str, labels: frozenset[str]) -> str:
        """The task's state after a step with these labels."""
        return str(self.task.fire(state, labels)[0])

    def allows(self, state: str, thing: Thing) -> bool:
        """Whether one of the thing's steps is among the ways out of a task state."""
        ways = (edge.formula for edge in self.task.edges[state] if edge.target not in (state, *self.task.failing))
        return any(not labels.isdisjoint(thing.steps) for formula in ways for labels in _smallest_label_sets(formula))

    @cached_property
    def steps_to_accept(self) -> dict[str, int]:
        """The fewest moves from each task state that can still be completed."""
        moves = ((state, move.target) for state, ways in self.moves.items() for move in ways)
        steps = fewest_moves(moves, sorted(self.task.accepting))
        if self.initial not in steps:
            raise InputError("the task cannot be completed: no accepting state can be reached")
        return steps

    @cached_property
    def moves(self) -> dict[str, list[TaskMove]]:
        """The ways out of each task state that do not fail."""
        return {state: list(dict.fromkeys(self._moves_from(state))) for state in self.task.states}

    def _moves_from(self, state: str) -> Iterator[TaskMove]:
        places = frozenset(self.places)
        place_matters = any(places.intersection(formulas.names_in(edge.formula)) for edge in self.task.edges[state])
        for edge in self.task.edges[state]:
            if edge.target == state or edge.target in self.task.failing:
                continue
            for place in (None, *self.places) if place_matters else (None,):
                formula = formulas.substitute(edge.formula, {name: name == place for name in places})
                for labels in _smallest_label_sets(formula):
                    if self.advance(state, labels | {place} if place else labels) != edge.target:
                        continue
                    things = tuple(sorted({self.owners[label] for label in labels if label in self.owners}))
                    if not things and labels and place and self.advance(state, labels) == edge.target:
                        continue  # a fixed label that works anywhere needs no place
                    for where in (place,) if place or not things else () if place_matters else self.places:
                        yield TaskMove(labels, where, things, edge.target)

    @cached_property
    def sites(self) -> list[Site]:
        """Everywhere that a plan may head for."""
        steps = (move.site for moves in self.moves.values() for move in moves)
        return list(dict.fromkeys([ORIGIN, self.outset, *(Site(None, place) for place in self.places), *steps]))


@lru_cache(maxsize=4096)
def _smallest_label_sets(formula: formulas.Formula) -> list[frozenset[str]]:
    """One label set for each alternative that the formula offers."""
    if formulas.holds(formula, ()):
        return [frozenset()]
    found = [frozenset([name]) for name in formulas.names_in(formula) if formulas.holds(formula, [name])]
    for name in formulas.names_in(formula):
        labels = formulas.witness(formulas.all_of(name, formula))
        if labels is not None and not any(smaller <= labels for smaller in found):
            found.append(labels)
    return found


def _known_keys(table: object, keys: tuple[str, ...], kind: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"expected a table with the keys {', '.join(keys)}, not {table!r}")
    for key in table:
        check_choice(kind, key.lower(), keys)
    return {key.lower(): value for key, value in table.items()}


def _position(value: object) -> tuple[int, ...] | tuple[str, ...] | str | None:
    if isinstance(value, str | None):
        return value
    if isinstance(value, list | tuple) and value:
        are_entries = all(type(entry) is int and entry >= 0 for entry in value)
        if are_entries or all(isinstance(entry, str) for entry in value):
            return tuple(value)
    raise InputError(f"`position` must list entries of the observation or columns of a log, or name a key: {value!r}")


def _names(value: object, key: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | str | None):
        raise InputError(f"`{key}` must be a list of labels, not {value!r}")
    return tuple(check_name("label", name) for name in ([value] if isinstance(value, str) else value or ()))
