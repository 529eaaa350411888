"""Running the explorer on an environment, and deciding when it has seen enough."""

import copy
import itertools
import math
import random
from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, Numbering
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_count
from cgc_envs.exploring.explorer import Explorer
from cgc_envs.exploring.notebook import REWARD, each_label
from cgc_envs.guidance.positions import cell_size_for, position_reader
from cgc_envs.lookup import propositions_of
from cgc_envs.recording import Recording, Rows, as_episodes
from cgc_envs.wrappers.info import LABELS

MIN_STEPS = 3000
DEFAULT_CAP = 50_000
MAX_STEPS = 10_000_000
MIN_EPISODES = 100
"""Where things are hidden. A place with a chance of 5% is then missed less than once in 100 logs."""
EPISODES_PER_PLACE = 50
"""For each place of a step after its first."""
MAX_ACTIONS = 32
TRIAL_STEPS = 100
"""Random steps that show how wide the cells of a continuous position should be."""
MAX_HOLD = 20
"""An action is held for up to this many steps, to get out of such a cell."""


def explore(env: gym.Env[Any, Any], steps: int | None = None, seed: int | None = None) -> Episodes:
    """Log an agent that maps the environment, finds where each step of its task happens, and repeats the task.

    It acts only on the positions, labels, rewards and endings that it has seen. It resets the environment early
    when nothing more is to be learned in an episode.

    :param env: A labelled single environment. Its position is `info["position"]`, or else the one that its
        `problem` names, or else its observation, if that is discrete or a few floats.
    :param steps: Take exactly this many. By default it stops when it has enough, after 3,000 to 50,000.
    :param seed: Fixes the environment's draws and the explorer's.
    """
    if not isinstance(env, gym.Env):
        raise InputError(f"explore needs a lone agent's single environment, from gym.make, not {env!r}")
    budget = DEFAULT_CAP if steps is None else check_count("steps", steps, high=MAX_STEPS)
    logger = Logger(env, budget, None if seed is None else check_count("seed", seed, low=0))
    while logger.steps < budget and (steps is not None or not logger.has_enough()):
        logger.play_episode()
    return logger.episodes()


class Logger:
    """Stands between the environment and the explorer, which knows cells and actions only by their numbers."""

    def __init__(self, env: gym.Env[Any, Any], budget: int, seed: int | None) -> None:
        self.steps = 0
        self._env, self._budget, self._rng = env, budget, random.Random(seed)
        self._propositions, self._read_position = propositions_of(env), position_reader(env)
        self._actions = action_menu(env.action_space, self._rng)
        self._parts: list[Rows] = []
        self._lengths: list[int] = []
        self._positions: list[tuple[float, ...]] = []
        self._cell_size: list[float] | None = None  # None while positions are whole numbers
        self._next_sizing = 0
        self._start_afresh()

    def episodes(self) -> Episodes:
        return as_episodes(self._parts, self._lengths, self._propositions)

    def has_enough(self) -> bool:
        notebook = self._explorer.notebook
        if self.steps < MIN_STEPS or self._explorer.episodes_since_mapping < 2:
            return False
        if notebook.sightings | notebook.steps == REWARD:  # nothing is hidden
            return True
        places = max((len(notebook.sites[step]) for step in each_label(notebook.steps)), default=0)
        return notebook.episodes >= max(MIN_EPISODES, EPISODES_PER_PLACE * (places - 1))

    def play_episode(self) -> None:
        episode = Recording(self._env, self._propositions, None if self._parts else self._rng.getrandbits(31))
        self._note_position(episode)
        if self._cell_size is not None or self._is_whole():
            self._follow_explorer(episode)
        # Also the one step that every episode needs.
        while self._may_go_on(episode) and episode.steps < (1 if self._cell_size or self._is_whole() else TRIAL_STEPS):
            self._step(episode, self._rng.randrange(len(self._actions)))
        self._parts.append(episode.rows())
        self._lengths.append(episode.steps + 1)
        if self._cell_size is not None or not self._is_whole():
            self._resize_cells()

    def _follow_explorer(self, episode: Recording) -> None:
        explorer, cell = self._explorer, self._cell()
        explorer.begin(cell, int(episode.info[LABELS]) << 1)
        while self._may_go_on(episode) and (action := explorer.choose()) is not None:
            labels = self._step(episode, action) if self._cell_size is None else self._hold(episode, action)
            if self._cell_size is None and not self._is_whole():
                return
            explorer.observe(action, self._cell(), labels, episode.terminated)
        explorer.end()

    def _may_go_on(self, episode: Recording) -> bool:
        return not episode.is_over and self.steps < self._budget

    def _step(self, episode: Recording, action: int) -> int:
        """Gives the labels as the explorer reads them."""
        reward = episode.step(self._actions[action])
        self.steps += 1
        self._note_position(episode)
        return int(episode.info[LABELS]) << 1 | (REWARD if reward > 0 else 0)

    def _hold(self, episode: Recording, action: int) -> int:
        """Repeat the action until something changes, or the agent is stuck."""
        cell, before = self._cell(), int(episode.info[LABELS]) << 1
        for _ in range(MAX_HOLD):
            labels = self._step(episode, action)
            is_stuck = self._positions[-1] == self._positions[-2]
            if labels != before or self._cell() != cell or is_stuck or not self._may_go_on(episode):
                break
        return labels

    def _note_position(self, episode: Recording) -> None:
        position = self._read_position(episode.obs, episode.info)
        if position is None:
            raise InputError(
                f"explore cannot find a position in observations like {self._env.observation_space}: "
                "pass Labels(..., position=function), where function(obs, info) gives it"
            )
        self._positions.append(position)

    def _is_whole(self) -> bool:
        position = self._positions[-1]
        return position in self._cells or not any(value % 1 for value in position)

    def _cell(self) -> int:
        position = self._positions[-1]
        if self._cell_size is None:
            return self._cells[position]
        return self._cells[tuple(math.floor(value / size) for value, size in zip(position, self._cell_size))]

    def _resize_cells(self) -> None:
        """Use about the cells that a guide would choose from this log. They widen as more of the world is seen."""
        if self.steps < self._next_sizing:
            return
        self._next_sizing = 2 * self.steps
        positions: Array = np.array(self._positions)
        if not np.isfinite(positions).all():
            raise InputError("a position must be made of finite numbers, but the environment gave NaN or infinity")
        wanted = cell_size_for(positions, np.cumsum([0, *self._lengths]))
        if self._cell_size is None or (wanted > 1.5 * np.array(self._cell_size)).any():
            self._cell_size = wanted.tolist()
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._cells: Numbering[tuple[float, ...]] = Numbering()
        self._explorer = Explorer(len(self._actions), self._cell_size is not None, self._rng)


def action_menu(space: gym.Space[Any], rng: random.Random) -> list[Any]:
    """The actions to choose among: all of them, or the ends and middles of continuous ranges, or else a sample."""
    if isinstance(space, gym.spaces.Discrete):
        return list(range(space.start, space.start + space.n))
    ranges: list[Any] = []
    if isinstance(space, gym.spaces.MultiDiscrete):
        ranges = [range(start, start + n) for start, n in zip(space.start.flat, space.nvec.flat)]
    elif isinstance(space, gym.spaces.MultiBinary):
        ranges = [(0, 1)] * math.prod(space.shape)
    elif isinstance(space, gym.spaces.Box) and space.is_bounded():
        ranges = [(low, (low + high) / 2, high) for low, high in zip(space.low.flat, space.high.flat)]
    if ranges and math.prod(map(len, ranges)) <= MAX_ACTIONS:
        return [np.array(values, space.dtype).reshape(space.shape or ()) for values in itertools.product(*ranges)]
    own_space = copy.deepcopy(space)
    own_space.seed(rng.getrandbits(31))
    return [own_space.sample() for _ in range(MAX_ACTIONS)]
