"""A machine as lookup tables that fill in as it runs.

Each state, with its counters, gets a number when first met, and each (number, label mask) is worked out
once. So no hot loop knows about formulas or counters, and nothing is tabulated over all label sets.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo, with_room
from cgc_envs.machines.definition import RewardFunction
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.propositions import Propositions

MAX_REMEMBERED_MOVES = 500_000
LEAST_FOR_ARRAYS = 64
"""A smaller batch is quicker to look up step by step."""
MAX_MASKS = 1024
UNKNOWN = -1


class Move(NamedTuple):
    """Stored replay buffers hold these, so the fields must stay as they are."""

    target: int
    reward: float
    done: bool
    function: RewardFunction | None
    number: int


class MachineTable:
    """Without counters, a state's number is its place in `machine.states`."""

    def __init__(self, machine: RewardMachine, propositions: Propositions | None = None) -> None:
        self.machine = machine
        self.propositions = machine.propositions if propositions is None else propositions
        machine.check_labels(self.propositions)
        self.states: list[State] = []
        self.moves: list[Memo[int, Move]] = []
        self.heeded: list[int] = []
        """By state number, a mask of the only labels that can matter."""
        self._numbers: dict[State, int] = {}
        self._distinct_moves: dict[tuple[int, float | RewardFunction], Move] = {}
        self._remembered, self._names = 0, Memo[int, set[str]](self.propositions.names)
        self._name_numbers = {name: number for number, name in enumerate(machine.states)}
        # By state number:
        self.names, self.features = np.zeros(0, np.int64), np.zeros(0, np.int64)  # indices into the machine's
        self.counters = np.zeros((0, len(machine.counters)), np.int64)
        self.terminal, self.accepting = np.zeros(0, bool), np.zeros(0, bool)
        # By move number; `functions` indexes `machine.reward_functions`, or is -1:
        self.targets, self.rewards, self.functions = np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64)
        # For large batches, the sorted masks that they have shown, and the move by state and mask:
        self._masks, self._by_mask = np.zeros(1, np.int64), np.full((0, 1), UNKNOWN)
        for name in machine.states:
            self.number(machine.join(name, machine.split(machine.initial)[1]))
        self.initial = self.number(machine.initial)

    def number(self, state: State) -> int:
        if (number := self._numbers.get(state)) is not None:
            return number
        number = self._numbers[state] = len(self.states)
        self.states.append(state)
        self.moves.append(Memo(partial(self._work_out, number)))
        name, counters = self.machine.split(state)
        self.heeded.append(self.propositions.mask(self.machine.heeded[name]))
        columns = (self.names, self.features, self.counters, self.terminal, self.accepting)
        self.names, self.features, self.counters, self.terminal, self.accepting = (
            with_room(column, number + 1) for column in columns
        )
        self.names[number] = self._name_numbers[name]
        self.features[number], self.counters[number] = self.machine.feature_of[name], counters
        self.terminal[number] = name in self.machine.terminal
        self.accepting[number] = name in self.machine.accepting
        return number

    def start(self, *label_masks: int) -> int:
        """The state after the labels at reset. That step pays nothing, and a move to an ending is ignored."""
        state = self.initial
        for labels in label_masks:
            move = self.moves[state][labels]
            state = state if move.done else move.target
        return state

    def alternatives(self, number: int) -> list[int]:
        """Every state that is not terminal, with the same counters: where counterfactual steps begin."""
        machine = self.machine
        counters = machine.split(self.states[number])[1]
        return [self.number(machine.join(name, counters)) for name in machine.states if name not in machine.terminal]

    def step(self, states: Array, labels: Array) -> Array:
        """The move numbers for a batch, which index `targets`, `rewards` and `functions`."""
        if len(states) < LEAST_FOR_ARRAYS or labels.dtype == object:
            return self._step_each(states, labels)
        columns = self._masks.searchsorted(labels)
        if (self._masks.take(columns, mode="clip") != labels).any() or len(self.states) > len(self._by_mask):
            masks = np.union1d(self._masks, labels)
            if len(masks) * len(self.states) > MAX_REMEMBERED_MOVES or len(masks) > MAX_MASKS:
                return self._step_each(states, labels)
            by_mask = np.full((2 * len(self.states), len(masks)), UNKNOWN)
            by_mask[: len(self._by_mask), masks.searchsorted(self._masks)] = self._by_mask
            self._masks, self._by_mask, columns = masks, by_mask, masks.searchsorted(labels)
        moves: Array = self._by_mask[states, columns]
        if moves.min() == UNKNOWN:
            new = moves == UNKNOWN
            moves[new] = self._by_mask[states[new], columns[new]] = self._step_each(states[new], labels[new])
        return moves

    def _step_each(self, states: Array, labels: Array) -> Array:
        moves = self.moves
        return np.array([moves[state][mask].number for state, mask in zip(states.tolist(), labels.tolist())], np.int64)

    def rewards_with(self, moves: Array | int, paid: Array) -> Array:
        """The moves' rewards, where the last axis of `paid` holds what each reward function pays."""
        is_called = self.functions[moves, None] == np.arange(paid.shape[-1])
        return np.asarray(self.rewards[moves] + np.where(is_called, paid, 0.0).sum(axis=-1))

    def _work_out(self, number: int, labels: int) -> Move:
        labels = int(labels)
        self._remembered += 1
        if self._remembered % MAX_REMEMBERED_MOVES == 0:
            for row in self.moves:
                row.clear()
        if labels & ~self.heeded[number]:
            return self.moves[number][labels & self.heeded[number]]
        state, reward, done = self.machine.fire(self.states[number], self._names[labels])
        target = self.number(state)
        if (move := self._distinct_moves.get((target, reward))) is None:
            index = len(self._distinct_moves)
            function, constant = (reward, 0.0) if callable(reward) else (None, reward)
            move = Move(target, constant, done, function, index)
            self._distinct_moves[target, reward] = move
            self.targets, self.rewards, self.functions = (
                with_room(array, index + 1) for array in (self.targets, self.rewards, self.functions)
            )
            self.targets[index], self.rewards[index] = target, constant
            self.functions[index] = -1 if function is None else self.machine.reward_functions.index(function)
        return move
