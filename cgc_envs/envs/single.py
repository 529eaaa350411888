"""A world as a Gymnasium environment."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.simulator import METADATA, Simulator, make_displays
from cgc_envs.envs.streams import Stream, first_counter
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.tabular.tables import draw_outcome
from cgc_envs.tabular.world import World


class WorldEnv(gym.Env[Array, Any]):
    """The world's class documents its actions, observations, rewards and arguments.

    `info` holds `labels`, a bit mask over `propositions`, and after a step `is_success`.
    """

    metadata = METADATA

    def __init__(self, world: World[Any], render_mode: str | None = None) -> None:
        self.world, self.render_mode = world, render_mode
        self.simulator = simulator = Simulator(world)
        self.tables, self.propositions = simulator.tables, simulator.tables.propositions
        self.observation_space, self.action_space = simulator.spaces()
        self.displays = make_displays(world, simulator.tables, render_mode)
        self._first, self._cumulative, self._outcomes = simulator.first, simulator.cumulative, simulator.outcomes
        self._n_actions, self._slip = world.n_actions, simulator.tables.slip
        self._state, self._over = 0, True

    @cached_property
    def stream(self) -> Stream:
        """The random numbers of resets and steps. It starts from `np_random`, and again whenever that is set."""
        return Stream(first_counter(self.np_random))

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self.stream = Stream(first_counter(generator))

    @cached_property
    def problem(self) -> Problem | None:
        return self.world.problem()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.stream = Stream(first_counter(self.np_random))
        self._state, self._over = self.simulator.start(self.stream.draw(), options), False
        obs, labels = self.simulator.views[self._state]
        if self.displays:
            self._show(obs, labels, fresh=True)
        return obs.copy(), {"labels": labels}

    def advance(self, action: Any) -> int:
        """Take a step, and give the number of its outcome in `simulator.outcomes`."""
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = self.simulator.check_action(action)
        if self._over:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        outcome = draw_outcome(
            self._first, self._cumulative, self._n_actions, self._slip, self._state, action, self.stream.draw()
        )
        self._state, obs, _, self._over, _, labels = self._outcomes[outcome]
        if self.displays:
            self._show(obs, labels, fresh=False)
        return outcome

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        _, obs, reward, ended, success, labels = self._outcomes[self.advance(action)]
        return obs.copy(), reward, ended, False, {"labels": labels, "is_success": success}

    def _show(self, obs: Array, labels: int, fresh: bool) -> None:
        cell, shared = self.simulator.tables.locate(self._state)
        self.displays[0].update([cell], shared, [labels], [obs], fresh)

    def render(self) -> Any:
        return self.displays[0].render() if self.displays else None

    def close(self) -> None:
        for display in self.displays:
            display.close()
