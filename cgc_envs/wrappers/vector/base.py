"""The base of our vector wrappers, which tells real steps from resets in each autoreset mode."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate

from cgc_envs.arrays import Array
from cgc_envs.lookup import find_attribute
from cgc_envs.wrappers.base import kept
from cgc_envs.wrappers.board import Board, boards_of
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.order import check_episodes_are_plain
from cgc_envs.wrappers.vector.batches import VectorStep, final_entries, full_mask, infos_by_row, merge_infos, stack

VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
Rows = Array | slice
EVERY_ROW = slice(None)


class EpisodeWrapper(gym.vector.VectorWrapper):
    """Subclasses see each sub-environment's episode begin and advance, and may end it early.

    In the hooks, `rows` indexes the sub-environments concerned, while `obs`, `actions` and `info` cover them all.

    :param env: A vector environment, in any autoreset mode.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        check_episodes_are_plain(env)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._ended, self._inner_ended = np.zeros((2, env.num_envs), bool)
        self._everywhere, self._row_numbers = full_mask(env.num_envs), np.arange(env.num_envs)
        self._boards = boards_of(env)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        """These rows have just been reset."""
        raise NotImplementedError

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        """These rows have taken a step. Takes and returns the rewards and terminations of these rows alone."""
        raise NotImplementedError

    def observe(self, obs: Any) -> Any:
        """The batch of observations to hand out."""
        return obs

    def get_wrapper_attr(self, name: str) -> Any:
        """The outermost attribute of that name, as on a single environment."""
        if (value := find_attribute(self, name)) is None:
            raise AttributeError(f"no wrapper of {self} has the attribute {name!r}")
        return value

    def add_info(self, info: Info, rows: Rows, entries: Info) -> None:
        """Put entries into a vector info. Each is an array with a value for each of the `rows`."""
        for key, value in entries.items():
            if rows is EVERY_ROW:
                info[key], info["_" + key] = value, self._everywhere
                continue
            column, present = np.zeros((self.num_envs, *value.shape[1:]), value.dtype), ~self._everywhere
            if np.shape(info.get(key, ())) == column.shape:  # other rows have theirs already
                column = info[key].astype(np.result_type(info[key], value))
                present = info.get("_" + key, self._everywhere).copy()
            column[rows], present[rows] = value, True
            info[key], info["_" + key] = column, present

    def _set_observation_space(self, single_space: gym.Space[Any]) -> None:
        self.single_observation_space = single_space
        self.observation_space = batch_space(single_space, self.num_envs)

    def _boards_in(self, rows: Rows) -> Iterator[tuple[int, Board]]:
        if self._boards:
            yield from ((row, self._boards[row]) for row in self._row_numbers[rows] if row < len(self._boards))

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        mask = (options or {}).get("reset_mask")
        obs, info = self.env.reset(seed=seed, options=options and dict(options))  # SyncVectorEnv removes the mask
        rows = EVERY_ROW if mask is None else np.flatnonzero(mask)
        self._ended[rows] = self._inner_ended[rows] = False
        self.begin(rows, obs, info)
        return self.observe(obs), info

    def step(self, actions: Any) -> VectorStep:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        if self._mode is AutoresetMode.SAME_STEP:
            return self._step_and_reset(actions, obs, rewards, terminated, truncated, info)
        if self._mode is AutoresetMode.NEXT_STEP:
            return self._reset_or_step(actions, obs, rewards, terminated, truncated, info)
        rewards, terminated = self.advance(EVERY_ROW, actions, obs, rewards, terminated, info)
        return self.observe(obs), rewards, terminated, truncated, info

    def _reset_or_step(
        self, actions: Any, obs: Any, rewards: Array, terminated: Array, truncated: Array, info: Info
    ) -> VectorStep:
        fresh = self._ended
        if not fresh.any():
            self._inner_ended = terminated | truncated
            rewards, terminated = self.advance(EVERY_ROW, actions, obs, rewards, terminated, info)
        else:
            obs, info = self._reset_rows(fresh & ~self._inner_ended, obs, info)
            rewards, terminated, truncated = np.where(fresh, 0.0, rewards), terminated & ~fresh, truncated & ~fresh
            self._inner_ended = terminated | truncated
            if len(live := np.flatnonzero(~fresh)):
                rewards[live], terminated[live] = self.advance(
                    live, actions, obs, rewards[live], terminated[live], info
                )
            self.begin(np.flatnonzero(fresh), obs, info)
        self._ended = terminated | truncated
        if hasattr(self.env, "end_episodes"):  # our own worlds can be told, and then take no spare step
            self.env.end_episodes(self._ended)
            self._inner_ended = self._ended.copy()
        return self.observe(obs), rewards, terminated, truncated, info

    def _step_and_reset(
        self, actions: Any, obs: Any, rewards: Array, terminated: Array, truncated: Array, info: Info
    ) -> VectorStep:
        inner_ended, last_obs, last_info = terminated | truncated, obs, dict(info)
        if inner_ended.any():
            final_obs, final_info = info["final_obs"], info["final_info"]
            info = {key: value for key, value in info.items() if key.lstrip("_") not in ("final_obs", "final_info")}
            rows = zip(inner_ended, final_obs, iterate(self.env.observation_space, obs))
            last_obs = stack(self.env.single_observation_space, [final if ended else row for ended, final, row in rows])
            last_info = merge_infos(inner_ended, final_info, info)
        rewards, terminated = self.advance(EVERY_ROW, actions, last_obs, rewards, terminated, last_info)
        last_obs, ended = self.observe(last_obs), terminated | truncated
        if not ended.any():
            return last_obs, rewards, terminated, truncated, last_info
        final = final_entries(ended, iterate(self.observation_space, kept(last_obs)), last_info)
        obs, info = self._reset_rows(ended & ~inner_ended, obs, info)
        self.begin(np.flatnonzero(ended), obs, info)
        return self.observe(obs), rewards, terminated, truncated, merge_infos(ended, info, last_info) | final

    def _reset_rows(self, mask: Array, obs: Any, info: Info) -> tuple[Any, Info]:
        """Reset the sub-environments whose episodes this wrapper ended, since they do not know of it."""
        if not mask.any():
            return obs, info
        obs, reset_info = self.env.reset(options={"reset_mask": mask})
        return obs, merge_infos(mask, reset_info, info)


class Transition(NamedTuple):
    """The arguments of a user's label function or reward function."""

    obs: Any
    action: Any
    next_obs: Any
    info: Info


class Transitions:
    """Cuts batches into each row's `Transition`, and so remembers each row's last observation."""

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self._previous: list[Any] = [None] * env.num_envs

    def of(self, rows: Rows, actions: Any, obs: Any, info: Info) -> list[Transition]:
        """With no `actions`, these rows have just been reset."""
        env, previous = self._env, self._previous
        observations, infos = list(iterate(env.observation_space, obs)), infos_by_row(info, env.num_envs)
        taken = None if actions is None else list(iterate(env.action_space, actions))
        transitions = []
        for row in np.arange(env.num_envs)[rows].tolist():
            before, action = (None, None) if taken is None else (previous[row], taken[row])
            transitions.append(Transition(before, action, observations[row], infos[row]))
            previous[row] = kept(observations[row])
        return transitions
