"""Exploring a discrete position. What the log shows decides which explorer leads.

| The log shows | The leader | Its cells |
|---|---|---|
| Nothing yet | `Mapper` | All that the observation tells |
| The same move with other labels, so things are hidden | `Searcher` | Positions |
| Many slips | `Drifter` | As before |
| Time running out, or surprises and no headway | `Wanderer`, while it sees more labels | Positions |
"""

import random
from collections import deque
from collections.abc import Hashable
from statistics import fmean

from cgc_envs.arrays import Numbering
from cgc_envs.exploring.drifter import Drifter
from cgc_envs.exploring.episode import Episode, Surroundings
from cgc_envs.exploring.mapper import Arrival, Mapper
from cgc_envs.exploring.notebook import REWARD, each_label
from cgc_envs.exploring.searcher import Searcher
from cgc_envs.exploring.wanderer import Wanderer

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
STEPS_TO_MAP = 3
"""For each (cell, action) of a map that stays the same."""
TRIAL_EPISODES = 5
"""A searcher that runs out of time this often in a row may be on a map that changes, so a wanderer is tried."""


class DiscreteExplorer:
    """Stands between an episode and the explorer that leads, which knows cells only by their numbers.

    :param surroundings: What is known beforehand.
    :param rng: Breaks ties.
    """

    def __init__(self, surroundings: Surroundings, rng: random.Random) -> None:
        self._surroundings = surroundings
        self._rng = rng
        self._positions: Numbering[Hashable] = Numbering()
        self._steps = 0
        self._moving_actions: set[int] = set()
        self._wanderer: Wanderer | None = None
        self._timeouts = 0  # in a row
        self._seen = 0
        self._was_paid = False
        self._labels_seen = {wanders: deque[int](maxlen=2 * TRIAL_EPISODES) for wanders in (False, True)}
        self._labels_after: dict[Hashable, int] = {}
        self._is_hidden = surroundings.hides_things
        self._start_over(reads_extras=not self._is_hidden)

    def _start_over(self, reads_extras: bool) -> None:
        self._reads_extras = reads_extras
        self._cells: Numbering[Hashable] = Numbering()
        kind = Searcher if self._is_hidden else Mapper
        leader = kind(len(self._surroundings.actions), self._rng, lambda labels: self._episode.would_end(labels))
        if self._surroundings.hides_things:  # a guide to them assumes less that retries could test
            leader.retries //= 5
        self._leader: Mapper | Drifter = leader

    @property
    def n_cells(self) -> int:
        return len(self._positions)

    @property
    def is_mapping(self) -> bool:
        return not self._wanders and self._leader.quiet_episodes < 2

    def has_enough(self) -> bool:
        if self._wanders:
            return len(self._labels_seen[True]) == 2 * TRIAL_EPISODES
        if not isinstance(self._leader, Searcher):
            return self._leader.quiet_episodes >= QUIET_EPISODES
        notebook = self._leader.notebook
        places = max((len(notebook.sites[step]) for step in each_label(notebook.steps)), default=0)
        has_episodes = notebook.episodes >= max(MIN_EPISODES, EPISODES_PER_PLACE * (places - 1))
        return has_episodes and self._steps >= STEPS_PER_MOVE * len(self._leader.map.target)

    def play(self, episode: Episode) -> None:
        """Lead through an episode, unless its position proves continuous."""
        self._episode = episode
        if episode.is_continuous:
            return
        wanders = self._wanders
        leader = self._wanderer if self._wanderer and wanders else self._leader
        position = self._positions[episode.position]
        leader.begin(arrival := self._arrival(wanders))
        while episode.may_go_on and (action := leader.choose()) is not None:
            episode.step(action)
            if episode.is_continuous:
                return
            move = arrival.cell, action
            previous, position = position, self._positions[episode.position]
            leader.observe(action, arrival := self._arrival(wanders))
            self._was_paid |= bool(arrival.labels & REWARD)
            if position != previous:
                self._moving_actions.add(action)
            if not self._is_hidden:
                labels = arrival.labels & ~REWARD
                self._is_hidden = self._labels_after.setdefault((move, position), labels) != labels
                if self._is_hidden or self._has_too_many_states():
                    break
        leader.end()
        self._labels_seen[wanders].append(episode.seen.bit_count())
        self._timeouts = 0 if episode.may_go_on or episode.terminated else self._timeouts + 1
        self._seen |= episode.seen
        self._steps += episode.steps
        self._choose_leader()

    def _arrival(self, wanders: bool) -> Arrival:
        episode = self._episode
        numbers = self._positions if wanders else self._cells
        cell = numbers[(episode.position, episode.extras) if self._reads_extras else episode.position]
        return Arrival(cell, episode.labels, episode.world_ended, episode.terminated)

    def _has_too_many_states(self) -> bool:
        return self._reads_extras and len(self._cells) > STATES_PER_POSITION * len(self._positions) + 100

    def _choose_leader(self) -> None:
        if self._has_too_many_states() or self._is_hidden != isinstance(self._leader, Searcher):
            self._labels_after.clear()
            self._start_over(reads_extras=False)
        elif type(self._leader) is Mapper and self._leader.map.surprise_share > SLIPPERY_SHARE:
            self._leader = Drifter(len(self._surroundings.actions), self._rng)
        elif self._wanderer is None and (self._is_searching_in_vain() or self._makes_no_headway()):
            self._wanderer = Wanderer(len(self._surroundings.actions), self._moving_actions, self._rng)

    def _is_searching_in_vain(self) -> bool:
        """Whether a searcher has had the time to map, is seldom paid, and keeps running out of time."""
        if not isinstance(searcher := self._leader, Searcher) or self._timeouts < TRIAL_EPISODES:
            return False
        is_seldom_paid = searcher.notebook.sites[REWARD].total() < searcher.notebook.episodes / 4
        return is_seldom_paid and self._steps > STEPS_TO_MAP * len(searcher.map.target)

    def _makes_no_headway(self) -> bool:
        """Whether the map keeps surprising its maker, who has had the time to finish it and has nothing to show."""
        leader, wanted = self._leader, self._surroundings.task_labels
        if isinstance(leader, Drifter) or self._was_paid or (wanted and not wanted & ~self._seen):
            return False
        has_had_time = self._steps > STEPS_TO_MAP * len(leader.map.target)
        is_done = leader.quiet_episodes >= QUIET_EPISODES
        if isinstance(leader, Searcher):  # its first episodes are seldom paid on any map
            is_done = leader.notebook.episodes >= 2 * TRIAL_EPISODES and not self._surroundings.hides_things
        return has_had_time and is_done and leader.map.surprise_share > 0 and bool(self._moving_actions)

    @property
    def _wanders(self) -> bool:
        """Whether the wanderer is on trial, or has lately seen more labels in an episode than the searcher."""
        own, searchers = self._labels_seen[True], self._labels_seen[False]
        return self._wanderer is not None and (len(own) < TRIAL_EPISODES or fmean(own) > fmean(searchers))
