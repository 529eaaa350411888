"""Minigrid's Memory, with labels from the agent's view alone. It needs `pip install minigrid`.

A key or a ball lies in the first room, and the corridor ends between one of each. Walking up to the matching one pays.
"""

from typing import Any

import gymnasium as gym
import minigrid  # noqa: F401 (registers its IDs)
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX

from cgc_envs.arrays import Array
from cgc_envs.wrappers import Labels

THINGS = {name: OBJECT_TO_IDX[name] for name in ("key", "ball")}
FLOOR = OBJECT_TO_IDX["empty"]
KINDS = np.array([OBJECT_TO_IDX["wall"], FLOOR, *THINGS.values()])
AHEAD = (3, 5)
"""The view is 7 × 7, and the agent stands at (3, 6)."""


def labels(obs: Any, action: Any, next_obs: Any, info: dict[str, Any]) -> list[str]:
    """A thing is in the room if floor is seen both beside it and before or behind it, as never in a corridor."""
    view, names = next_obs["image"][..., 0], []
    for name, kind in THINGS.items():
        for x, y in np.argwhere(view == kind).tolist():
            if FLOOR in view[max(x - 1, 0) : x + 2, y] and FLOOR in view[x, max(y - 1, 0) : y + 2]:
                names.append(f"{name}_in_room")
            elif (x, y) == AHEAD:
                names.append(f"at_{name}")
    return names


def encode(obs: dict[str, Any]) -> Array:
    """What kind of thing each cell of the view holds, and the heading, as one-hots."""
    return np.append(obs["image"][..., :1] == KINDS, np.arange(4) == obs["direction"]).astype(np.float32)


class ReportsSuccess(gym.Wrapper[Any, Any, Any, Any]):
    """Minigrid pays only for success, and does not say so in `info`."""

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info | {"is_success": float(reward) > 0}


def make(**arguments: Any) -> gym.Env[Any, Any]:
    env = gym.make("MiniGrid-MemoryS13-v0", disable_env_checker=True, **arguments)
    names = [f"{name}_in_room" for name in THINGS] + [f"at_{name}" for name in THINGS]
    space = gym.spaces.Box(0, 1, (7 * 7 * len(KINDS) + 4,))
    return gym.wrappers.TransformObservation(ReportsSuccess(Labels(env, labels, names)), encode, space)


gym.register("MinigridMemory-v0", make, max_episode_steps=845, order_enforce=False)
