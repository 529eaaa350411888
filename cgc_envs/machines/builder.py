"""Building a machine in Python."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

from cgc_envs.errors import InputError
from cgc_envs.machines import formulas
from cgc_envs.machines.definition import Definition, Edge, RewardFunction
from cgc_envs.machines.machine import RewardMachine


class MachineBuilder:
    """Collects edges; `build` checks them all.

    >>> builder = MachineBuilder("collect", accepting=["done"], counters=["coins"])
    >>> builder = builder.edge("collect", "collect", "coin", add={"coins": 1})
    >>> builder.edge("collect", "done", "shop", nonzero=["coins"], reward=1).build()
    <RewardMachine: 2 states, 2 edges, 1 counters>

    :param initial: the state in which episodes begin.
    :param accepting: the states that end an episode as a success.
    :param failing: the states that end it as a failure.
    :param counters: names, which start at 0, or a mapping from names to starting values.
    :param propositions: all labels, to fix their order and catch misspelt ones; by default those of the edges.
    :param states: all states, likewise.
    :param features: what wrappers show for groups of states, by the group's name; by default the state itself.
    :param default_reward: what a step pays when no edge matches.
    """

    def __init__(
        self,
        initial: str,
        *,
        accepting: Iterable[str] = (),
        failing: Iterable[str] = (),
        counters: Iterable[str] | Mapping[str, int] = (),
        propositions: Iterable[str] = (),
        states: Iterable[str] = (),
        features: Mapping[str, Iterable[str]] | None = None,
        default_reward: float = 0.0,
    ) -> None:
        self._definition = Definition(
            initial=initial,
            accepting=_listed(accepting),
            failing=_listed(failing),
            states=_listed(states),
            propositions=_listed(propositions),
            counters=dict(counters) if isinstance(counters, Mapping) else dict.fromkeys(_listed(counters), 0),
            features={name: _listed(group) for name, group in (features or {}).items()},
            default_reward=default_reward,
        )

    def edge(
        self,
        source: str,
        target: str,
        formula: str,
        reward: float | RewardFunction = 0.0,
        *,
        zero: Iterable[str] = (),
        nonzero: Iterable[str] = (),
        add: Mapping[str, int] | None = None,
    ) -> Self:
        """Add an edge, and return the builder. Of a state's edges, the first that matches fires.

        :param source: the state that it leaves.
        :param target: the state that it enters.
        :param formula: the labels that it needs, joined by not, and, or and parentheses.
        :param reward: a number, or `function(obs, action, next_obs, info)`.
        :param zero: counters that must be zero.
        :param nonzero: counters that must not be zero.
        :param add: how much to add to each counter.
        """
        zero, nonzero = _listed(zero), _listed(nonzero)
        if both := set(zero) & set(nonzero):
            raise InputError(f"counter {min(both)!r} cannot be both zero and non-zero")
        tests = dict.fromkeys(zero, True) | dict.fromkeys(nonzero, False)
        self._definition.edges.append(Edge(source, target, formulas.parse(formula), reward, tests, dict(add or {})))
        return self

    def build(self, source: str = "machine") -> RewardMachine:
        """Check the edges so far, and make their machine.

        :param source: what messages call the machine.
        """
        edges = list(map(copy.copy, self._definition.edges))
        return RewardMachine(replace(self._definition, edges=edges, source=source))


def sequence_task(labels: Iterable[str]) -> RewardMachine:
    """The task of meeting these labels in order, which pays 1 at the end."""
    labels = list(labels)
    states = [f"step{number}" for number in range(len(labels))] + ["done"]
    builder = MachineBuilder(states[0], accepting=["done"])
    for source, target, label in zip(states, states[1:], labels):
        builder.edge(source, target, label, reward=float(target == "done"))
    return builder.build()


def _listed(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        return [names]
    return sorted(names) if isinstance(names, set | frozenset) else list(names)
