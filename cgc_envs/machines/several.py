"""Several tasks as one machine, so that all that works for one machine works across them.

The machine begins in a state of its own. The reset's label `task/NAME` moves it on to the start of that task.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cgc_envs.errors import InputError
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import all_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import check_name

TURN_PREFIX = "task/"
CHOOSING = "choose"


def turn_labels(machine: RewardMachine) -> list[str]:
    """The label that announces each of the machine's tasks; none if it is a single task."""
    if machine.definition.initial != CHOOSING:
        return []
    return [label for label in machine.propositions if label.startswith(TURN_PREFIX)]


def task_names(machine: RewardMachine) -> list[str]:
    """The names of the machine's tasks, in the order of their turns; none if it is a single task."""
    return [label.removeprefix(TURN_PREFIX) for label in turn_labels(machine)]


def count_tasks(machine: RewardMachine | None) -> int:
    """How many tasks take turns. Without a machine, the environment's own reward is the one task."""
    return 1 if machine is None else max(1, len(turn_labels(machine)))


def check_suits_a_team(machine: RewardMachine) -> None:
    if turn_labels(machine):
        raise InputError("a team has one task at a time: several tasks take turns only for a lone agent")


def join_tasks(tasks: Mapping[str, RewardMachine]) -> RewardMachine:
    """One machine whose states, features and counters are those of the tasks, with "NAME." in front."""
    labels = [TURN_PREFIX + check_name("task", name) for name in tasks]
    if dotted := [name for name in tasks if "." in name]:
        raise InputError(f"a task's name cannot hold a dot, as {dotted[0]!r} does")
    endless = [name for name, task in tasks.items() if not task.accepting]
    if 0 < len(endless) < len(tasks):
        raise InputError(f"{endless[0]} has no accepting state, so its success would not compare with the others'")
    own_labels = dict.fromkeys(label for task in tasks.values() for label in task.propositions)
    joined = Definition(CHOOSING, states=[CHOOSING], propositions=[*labels, *own_labels], source="the tasks")
    has_features = any(task.definition.features for task in tasks.values())
    joined.features = {CHOOSING: [CHOOSING]} if has_features else {}
    for label, (name, task) in zip(labels, tasks.items()):
        if turn_labels(task):
            raise InputError(f"{name} is several tasks already: list them one by one")
        part = _renamed(task, f"{name}.")
        joined.edges += _openings(part, label) + part.edges
        joined.states += part.states
        joined.accepting += part.accepting
        joined.failing += part.failing
        joined.counters |= part.counters
        joined.features |= part.features if has_features else {}
    return RewardMachine(joined)


def each_task(machine: RewardMachine) -> list[RewardMachine]:
    """The machine of each task, whose states keep their prefix. A single task gives itself."""
    labels = [label for label in machine.propositions if label not in turn_labels(machine)]
    return [_part(machine.definition, f"{name}.", labels) for name in task_names(machine)] or [machine]


def _part(joined: Definition, prefix: str, labels: list[str]) -> RewardMachine:
    def own(names: Iterable[str]) -> list[str]:
        return [name for name in names if name.startswith(prefix)]

    states, edges = own(joined.states), [edge for edge in joined.edges if edge.source.startswith(prefix)]
    counters = {name: joined.counters[name] for name in own(joined.counters)}
    ends = own(joined.accepting), own(joined.failing)
    return RewardMachine(Definition(states[0], edges, *ends, states, labels, counters))


def _renamed(task: RewardMachine, prefix: str) -> Definition:
    """With its default reward written out as edges, since each task may have another."""
    definition, edges = task.definition, list(task.definition.edges)
    if definition.default_reward:
        edges += [
            Edge(name, name, True, definition.default_reward) for name in task.states if name not in task.terminal
        ]
    features = definition.features or {state: [state] for state in task.states}
    return Definition(
        initial=prefix + definition.initial,
        edges=[
            replace(
                edge,
                source=prefix + edge.source,
                target=prefix + edge.target,
                is_zero={prefix + counter: test for counter, test in edge.is_zero.items()},
                changes={prefix + counter: change for counter, change in edge.changes.items()},
            )
            for edge in edges
        ],
        accepting=[prefix + state for state in definition.accepting],
        failing=[prefix + state for state in definition.failing],
        states=[prefix + state for state in dict.fromkeys([definition.initial, *task.states])],
        counters={prefix + counter: start for counter, start in definition.counters.items()},
        features={prefix + name: [prefix + state for state in group] for name, group in features.items()},
    )


def _openings(task: Definition, label: str) -> list[Edge]:
    """The task reads the reset's other labels as it would alone: that pays nothing, and an ending is ignored."""
    edges = []
    for edge in task.edges:
        if edge.source == task.initial:
            opening = replace(edge, source=CHOOSING, formula=all_of(label, edge.formula), reward=0.0)
            is_ending = edge.target in task.accepting or edge.target in task.failing
            edges.append(replace(opening, target=task.initial, changes={}) if is_ending else opening)
    if any(edge.formula == label and not edge.is_zero for edge in edges):  # an edge that always fires
        return edges
    return [*edges, Edge(CHOOSING, task.initial, label)]
