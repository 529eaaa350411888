"""Playing a world by hand."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from gymnasium import spaces

import cgc_envs
from cgc_envs.envs.registry import world_of
from cgc_envs.lookup import find_attribute
from cgc_envs.render.display import displays_of
from cgc_envs.render.style import DEFAULT_STYLE, Style
from cgc_envs.tabular.grid import OFFSETS
from cgc_envs.tabular.team_world import STAY
from cgc_envs.wrappers import SubgoalObservation
from cgc_sb3.environments import has_roles, is_world, make, our_id
from cgc_sb3.runs.defaults import default_data
from cgc_sb3.runs.watching import open_window


class Hands:
    """Turns keys into the steps of a grid world, which waits for each."""

    help = "arrow keys to move"
    waits = True

    def __init__(self, env: Any) -> None:
        self.env = env

    def step(self, key: Any) -> tuple[float, bool] | None:
        """The reward, and whether the episode is over; or None if the key takes no step."""
        return None if isinstance(key, str) else self._take(key)

    def _take(self, action: Any) -> tuple[float, bool]:
        _, reward, terminated, truncated, _ = self.env.step(action)
        return float(reward), terminated or truncated


class WaterHands(Hands):
    """Water flows on whether or not a key is pressed."""

    help = "arrow keys to push"
    waits = False

    def step(self, key: Any) -> tuple[float, bool]:
        if isinstance(self.env.action_space, spaces.Discrete):
            return self._take(0 if isinstance(key, str) else key + 1)
        down, right = (0, 0) if isinstance(key, str) else OFFSETS[key]
        return self._take([right, -down])


class TeamHands(Hands):
    """One agent moves while the others stay."""

    help = "arrow keys to move, Space to wait, Tab for the next agent"
    _turn = 0

    def step(self, key: Any) -> tuple[float, bool] | None:
        agents = self.env.possible_agents
        if key == "tab":
            self._turn = (self._turn + 1) % len(agents)
            return None
        actions = dict.fromkeys(agents, STAY) | {agents[self._turn]: STAY if key == "space" else key}
        return self.env.step(actions)[1][agents[0]], not self.env.agents


def play_by_hand(
    env_id: str,
    env_args: dict[str, Any],
    seed: int | None,
    report: Callable[[str], object],
    style: Style = DEFAULT_STYLE,
) -> None:
    """Play with the keyboard until the window is closed. `report` gets a line on each episode."""
    env_id = our_id(env_id, "played by hand")
    world_of(env_id, **env_args)  # it refuses what is not the world's, such as a second render mode
    env, kind = make(env_id, env_args, "rgb_array"), _hands_for(env_id)
    (display,) = displays_of(env)
    display.reveals = False
    display.restyle(style)
    with closing(open_window(f"{env_id}: {kind.help}, Esc to leave", "", display.frames_per_second)) as window:
        if find_attribute(env, "problem") is not None:
            env = SubgoalObservation(env, cgc_envs.find_guidance(env, default_data(make(env_id, env_args), 0)))
        env.reset(seed=seed)
        hands, steps, total, over = kind(env), 0, 0.0, False
        while True:
            window.show(env.render(), wait=False)
            key = window.next_key() if hands.waits or over else window.poll_key()
            if key is None:
                return
            if over:  # the last frame stays until a key is pressed
                env.reset()
                steps, total, over = 0, 0.0, False
            elif outcome := hands.step(key):
                steps, total, over = steps + 1, total + outcome[0], outcome[1]
                if over:
                    report(f"{steps} steps, return {total:g}. Press an arrow key to play again.")


def _hands_for(env_id: str) -> type[Hands]:
    if has_roles(env_id):
        return TeamHands
    return Hands if is_world(env_id) else WaterHands
