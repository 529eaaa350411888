"""One role of a `TeamWorld` on its own, with its teammates simulated, as Neary et al. train it."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.base import checked_action
from cgc_envs.errors import check_fraction
from cgc_envs.machines.propositions import Propositions
from cgc_envs.tabular.role_tables import N_ACTIONS, compile_roles, draw_move
from cgc_envs.tabular.team_world import TeamWorld, agent_name
from cgc_envs.wrappers.encoding import categorical_space
from cgc_envs.wrappers.info import LABELS, Info

AT_GATE, IN_GATE = "at_shut_gate", "in_gateway"


class SoloEnv(gym.Env[Array, Any]):
    """The labels are the events for which the agent is in place, whether or not its machine can take them.

    Two more say that a shut gate stopped it, or that it stands in an open one. By those, counterfactual experience
    knows which steps could not have happened in another state. An agent alone takes one event a step, as a machine does
    on any environment, where a team may take several.

    :param world: The rules.
    :param agent: The number of the role.
    :param help_chance: For an event in which others take part, the chance at each step that they are in place too.
    """

    def __init__(self, world: TeamWorld, agent: int, help_chance: float) -> None:
        self._tables = tables = compile_roles(world)
        self.share, self._agent = tables.split.projections[agent_name(agent)], agent
        self.propositions = Propositions([*tables.events, AT_GATE, IN_GATE])
        self.hides_state = bool(world.roles[agent].gates)
        self.observation_space, self.action_space = categorical_space(world.grid.shape), gym.spaces.Discrete(N_ACTIONS)
        self._help_chance = check_fraction("help_chance", help_chance)
        shared = tables.known[agent] & np.bitwise_or.reduce(np.delete(tables.parts, agent))
        self._needing_help = [bit for bit in tables.events.bits.values() if bit & shared]
        # Teammates mean well, so what only they can do is simulated only if it can help.
        left, moves = self.share.steps_left, self.share.moves
        helpful = tables.events.mask(
            event for state in moves for event, to in moves[state].items() if left[to] < left[state]
        )
        self._in_place: list[int] = (tables.in_place[agent] & (tables.parts[agent] | helpful)).tolist()
        self._begin()

    def _begin(self) -> None:
        self._cell, self._state, self._happened = (
            int(self._tables.starts[self._agent]),
            self.share.machine.definition.initial,
            0,
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._begin()
        return np.array(self._tables.cells[self._cell]), {LABELS: 0}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        tables, bits, before, draw = self._tables, self.propositions.bits, self._cell, self.np_random.random
        chosen, rules = checked_action(action, N_ACTIONS), (tables.neighbours, tables.openers, tables.slip)
        self._cell, was_stopped = draw_move(*rules, self._happened, self._agent, before, chosen, draw())
        labels = self._in_place[self._cell] & (self._in_place[before] | ~tables.lasting)
        for bit in self._needing_help:
            if draw() >= self._help_chance:
                labels &= ~bit
        for event, target in self.share.moves[self._state].items():
            if labels & bits[event]:
                self._state, self._happened = target, self._happened | bits[event]
                break
        if was_stopped:
            labels |= bits[AT_GATE]
        if tables.openers[self._agent, self._cell]:
            labels |= bits[IN_GATE]
        return np.array(tables.cells[self._cell]), 0.0, False, False, {LABELS: labels}
