"""Running the explorer on an environment, and deciding when it has seen enough."""

import random
import warnings
from typing import Any

import gymnasium as gym

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_count
from cgc_envs.exploring.actions import action_menu
from cgc_envs.exploring.cells import Cells
from cgc_envs.exploring.explorer import Explorer
from cgc_envs.exploring.notebook import REWARD, each_label
from cgc_envs.guidance.positions import position_reader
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
STEPS_PER_MOVE = 10
"""For each (cell, action) of the map, since a larger one takes more searching."""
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
    if steps is None and logger.is_mapping:
        warnings.warn(f"explore stopped at {budget:,} steps with the map unfinished: pass more `steps`", stacklevel=2)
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
        self._cells = Cells()
        self._explorer = Explorer(len(self._actions), is_binned=False, rng=self._rng)

    @property
    def is_mapping(self) -> bool:
        return self._explorer.episodes_since_mapping < 2

    def episodes(self) -> Episodes:
        return as_episodes(self._parts, self._lengths, self._propositions)

    def has_enough(self) -> bool:
        notebook = self._explorer.notebook
        if self.steps < MIN_STEPS or self.is_mapping:
            return False
        if notebook.sightings | notebook.steps == REWARD:  # nothing is hidden
            return True
        if not self._cells.are_bins and self.steps < STEPS_PER_MOVE * len(self._explorer.map.target):
            return False
        places = max((len(notebook.sites[step]) for step in each_label(notebook.steps)), default=0)
        return notebook.episodes >= max(MIN_EPISODES, EPISODES_PER_PLACE * (places - 1))

    def play_episode(self) -> None:
        episode = Recording(self._env, self._propositions, None if self._parts else self._rng.getrandbits(31))
        self._note_position(episode)
        self._follow_explorer(episode)
        while self._may_go_on(episode) and episode.steps < (TRIAL_STEPS if self._cells.need_sizing else 1):
            self._step(episode, self._rng.randrange(len(self._actions)))
        self._parts.append(episode.rows())
        self._lengths.append(episode.steps + 1)
        if self._cells.resize(self._lengths):
            self._explorer = Explorer(len(self._actions), is_binned=True, rng=self._rng)

    def _follow_explorer(self, episode: Recording) -> None:
        explorer, cells = self._explorer, self._cells
        if cells.need_sizing:
            return
        explorer.begin(cells.current, _labels(episode, reward=0))
        while self._may_go_on(episode) and (action := explorer.choose()) is not None:
            labels = self._hold(episode, action) if cells.are_bins else self._step(episode, action)
            if cells.need_sizing:
                return
            explorer.observe(action, cells.current, labels, episode.terminated)
        explorer.end()

    def _may_go_on(self, episode: Recording) -> bool:
        return not episode.is_over and self.steps < self._budget

    def _step(self, episode: Recording, action: int) -> int:
        """Gives the labels that follow."""
        reward = episode.step(self._actions[action])
        self.steps += 1
        self._note_position(episode)
        return _labels(episode, reward)

    def _hold(self, episode: Recording, action: int) -> int:
        """Repeat the action until something changes, or the agent is stuck."""
        cell, before = self._cells.current, _labels(episode, reward=0)
        for _ in range(MAX_HOLD):
            labels = self._step(episode, action)
            if labels != before or self._cells.current != cell or self._cells.is_stuck or not self._may_go_on(episode):
                break
        return labels

    def _note_position(self, episode: Recording) -> None:
        position = self._read_position(episode.obs, episode.info)
        if position is None:
            raise InputError(
                f"explore cannot find a position in observations like {self._env.observation_space}: "
                "pass Labels(..., position=function), where function(obs, info) gives it"
            )
        self._cells.move_to(position)


def _labels(episode: Recording, reward: float) -> int:
    """The latest labels, as the explorer reads them."""
    return int(episode.info[LABELS]) << 1 | (REWARD if reward > 0 else 0)
