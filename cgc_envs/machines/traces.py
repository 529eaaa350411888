"""Label traces, as the prefix tree on which machines are scored."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError

MAX_LABEL_SETS = 512
MAX_NODES = 2_000_000
MAX_REWARDS = 8
"""Where the traces show more different rewards than this, only a reward's sign is predicted."""


class Tree(NamedTuple):
    """A prefix tree. Each array has an entry for each node, parents first."""

    parents: Array
    labels: Array
    followers: Array
    """(words, nodes): a bit for each outcome, a label set with its reward, that follows the node."""
    weights: Array
    """How often one does."""


class Traces:
    """Sequences of label sets. A repeat is left out, unless the reward changes its sign there."""

    def __init__(self) -> None:
        self.numbers: Numbering[frozenset[str]] = Numbering()
        self.sequences: list[list[int]] = []
        self.rewards: list[Array] = []
        """For each position: the reward on entering it, the reward of its repeats, and their number."""

    def add(self, label_sets: Sequence[frozenset[str]], labels: Array, rewards: Array | None = None) -> None:
        """One episode, whose `labels` index `label_sets`."""
        used, index = np.unique(labels, return_inverse=True)
        labels = np.array([self.numbers[label_sets[number]] for number in used.tolist()])[index]
        if len(self.numbers) > MAX_LABEL_SETS:
            raise InputError(
                f"the traces have over {MAX_LABEL_SETS} different label sets: leave out labels that do not matter"
            )
        rewards = np.zeros(len(labels)) if rewards is None else rewards
        signs = np.sign(rewards)
        signs[0] = signs[:2][-1] if signs[:2][-1] < 0 else 0  # a reset pays nothing, so a step cost is no news
        firsts = np.flatnonzero((np.diff(labels, prepend=-1) != 0) | (np.diff(signs, prepend=0) != 0))
        repeats = np.diff(firsts, append=len(labels)) - 1
        self.sequences.append(labels[firsts].tolist())
        self.rewards.append(
            np.column_stack([rewards[firsts], np.add.reduceat(rewards, firsts) - rewards[firsts], repeats])
        )

    def _outcomes(self) -> tuple[list[Array], int]:
        """For each position, a number for its label set and its reward together; and how many there are."""
        rewards = np.concatenate([np.zeros(0), *(paid[:, 0] for paid in self.rewards)])
        levels, level_of = np.unique(rewards.astype(np.float32), return_inverse=True)  # as SB3 holds them
        if len(levels) > MAX_REWARDS:
            level_of = np.sign(rewards).astype(np.int64) + 1
        labels = np.fromiter(itertools.chain.from_iterable(self.sequences), np.int64)
        distinct, outcomes = np.unique(labels * MAX_REWARDS + level_of, return_inverse=True)
        return np.split(outcomes, np.cumsum(list(map(len, self.sequences)))[:-1]), len(distinct)

    def tree(self) -> Tree:
        """Nodes come level by level, so that neighbours in memory do not wait for each other."""
        children: dict[tuple[int, int], int] = {}
        parents, labels, depths, weights, followers = [0], [0], [0], [0], [0]
        outcomes, n_outcomes = self._outcomes()
        for sequence, own_outcomes in zip(self.sequences, outcomes):
            node = 0
            for label, outcome in zip(sequence, own_outcomes.tolist()):
                weights[node] += 1
                followers[node] |= 1 << outcome
                if (child := children.setdefault((node, label), len(parents))) == len(parents):
                    parents.append(node)
                    labels.append(label)
                    depths.append(depths[node] + 1)
                    weights.append(0)
                    followers.append(0)
                node = child
            if len(parents) > MAX_NODES:
                raise InputError(f"the traces have over {MAX_NODES:,} distinct positions: use fewer episodes")
        order = np.argsort(depths, kind="stable")
        words = [[bits >> shift & (2**64 - 1) for bits in followers] for shift in range(0, n_outcomes, 64)]
        return Tree(
            np.argsort(order)[np.array(parents)[order]].astype(np.uint32),
            np.array(labels, np.uint32)[order],
            np.ascontiguousarray(np.array(words, np.uint64)[:, order]),
            np.array(weights, np.int32)[order],
        )

    def walk(self, delta: Array) -> Iterable[tuple[int, int, int, Array]]:
        """For each position: the state before, the label set, the state after, and its rewards."""
        table = delta.tolist()
        for sequence, rewards in zip(self.sequences, self.rewards):
            state = 0
            for label, paid in zip(sequence, rewards):
                yield state, label, table[state][label], paid
                state = table[state][label]
