"""What the single, vector and team forms of a world have in common."""

from collections.abc import Callable, Mapping
from functools import cached_property
from operator import index
from typing import Any

import gymnasium as gym

from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.render.display import FRAMES_PER_SECOND, RENDER_MODES, Display, GridDisplay
from cgc_envs.tabular.tables import Tables
from cgc_envs.tabular.world import World

METADATA = {"render_modes": list(RENDER_MODES), "render_fps": FRAMES_PER_SECOND}


class Drawn:
    """An environment's displays.

    :param render_mode: `human`, which draws the first copy of the world; `rgb_array`, `ansi` or None.
    :param n_copies: How many copies of the world it holds.
    :param make_display: Makes one for a render mode.
    """

    def __init__(self, render_mode: str | None, n_copies: int, make_display: Callable[[str], Display]) -> None:
        self.render_mode = render_mode
        self.displays: list[Display] = []
        if render_mode is not None:
            check_choice("render mode", render_mode, RENDER_MODES)
            self.displays = [make_display(render_mode) for _ in range(1 if render_mode == "human" else n_copies)]
        self.boards = [display.board for display in self.displays]

    def render(self) -> Any:
        frames = tuple(display.render() for display in self.displays)
        if not frames:
            return None
        return frames if isinstance(self, gym.vector.VectorEnv) else frames[0]

    def close(self, **kwargs: Any) -> None:
        for display in self.displays:
            display.close()
        self.closed = True


class WorldBase(Drawn):
    """A world, its tables and its displays.

    :param world: The rules. Its class documents the actions, observations, rewards and arguments.
    :param tables: The rules, compiled.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    :param n_copies: How many copies of the world it holds.
    """

    displays: list[GridDisplay]  # type: ignore[assignment]

    def __init__(self, world: World[Any], tables: Tables, render_mode: str | None, n_copies: int = 1) -> None:
        super().__init__(render_mode, n_copies, lambda mode: GridDisplay(world, tables.propositions, mode))
        self.world, self.tables = world, tables
        self.propositions, self.hides_state = tables.propositions, world.hides_state

    @cached_property
    def problem(self) -> Problem | None:
        """What is hidden in the world and where it may be, if FindSE applies."""
        return self.world.problem()

    def _chosen_start(self, options: Mapping[str, Any] | None) -> int | None:
        """The initial state that reset's options ask for, if any."""
        shared = self.world.choose(options) if options else None
        return None if shared is None else self.tables.starts[shared]


def checked_action(action: Any, n_actions: int) -> int:
    """The action as a plain number."""
    try:
        if 0 <= (number := index(action)) < n_actions:
            return number
    except TypeError:
        pass
    raise bad_action(action, n_actions)


def bad_action(action: object, n_actions: int) -> InputError:
    """The error for an action that the world does not have."""
    return InputError(f"action {action!r} is out of range: actions are the whole numbers 0 to {n_actions - 1}")
