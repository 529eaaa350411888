"""The model × the task's machine."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import NoGuidanceError
from cgc_envs.guidance.model.model import ANY_STATE, Model, Outcomes
from cgc_envs.guidance.model.transitions import number_rows
from cgc_envs.machines.analysis import counter_bound
from cgc_envs.machines.machine import RewardMachine, State

MAX_OUTCOMES = 30_000_000


class TaskTable:
    """Where each of the model's label sets takes each state of the task, and what the machine pays for it."""

    def __init__(self, task: RewardMachine, model: Model) -> None:
        bound = counter_bound(task)
        self.states: list[State] = [task.clip(task.initial, bound)] if task.counters else list(task.states)
        numbers = Numbering((state, number) for number, state in enumerate(self.states))
        self.initial = numbers[task.clip(task.initial, bound)]
        following = []
        rewards = []
        for state in self.states:  # counters add states on the way
            firings = [task.fire(state, labels) for labels in model.label_sets]
            targets = [task.clip(target, bound) for target, _, _ in firings]
            self.states += [target for target in dict.fromkeys(targets) if target not in numbers]
            following.append([numbers[target] for target in targets])
            rewards.append([0.0 if callable(reward) else reward for _, reward, _ in firings])
            if len(self.states) * len(model.outcomes.targets) > MAX_OUTCOMES:
                raise NoGuidanceError(f"the map and the task have over {MAX_OUTCOMES:,} outcomes together: too many")
        self.following = np.array(following)  # (states, label sets)
        self.rewards = np.array(rewards, float)  # the same
        names = [task.split(state)[0] for state in self.states]
        self.name_of = np.array([task.states.index(name) for name in names])
        self.is_accepting = np.isin(names, list(task.accepting))
        self.is_terminal = np.isin(names, list(task.terminal))
        self.idle_rewards = self.rewards[:, 0] + np.median(model.outcomes.rewards)
        """By state, what a step pays on which nothing happens."""

    def groups(self) -> list[Array]:
        """The states that are not terminal, in groups between which the model's labels never lead."""
        sources, columns = np.nonzero(~self.is_terminal[self.following])
        links = np.ones(len(sources)), (sources, self.following[sources, columns])
        group_of = csgraph.connected_components(sparse.coo_array(links, (len(self.states),) * 2), directed=False)[1]
        return [np.flatnonzero(group_of == group) for group in np.unique(group_of[~self.is_terminal])]


class Product(NamedTuple):
    """Node `i * n_cells + c` is cell c in the i-th of `states`. Choices are sorted by node, and outcomes by choice."""

    states: Array
    n_cells: int
    # By choice:
    sources: Array
    actions: Array
    durations: Array
    # By outcome:
    choices: Array
    chances: Array
    targets: Array
    """A node. If the task is over, it has the state from before the step."""
    rewards: Array
    """The machine's and the world's together."""
    accepts: Array
    is_over: Array
    """Whether the task or the world ends the episode."""

    @property
    def n_nodes(self) -> int:
        return len(self.states) * self.n_cells

    def mean_by_choice(self, values: Array) -> Array:
        """From a value for each outcome."""
        return np.bincount(self.choices, self.chances * values, len(self.sources))

    def likeliest(self, allowed: Array | bool = True) -> Array:
        """For each choice, the likeliest of its `allowed` outcomes."""
        return best_of_each(self.chances * allowed, self.choices)


def best_of_each(values: Array, owners: Array) -> Array:
    """For each owner that has any, the index of its first highest value. `owners` is sorted."""
    begins = np.diff(owners, prepend=-1) != 0
    best = np.flatnonzero(values == np.maximum.reduceat(values, np.flatnonzero(begins))[np.cumsum(begins) - 1])
    return np.asarray(best[np.diff(owners[best], prepend=-1) != 0])


def cross(model: Model, table: TaskTable, states: Array) -> Product:
    """The product for some states of the task, which must be one or more of `table.groups()`."""
    choices, outcomes = model.choices, model.outcomes
    move_of = number_rows(choices.cells, choices.actions)
    by_cell = np.argsort(choices.cells, kind="stable")
    in_order = np.lexsort((outcomes.choices, choices.cells[outcomes.choices]))
    index_of = np.zeros(len(table.states), np.int64)
    index_of[states] = np.arange(len(states))
    parts = []
    n_choices = 0
    for index, state in enumerate(states):
        is_own = choices.task_states == table.name_of[state]
        is_open = is_own | ((choices.task_states == ANY_STATE) & ~np.isin(move_of, move_of[is_own]))
        kept = by_cell[is_open[by_cell]]
        number_of = np.zeros(len(is_open), np.int64)
        number_of[kept] = n_choices + np.arange(len(kept))
        n_choices += len(kept)
        own = Outcomes._make(column[in_order[is_open[outcomes.choices[in_order]]]] for column in outcomes)
        following = table.following[state, own.labels]
        parts.append(
            (
                *(index * model.n_cells + choices.cells[kept], choices.actions[kept], choices.durations[kept]),
                number_of[own.choices],
                own.chances,
                np.where(table.is_terminal[following], index, index_of[following]) * model.n_cells + own.targets,
                table.rewards[state, own.labels] + own.rewards,
                table.is_accepting[following],
                table.is_terminal[following] | own.ends,
            )
        )
    return Product(states, model.n_cells, *map(np.concatenate, zip(*parts)))
