"""What our native vector environments share: seeds, resets and the three autoreset modes."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from cgc_envs.arrays import Array
from cgc_envs.envs.base import METADATA, bad_action
from cgc_envs.envs.kernels import BAD_ACTION, OVER
from cgc_envs.envs.streams import counter_of_seed, first_counter
from cgc_envs.errors import InputError, check_choice, check_count
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.vector.batches import VectorStep, final_entries, full_mask, merge_infos, seeds_by_row

MAX_ENVS = 10_000_000


class NativeBatch(gym.vector.VectorEnv[Array, Any, Array]):
    """Copies of a world that one compiled call steps. A subclass gives `_begin` and `step`.

    :param n_copies: How many worlds there are.
    :param max_episode_steps: The step limit; None or -1 for none.
    :param autoreset_mode: Any of Gymnasium's three.
    :param team_size: The rows of each world. It is reset when its first row is, and with that row's seed.
    """

    def __init__(
        self, n_copies: int, max_episode_steps: int | None, autoreset_mode: AutoresetMode | str, team_size: int = 1
    ) -> None:
        self.team_size, self.num_envs = team_size, check_count("num_envs", n_copies, high=MAX_ENVS) * team_size
        self._limit = 0 if max_episode_steps in (None, -1) else check_count("max_episode_steps", max_episode_steps)
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self._mode = AutoresetMode(autoreset_mode)
        self._autoresets = self._mode is AutoresetMode.NEXT_STEP
        self.metadata = {**METADATA, "autoreset_mode": self._mode, "supports_reset_mask": True}
        self.elapsed, self._counters = np.full(n_copies, OVER), np.zeros(n_copies, np.uint64)
        self._everywhere, self._was_reset = full_mask(self.num_envs), False

    def _set_spaces(self, observations: gym.Space[Any], actions: gym.Space[Any]) -> None:
        self.single_observation_space, self.single_action_space = observations, actions
        self.observation_space = batch_space(observations, self.num_envs)
        self.action_space = batch_space(actions, self.num_envs)

    def _begin(self, mask: Array, options: Info) -> tuple[Array, Info]:
        """Begin an episode in each of the masked worlds, and give every row's observation."""
        raise NotImplementedError

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._counters[:] = first_counter(generator, len(self._counters))

    def get_wrapper_attr(self, name: str) -> Any:
        """The attribute of that name, as on a single environment."""
        return getattr(self, name)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Array, Info]:
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", self._everywhere), bool)
        if mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must have the shape ({self.num_envs},), not {mask.shape}")
        mask = mask[:: self.team_size].copy()
        if self._np_random is None:
            self.np_random = np.random.default_rng()
        if seed is not None:
            seeds = seeds_by_row(seed, self.num_envs)[:: self.team_size]
            super().reset(seed=seeds[0])
            for copy in np.flatnonzero(mask).tolist():
                if seeds[copy] is not None:
                    self._counters[copy] = counter_of_seed(seeds[copy])
        begun = self._begin(mask, options)
        self._was_reset = True
        return begun

    def end_episodes(self, mask: Array) -> None:
        """Treat these rows' episodes as over, for a wrapper that has ended them."""
        self.elapsed[mask[:: self.team_size]] = OVER

    def _whole_actions(self, actions: Any) -> Array:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise InputError(
                f"expected {self.num_envs} whole-number actions, not an array of {actions.dtype} "
                f"with shape {actions.shape}"
            )
        if not self._was_reset:
            raise needs_reset()
        return actions.astype(np.int64, copy=False)  # type: ignore[no-any-return]

    def _error(self, fault: int, actions: Array) -> Exception:
        """What a compiled step's refusal means."""
        if fault != BAD_ACTION:
            return needs_reset()
        n_actions = int(self.single_action_space.n)  # type: ignore[attr-defined]
        return bad_action(int(actions[(actions < 0) | (actions >= n_actions)][0]), n_actions)

    def _stepped(self, obs: Array, rewards: Array, terminated: Array, truncated: Array, info: Info) -> VectorStep:
        """A step's result, after any reset that the same-step mode asks for."""
        if self._mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            final = final_entries(ended, obs, info)
            obs, reset_info = self.reset(options={"reset_mask": ended})
            info = merge_infos(ended, reset_info, info) | final
        return obs, rewards, terminated, truncated, info


def needs_reset() -> Exception:
    return gym.error.ResetNeeded("an environment has no episode under way: reset it before step()")
