"""The base of our vector wrappers, which tells real steps from resets in each autoreset mode."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from cgc_envs.arrays import Array
from cgc_envs.lookup import find_attribute
from cgc_envs.wrappers.reading import Info

VectorStep = tuple[Any, Array, Array, Array, Info]
Rows = Array | slice
EVERY_ROW = slice(None)


class EpisodeWrapper(gym.vector.VectorWrapper):
    """Subclasses see each sub-environment's episode begin and advance, and may end it early."""

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._ended = self._inner_ended = np.zeros(env.num_envs, bool)
        self._everywhere = full_mask(env.num_envs)

    def _begin(self, rows: Rows, obs: Any, info: Info) -> None:
        raise NotImplementedError

    def _advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        """The rewards and terminations for `rows`."""
        raise NotImplementedError

    def _observe(self, obs: Any) -> Any:
        return obs

    def get_wrapper_attr(self, name: str) -> Any:
        if (value := find_attribute(self, name)) is None:
            raise AttributeError(f"no wrapper of {self} has the attribute {name!r}")
        return value

    def _note(self, info: Info, rows: Rows, **values: Array) -> None:
        for key, value in values.items():
            if rows is EVERY_ROW:
                info[key], info["_" + key] = value, self._everywhere
            else:
                blank = np.zeros((self.num_envs, *value.shape[1:]), value.dtype)
                column, present = info.get(key, blank).copy(), info.get("_" + key, ~self._everywhere).copy()
                column[rows], present[rows] = value, True
                info[key], info["_" + key] = column, present

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        mask = (options or {}).get("reset_mask")
        obs, info = self.env.reset(seed=seed, options=options and dict(options))
        rows = EVERY_ROW if mask is None else np.flatnonzero(mask)
        self._ended[rows] = self._inner_ended[rows] = False
        self._begin(rows, obs, info)
        return self._observe(obs), info

    def step(self, actions: Any) -> VectorStep:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        if self._mode is AutoresetMode.SAME_STEP:
            return self._step_and_reset(actions, obs, rewards, terminated, truncated, info)
        if self._mode is AutoresetMode.DISABLED:
            rewards, terminated = self._advance(EVERY_ROW, actions, obs, rewards, terminated, info)
            return self._observe(obs), rewards, terminated, truncated, info
        fresh = self._ended
        if not fresh.any():
            self._inner_ended = terminated | truncated
            rewards, terminated = self._advance(EVERY_ROW, actions, obs, rewards, terminated, info)
        else:
            obs, info = self._reset_rows(fresh & ~self._inner_ended, obs, info)
            rewards, terminated, truncated = np.where(fresh, 0.0, rewards), terminated & ~fresh, truncated & ~fresh
            self._inner_ended = terminated | truncated
            if len(live := np.flatnonzero(~fresh)):
                rewards[live], terminated[live] = self._advance(
                    live, actions, obs, rewards[live], terminated[live], info
                )
            self._begin(np.flatnonzero(fresh), obs, info)
        self._ended = terminated | truncated
        return self._observe(obs), rewards, terminated, truncated, info

    def _step_and_reset(
        self, actions: Any, obs: Any, rewards: Array, terminated: Array, truncated: Array, info: Info
    ) -> VectorStep:
        inner_ended, space = terminated | truncated, self.env.single_observation_space
        last_obs, last_info = obs, dict(info)
        if inner_ended.any():
            final_obs, final_info = info["final_obs"], info["final_info"]
            info = {key: value for key, value in info.items() if key.lstrip("_") not in ("final_obs", "final_info")}
            rows = zip(inner_ended, final_obs, iterate(self.env.observation_space, obs))
            last_rows = [final if ended else row for ended, final, row in rows]
            last_obs = stack(space, last_rows)
            last_info = merge_infos(inner_ended, final_info, info)
        rewards, terminated = self._advance(EVERY_ROW, actions, last_obs, rewards, terminated, last_info)
        last_obs, ended = self._observe(last_obs), terminated | truncated
        if not ended.any():
            return last_obs, rewards, terminated, truncated, last_info
        final = final_entries(ended, iterate(self.observation_space, last_obs), last_info)
        obs, info = self._reset_rows(ended & ~inner_ended, obs, merge_infos(ended, info, last_info))
        self._begin(np.flatnonzero(ended), obs, info)
        return self._observe(obs), rewards, terminated, truncated, info | final

    def _reset_rows(self, mask: Array, obs: Any, info: Info) -> tuple[Any, Info]:
        """Reset the sub-environments whose episodes this wrapper ended, since they do not know of it."""
        if not mask.any():
            return obs, info
        obs, reset_info = self.env.reset(options={"reset_mask": mask})
        return obs, merge_infos(mask, reset_info, info)


def full_mask(size: int) -> Array:
    """The mask of an info that every row has. It is read-only, since every step hands out the same one."""
    mask = np.ones(size, bool)
    mask.flags.writeable = False
    return mask


def stack(space: gym.Space[Any], rows: list[Any]) -> Any:
    """Single observations as one batch."""
    if isinstance(rows[0], np.ndarray):
        return np.array(rows)
    empty: Any = create_empty_array(space, len(rows))
    return concatenate(space, rows, empty)


def final_entries(ended: Array, observations: Any, info: Info) -> Info:
    """The entries by which a same-step autoreset hands over the last step of an episode."""
    final_obs = np.full(len(ended), None, object)
    for row, obs in enumerate(observations):
        if ended[row]:
            final_obs[row] = obs
    return {
        "final_obs": final_obs,
        "_final_obs": ended,
        "final_info": merge_infos(ended, info, {}),
        "_final_info": ended,
    }


def merge_infos(mask: Array, chosen: Info, otherwise: Info) -> Info:
    """Vector infos, from `chosen` in the masked rows and from `otherwise` in the rest."""
    merged: Info = {}
    for key in {**otherwise, **chosen}:
        if key.startswith("_") and (key[1:] in chosen or key[1:] in otherwise):
            continue
        present: Any = np.where(mask, chosen.get("_" + key, key in chosen), otherwise.get("_" + key, key in otherwise))
        if not present.any():
            continue
        merged["_" + key] = present
        if isinstance(chosen.get(key, otherwise.get(key)), dict):
            merged[key] = merge_infos(mask, chosen.get(key, {}), otherwise.get(key, {}))
        elif key in chosen and key in otherwise:
            merged[key] = np.where(mask.reshape(-1, *[1] * (chosen[key].ndim - 1)), chosen[key], otherwise[key])
        else:
            merged[key] = chosen.get(key, otherwise.get(key))
    return merged


def infos_by_row(info: Info, size: int, rows: Sequence[int] | None = None) -> list[Info]:
    """A vector info as one plain dict for each of the `rows`, or for all."""
    keys, columns, gaps = [], [], []
    for key, value in info.items():
        if (present := info.get("_" + key)) is None:
            continue
        keys.append(key)
        columns.append(
            infos_by_row(value, size) if isinstance(value, dict) else value.tolist() if value.ndim == 1 else value
        )
        if b"\0" in present.tobytes():  # much quicker than .all() on a few rows
            gaps.append((key, present.tolist()))
    rows = range(size) if rows is None else rows
    values = list(zip(*columns)) or [()] * size
    entries = [dict(zip(keys, values[row])) for row in rows]
    for key, present in gaps:
        for row, entry in zip(rows, entries):
            if not present[row]:
                del entry[key]
    return entries
