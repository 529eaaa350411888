"""Label traces, as the prefix tree on which machines are scored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError

MAX_LABEL_SETS = 512
MAX_NODES = 2_000_000


class Tree(NamedTuple):
    """A prefix tree. Each array has an entry for each node, parents first."""

    parents: Array
    labels: Array
    followers: Array
    """(words, nodes): a bit for each label set that follows the node."""
    weights: Array
    """How often one does."""


class Traces:
    """Sequences of label sets, without consecutive repeats."""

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
        firsts = np.flatnonzero(np.diff(labels, prepend=-1))
        rewards = np.zeros(len(labels)) if rewards is None else rewards
        repeats = np.diff(firsts, append=len(labels)) - 1
        self.sequences.append(labels[firsts].tolist())
        self.rewards.append(
            np.column_stack([rewards[firsts], np.add.reduceat(rewards, firsts) - rewards[firsts], repeats])
        )

    def tree(self) -> Tree:
        """Nodes come level by level, so that neighbours in memory do not wait for each other."""
        children: dict[tuple[int, int], int] = {}
        parents, labels, depths, weights, followers = [0], [0], [0], [0], [0]
        for sequence in self.sequences:
            node = 0
            for label in sequence:
                weights[node] += 1
                followers[node] |= 1 << label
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
        words = [[bits >> shift & (2**64 - 1) for bits in followers] for shift in range(0, len(self.numbers), 64)]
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
