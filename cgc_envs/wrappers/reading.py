"""What the single, vector and parallel wrappers share: reading labels, and running a machine on them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import InputError
from cgc_envs.lookup import check_machine, narrate, propositions_of
from cgc_envs.machines.definition import RewardFunction
from cgc_envs.machines.formulas import holds
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable
from cgc_envs.wrappers.encoding import Encoding

Info = dict[str, Any]
LabelFunction = Callable[[Any, Any, Any, Info], Iterable[str] | None]


class Labeller:
    def __init__(self, function: LabelFunction, propositions: Iterable[str]) -> None:
        if not callable(function):
            raise InputError(f"expected function(obs, action, next_obs, info) that returns names, not {function!r}")
        self.function, self.propositions = function, Propositions(propositions)

    def mask(self, obs: Any, action: Any, next_obs: Any, info: Info) -> int:
        names = self.function(obs, action, next_obs, info)
        if isinstance(names, dict):
            names = [name for name in names if names[name]]
        return 0 if names is None else self.propositions.mask(names)


def kept(obs: Any) -> Any:
    """An observation that is safe to hold for a step: some environments write over their arrays."""
    if type(obs) is np.ndarray:
        return obs.copy()
    return {key: kept(part) for key, part in obs.items()} if isinstance(obs, dict) else obs


class MachineReader:
    """A machine, bound to one environment's labels and observation space."""

    def __init__(self, env: Any, machine: RewardMachine, space: spaces.Space[Any]) -> None:
        self.machine = check_machine(machine)
        self.table = MachineTable(machine, propositions_of(env))
        self.encoding = Encoding.for_machine(space, machine)
        self.templates = Memo(self._template)
        self.own_labels = Memo(self._own_labels)
        """From the environment's mask to the machine's."""
        self._payable = Memo(self._payable_functions)
        narrate(env, machine)

    def suffixes(self, states: Any) -> Array:
        return self.encoding.suffix.of_states(self.table, states)

    def _template(self, state: int) -> Array:
        return self.encoding.template(self.suffixes([state])[0])

    def _own_labels(self, labels: int) -> int:
        own = self.machine.propositions
        return own.mask(self.table.propositions.names(labels) & own.bits.keys())

    def _payable_functions(self, labels: int) -> set[RewardFunction]:
        names, edges = self.table.propositions.names(labels), self.machine.definition.edges
        return {edge.reward for edge in edges if callable(edge.reward) and holds(edge.formula, names)}

    def function_rewards(self, obs: Any, action: Any, next_obs: Any, info: Info) -> Array:
        """What each reward function pays for this step, if these labels could fire its edge; else 0."""
        payable = self._payable[int(info["labels"])]
        functions = self.machine.reward_functions
        return np.array([float(f(obs, action, next_obs, info)) if f in payable else 0.0 for f in functions])
