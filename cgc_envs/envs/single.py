"""A world as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.base import METADATA, WorldBase, checked_action
from cgc_envs.envs.simulator import Simulator
from cgc_envs.envs.streams import Stream, first_counter
from cgc_envs.tabular.tables import compile_world, draw_outcome
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.encoding import categorical_space
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info


class WorldEnv(WorldBase, gym.Env[Array, Any]):
    """`info` holds `labels`, a bit mask over `propositions`, and after a step `is_success`.

    :param world: The rules. Its class documents the actions, observations, rewards and arguments.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    """

    metadata = METADATA

    def __init__(self, world: World[Any], render_mode: str | None = None) -> None:
        super().__init__(world, compile_world(world), render_mode)
        self.simulator = Simulator(self.tables)
        self.observation_space = categorical_space(world.observation_sizes)
        self.action_space = gym.spaces.Discrete(world.n_actions)
        self._n_actions, self._slip = world.n_actions, self.tables.slip
        self._state, self._over = 0, True
        self.stream = Stream(first_counter(np.random.default_rng()))
        """The random numbers of resets and steps. It starts from `np_random`, and again whenever that is set."""

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self.stream = Stream(first_counter(generator))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        if seed is not None or self._np_random is None:  # copies of an unused environment must differ
            self.stream = Stream(first_counter(self.np_random))
        self._state, self._over = self.simulator.draw_start(self.stream.draw(), self._chosen_start(options)), False
        obs, labels = self.simulator.views[self._state]
        if self.displays:
            self._show(labels, fresh=True)
        return obs.copy(), {LABELS: labels}

    def advance(self, action: Any) -> int:
        """Take a step, and give the number of its outcome in `simulator.steps`."""
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = checked_action(action, self._n_actions)
        if self._over:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        ready, simulator = self.stream.ready, self.simulator
        uniform = ready.pop() if ready else self.stream.draw()
        outcome = draw_outcome(
            simulator.first, simulator.cumulative, self._n_actions, self._slip, self._state, action, uniform
        )
        step = simulator.steps[outcome]
        self._state, self._over = step.state, step.terminated
        if self.displays:
            self._show(step.labels, fresh=False)
        return outcome

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        step = self.simulator.steps[self.advance(action)]
        return step.obs.copy(), step.reward, step.terminated, False, {LABELS: step.labels, IS_SUCCESS: step.success}

    def _show(self, labels: int, fresh: bool) -> None:
        cell, shared = self.tables.locate(self._state)
        self.displays[0].update([cell], shared, [labels], fresh)

    def get_keys_to_action(self) -> dict[tuple[int, ...], int]:
        """The arrow keys, for `gymnasium.utils.play`."""
        from cgc_envs.render.window import ARROWS  # loads pygame

        return {(key,): int(action) for key, action in ARROWS.items() if action < self._n_actions}
