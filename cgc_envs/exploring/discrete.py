"""Exploring a discrete position. What the log shows decides which explorer leads.

A `Mapper` begins, over all that the observation tells. If the same move brings other labels, things are hidden, and a
`Searcher` takes over, on positions alone. If the map itself changes, each episode gets a `Mapper` of its own. If
many moves slip, a `Drifter` takes over.
"""

import random
from collections.abc import Hashable

import numpy as np

from cgc_envs.arrays import Numbering
from cgc_envs.exploring.drifter import Drifter
from cgc_envs.exploring.episode import Episode, Surroundings
from cgc_envs.exploring.mapper import Arrival, Mapper
from cgc_envs.exploring.notebook import each_label
from cgc_envs.exploring.searcher import Searcher
from cgc_envs.guidance.model.dependence import repetition
from cgc_envs.guidance.model.transitions import number_rows

QUIET_EPISODES = 20
"""With nothing new to try, before the map counts as finished. Episodes may begin in several ways."""
MIN_EPISODES = 100
"""Where things are hidden. A place with a chance of 5% is then missed less than once in 100 logs."""
EPISODES_PER_PLACE = 50
"""For each place of a step after its first."""
STEPS_PER_MOVE = 10
"""For each (cell, action) of a map with hidden things, since a larger one takes more searching."""
STATES_PER_POSITION = 12
"""With more, the observation has a clock or noise in it, and only positions are mapped."""
SLIPPERY_SHARE = 0.3
"""Of moves that do not end as expected."""
CHANGING_SHARE = 0.1
"""The map changes if this share of its positions have a move that keeps to one outcome only within an episode."""


class DiscreteExplorer:
    """Stands between an episode and the explorer that leads, which knows cells only by their numbers.

    :param surroundings: What is known beforehand.
    :param rng: Breaks ties.
    """

    def __init__(self, surroundings: Surroundings, rng: random.Random) -> None:
        self._surroundings = surroundings
        self._rng = rng
        self._positions: Numbering[Hashable] = Numbering()
        self._moves: list[tuple[int, int, int, int]] = []  # each step's episode, position, action and next position
        self._moves_at_check = 500
        self._n_episodes = 0
        self._labels_after: dict[Hashable, int] = {}
        self._is_hidden = surroundings.hides_things
        self._map_changes = False
        self._start_over(reads_extras=not self._is_hidden)

    def _start_over(self, reads_extras: bool) -> None:
        self._reads_extras = reads_extras
        self._cells: Numbering[Hashable] = Numbering()
        kind = Searcher if self._is_hidden and not self._map_changes else Mapper
        self._leader: Mapper | Drifter = kind(
            len(self._surroundings.actions), self._rng, lambda labels: self._episode.would_end(labels)
        )
        if self._surroundings.hides_things:  # a guide to them assumes less that retries could test
            self._leader.retries //= 5

    @property
    def n_cells(self) -> int:
        return len(self._positions)

    @property
    def is_mapping(self) -> bool:
        return not self._map_changes and self._leader.quiet_episodes < 2

    def has_enough(self, steps: int) -> bool:
        if self._map_changes:
            return True
        if not isinstance(self._leader, Searcher):
            return self._leader.quiet_episodes >= QUIET_EPISODES
        notebook = self._leader.notebook
        places = max((len(notebook.sites[step]) for step in each_label(notebook.steps)), default=0)
        has_episodes = notebook.episodes >= max(MIN_EPISODES, EPISODES_PER_PLACE * (places - 1))
        return has_episodes and steps >= STEPS_PER_MOVE * len(self._leader.map.target)

    def play(self, episode: Episode) -> None:
        """Lead through an episode, unless its position proves continuous."""
        self._episode = episode
        if episode.is_continuous:
            return
        leader = self._leader
        position = self._positions[episode.position]
        leader.begin(arrival := self._arrival())
        while episode.may_go_on and (action := leader.choose()) is not None:
            episode.step(action)
            if episode.is_continuous:
                return
            cell, previous = arrival.cell, position
            position = self._positions[episode.position]
            leader.observe(action, arrival := self._arrival())
            self._moves.append((self._n_episodes, previous, action, position))
            if not self._is_hidden:
                self._is_hidden = self._labels_after.setdefault((cell, action, position), arrival.labels >> 1) != (
                    arrival.labels >> 1
                )
                if self._is_hidden or self._has_too_many_states():
                    break
        leader.end()
        self._n_episodes += 1
        self._choose_leader()

    def _arrival(self) -> Arrival:
        episode = self._episode
        cell = self._cells[(episode.position, episode.extras) if self._reads_extras else episode.position]
        return Arrival(cell, episode.labels, episode.world_ended, episode.terminated)

    def _has_too_many_states(self) -> bool:
        return self._reads_extras and len(self._cells) > STATES_PER_POSITION * len(self._positions) + 100

    def _choose_leader(self) -> None:
        if not self._map_changes and len(self._moves) > 1.5 * self._moves_at_check:
            self._moves_at_check = len(self._moves)
            self._map_changes = self._shows_a_changing_map()
        if self._map_changes or self._has_too_many_states() or self._is_hidden != isinstance(self._leader, Searcher):
            self._labels_after.clear()
            self._start_over(reads_extras=False)
        elif type(self._leader) is Mapper and self._leader.map.surprise_share > SLIPPERY_SHARE:
            self._leader = Drifter(len(self._surroundings.actions), self._rng)

    def _shows_a_changing_map(self) -> bool:
        if self._reads_extras and len(self._cells) > len(self._positions):  # the observation may tell what changes
            return False
        episodes, sources, actions, targets = np.array(self._moves).T
        groups = number_rows(sources, actions)
        changing = np.unique(sources[repetition(episodes, groups, targets).by_group[groups] > 3])
        return len(changing) > max(10, CHANGING_SHARE * len(self._positions))
