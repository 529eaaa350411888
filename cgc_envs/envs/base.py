"""What the single, vector and team forms of a world have in common."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.render.display import FRAMES_PER_SECOND, RENDER_MODES, Display
from cgc_envs.tabular.tables import Tables
from cgc_envs.tabular.world import World

METADATA = {"render_modes": list(RENDER_MODES), "render_fps": FRAMES_PER_SECOND}


class WorldBase:
    """A world, its tables and its displays.

    :param world: The rules. Its class documents the actions, observations, rewards and arguments.
    :param tables: The rules, compiled.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    :param n_displays: How many copies of the world are drawn.
    """

    def __init__(self, world: World[Any], tables: Tables, render_mode: str | None, n_displays: int = 1) -> None:
        self.world, self.tables, self.render_mode = world, tables, render_mode
        self.propositions, self.hides_state = tables.propositions, world.hides_state
        self.displays: list[Display] = []
        if render_mode is not None:
            check_choice("render mode", render_mode, RENDER_MODES)
            self.displays = [Display(world, tables.propositions, render_mode) for _ in range(n_displays)]
        self.boards = [display.board for display in self.displays]

    @cached_property
    def problem(self) -> Problem | None:
        """What is hidden in the world and where it may be, if FindSE applies."""
        return self.world.problem()

    def _chosen_start(self, options: Mapping[str, Any] | None) -> int | None:
        """The initial state that reset's options ask for, if any."""
        shared = self.world.choose(options) if options else None
        return None if shared is None else self.tables.starts[shared]

    def render(self) -> Any:
        return self.displays[0].render() if self.displays else None

    def close(self) -> None:
        for display in self.displays:
            display.close()


def bad_action(action: object, n_actions: int) -> InputError:
    """The error for an action that the world does not have."""
    return InputError(f"action {action!r} is out of range: actions are the whole numbers 0 to {n_actions - 1}")
