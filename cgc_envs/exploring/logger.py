"""Running an explorer on an environment, and deciding when it has seen enough."""

import random
import warnings
from typing import Any

import gymnasium as gym

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_count
from cgc_envs.exploring.actions import action_menu
from cgc_envs.exploring.discrete import DiscreteExplorer
from cgc_envs.exploring.episode import Episode, Surroundings
from cgc_envs.exploring.roamer import Roamer
from cgc_envs.recording import Rows, as_episodes

MIN_STEPS = 3000
USUAL_CAP = 50_000
"""Past this it goes on only while it keeps finding new cells."""
DEFAULT_CAP = 1_000_000
MAX_STEPS = 10_000_000


def explore(env: gym.Env[Any, Any], steps: int | None = None, seed: int | None = None) -> Episodes:
    """Log an agent that maps the environment and, where things are hidden, finds them again and again.

    It acts only on its task, and on the observations, labels, rewards and endings that it has seen. It resets the
    environment early when nothing more is to be learned in an episode.

    :param env: A labelled single environment. Its position is `info["position"]`, or else the one that its
        `problem` names, or else its observation, if that is discrete or a few floats.
    :param steps: Take exactly this many. By default it stops when it has enough, and warns if it gives up sooner.
    :param seed: Fixes the environment's draws and the explorer's.
    """
    if not isinstance(env, gym.Env):
        raise InputError(f"explore needs a lone agent's single environment, from gym.make, not {env!r}")
    budget = DEFAULT_CAP if steps is None else check_count("steps", steps, high=MAX_STEPS)
    logger = Logger(env, None if seed is None else check_count("seed", seed, low=0))
    while logger.steps < budget and (steps is not None or logger.should_go_on()):
        logger.play_episode(budget - logger.steps if steps else min(budget - logger.steps, USUAL_CAP))
    if steps is None and (lacking := logger.lacking()):
        warnings.warn(f"explore stopped at {logger.steps:,} steps {lacking}: pass more `steps`", stacklevel=2)
    return logger.episodes()


class Logger:
    """Plays episodes with the explorer that suits the position, and keeps their rows."""

    def __init__(self, env: gym.Env[Any, Any], seed: int | None) -> None:
        self.steps = 0
        self._rng = random.Random(seed)
        self._surroundings = Surroundings(env, action_menu(env.action_space, self._rng))
        self._parts: list[Rows] = []
        self._lengths: list[int] = []
        self._explorer: DiscreteExplorer | Roamer = DiscreteExplorer(self._surroundings, self._rng)
        self._seen = 0
        self._label_sets: set[int] = set()
        self._could_finish = False
        self._n_cells = 0
        self._steps_at_new_cell = 0

    def episodes(self) -> Episodes:
        return as_episodes(self._parts, self._lengths, self._surroundings.propositions)

    def lacking(self) -> str:
        """What the log still lacks, in words."""
        surroundings = self._surroundings
        if not self._could_finish and (unseen := surroundings.task_labels & ~self._seen):
            return f"without having seen {', '.join(sorted(surroundings.propositions.names(unseen)))}"
        return "with the map unfinished" if self._explorer.is_mapping else ""

    def should_go_on(self) -> bool:
        if self.steps >= USUAL_CAP:
            return bool(self.lacking()) and self._steps_at_new_cell > 0.8 * self.steps
        return self.steps < MIN_STEPS or bool(self.lacking()) or not self._explorer.has_enough()

    def play_episode(self, budget: int) -> None:
        episode = Episode(self._surroundings, budget, None if self._parts else self._rng.getrandbits(31))
        if isinstance(self._explorer, DiscreteExplorer):
            self._explorer.play(episode)
            if episode.is_continuous:
                self._explorer = Roamer(len(self._surroundings.actions), self._rng, self._surroundings.hides_things)
        if isinstance(self._explorer, Roamer) and episode.may_go_on:
            self._explorer.play(episode)
        if not episode.steps:
            episode.step(self._rng.randrange(len(self._surroundings.actions)))
        self._parts.append(episode.rows())
        self._lengths.append(episode.steps + 1)
        self.steps += episode.steps
        self._seen |= episode.seen
        if not self._could_finish and not episode.label_sets <= self._label_sets:
            self._label_sets |= episode.label_sets
            self._could_finish = self._surroundings.could_finish(self._label_sets)
        if self._explorer.n_cells != self._n_cells:
            self._n_cells = self._explorer.n_cells
            self._steps_at_new_cell = self.steps
