"""Taking a vector environment's batches apart into rows, and putting them together."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, check_count
from cgc_envs.wrappers.info import Info

VectorStep = tuple[Any, Array, Array, Array, Info]


def seeds_by_row(seed: Any, size: int) -> list[int | None]:
    """A vector environment's `seed` as one for each row, as in `SyncVectorEnv`."""
    if seed is None:
        return [None] * size
    seeds = range(int(seed), int(seed) + size) if isinstance(seed, Integral) else seed
    if np.shape(seeds) != (size,):
        raise InputError(f"seed must be a whole number, or a list of {size} with one for each row, not {seed!r}")
    return [None if each is None else check_count("a seed", each, low=0) for each in seeds]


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
    """A vector info as one plain dict for each of the `rows`, or for all. A key with no mask is in every row."""
    keys, columns, gaps = [], [], []
    for key, value in info.items():
        if key[0] == "_" and key[1:] in info:
            continue
        keys.append(key)
        if type(value) is np.ndarray and value.shape[:1] == (size,):
            columns.append(value.tolist() if value.ndim == 1 else value)
        else:
            columns.append(infos_by_row(value, size) if isinstance(value, dict) else [value] * size)
        present = info.get("_" + key)
        if present is not None and b"\0" in present.tobytes():  # much quicker than .all() on a few rows
            gaps.append((key, present.tolist()))
    rows = range(size) if rows is None else rows
    values = list(zip(*columns)) or [()] * size
    entries = [dict(zip(keys, values[row])) for row in rows]
    for key, present in gaps:
        for row, entry in zip(rows, entries):
            if not present[row]:
                del entry[key]
    return entries
