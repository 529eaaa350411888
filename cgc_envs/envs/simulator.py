"""Stepping a world's tables from plain Python, for the single and team environments."""

from array import array
from collections.abc import Mapping
from operator import index
from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import InputError, check_choice
from cgc_envs.render.display import FRAMES_PER_SECOND, RENDER_MODES, Display
from cgc_envs.tabular.tables import SUCCESS, Tables, compile_world
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.encoding import categorical_space

METADATA = {"render_modes": list(RENDER_MODES), "render_fps": FRAMES_PER_SECOND}


def chosen_start(world: World[Any], tables: Tables, options: Mapping[str, Any] | None) -> int | None:
    """The initial state that reset's options ask for, if any."""
    shared = world.choose(options) if options else None
    return None if shared is None else tables.starts[shared]


def bad_action(action: object, n_actions: int) -> InputError:
    return InputError(f"action {action!r} is out of range: actions are the whole numbers 0 to {n_actions - 1}")


def make_displays(world: World[Any], tables: Tables, render_mode: str | None, count: int = 1) -> list[Display]:
    if render_mode is None:
        return []
    check_choice("render mode", render_mode, RENDER_MODES)
    return [Display(world, tables.propositions, render_mode) for _ in range(count)]


class Simulator:
    def __init__(self, world: World[Any]) -> None:
        self.world = world
        self.tables = tables = compile_world(world)
        # Indexing an `array` gives plain numbers, several times faster than NumPy gives its scalars.
        self.first = array("i", tables.first.astype(np.intc).tobytes())
        self.cumulative = array("d", tables.cumulative.tobytes())
        self.outcomes = Memo(self._outcome)
        self.views = Memo(self._view)
        self._starts = tables.start_states.tolist(), tables.start_cumulative

    def spaces(self) -> tuple[spaces.MultiDiscrete, spaces.Discrete[np.int64]]:
        return categorical_space(self.world.observation_sizes), spaces.Discrete(self.world.n_actions)

    def _view(self, state: int) -> tuple[Array, int]:
        """A state's observation, and its labels when nothing happens."""
        number = self.tables.observation_of[state]
        return self.tables.observations[number], int(self.tables.resting_labels[number])

    def _outcome(self, outcome: int) -> tuple[int, Array, float, bool, bool, int]:
        tables = self.tables
        state, ending = int(tables.next_states[outcome]), int(tables.endings[outcome])
        reward, labels = float(tables.rewards[outcome]), int(tables.labels[outcome])
        return state, self.views[state][0], reward, ending > 0, ending == SUCCESS, labels

    def start(self, uniform: float, options: Mapping[str, Any] | None) -> int:
        states, cumulative = self._starts
        drawn: int = states[cumulative.searchsorted(uniform, "right")]
        chosen = chosen_start(self.world, self.tables, options)
        return drawn if chosen is None else chosen

    def check_action(self, action: Any) -> int:
        try:
            if 0 <= (number := index(action)) < self.tables.n_actions:
                return number
        except TypeError:
            pass
        raise bad_action(action, self.tables.n_actions)
