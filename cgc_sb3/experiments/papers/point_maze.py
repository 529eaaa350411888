"""Gymnasium-Robotics' PointMaze with a sparse reward, labelled. It needs `pip install gymnasium-robotics`.

The maze's own reset options fix the cells of the start and the goal, and it still moves both a little in each episode.
"""

from typing import Any

import gymnasium as gym
import gymnasium_robotics
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.wrappers import Labels

gym.register_envs(gymnasium_robotics)

START = (1, 1)
GOALS = {"Medium": (6, 6), "Large": (7, 10)}
GOAL_RADIUS = 0.45
BALL_RADIUS = 0.1
PIXELS_PER_CELL = 40


class FixedMaze(gym.Wrapper[Any, Any, Any, Any]):
    """Draws the maze from above, since MuJoCo's own renderer needs OpenGL."""

    def __init__(self, maze: str, render_mode: str | None) -> None:
        super().__init__(gym.make(f"PointMaze_{maze}-v3", continuing_task=False))
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 50}
        self._cells = {"reset_cell": np.array(START), "goal_cell": np.array(GOALS[maze])}
        self._render_mode = render_mode
        self._obs: dict[str, Array] = {}

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return self._render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._obs, info = self.env.reset(seed=seed, options=self._cells)
        return self._obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        step = self.env.step(action)
        self._obs = step[0]
        return step

    def render(self) -> Any:
        walls = np.array(self.get_wrapper_attr("maze").maze_map) == 1
        is_wall = walls.repeat(PIXELS_PER_CELL, axis=0).repeat(PIXELS_PER_CELL, axis=1)
        frame = np.where(is_wall[..., None], [70, 75, 90], 245).astype(np.uint8)
        rows, columns = np.indices(is_wall.shape) / PIXELS_PER_CELL
        x = columns - walls.shape[1] / 2
        y = walls.shape[0] / 2 - rows
        for key, radius, colour in (
            ("desired_goal", GOAL_RADIUS, (90, 180, 110)),
            ("achieved_goal", 1.5 * BALL_RADIUS, (225, 90, 80)),
        ):
            frame[np.hypot(x - self._obs[key][0], y - self._obs[key][1]) < radius] = colour
        return frame


def label(obs: Any, action: Any, next_obs: Any, info: dict[str, Any]) -> dict[str, bool]:
    return {"goal": bool(np.linalg.norm(next_obs["achieved_goal"] - next_obs["desired_goal"]) <= GOAL_RADIUS)}


def position(obs: Any, info: dict[str, Any]) -> Any:
    return obs["achieved_goal"]


def make(maze: str, render_mode: str | None = None) -> gym.Env[Any, Any]:
    return Labels(FixedMaze(maze, render_mode), label, ["goal"], position)


for name in GOALS:
    gym.register(f"PointMaze{name}-v0", make, kwargs={"maze": name})  # type: ignore[arg-type]
