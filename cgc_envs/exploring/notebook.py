"""What the explorer has learned about the labels, over all episodes. A label is one bit, and a set of them a mask.

It is told nothing about the task, so it sorts the labels by how they behave:
- a *landmark* always holds in the same cells, such as a room or a button;
- a *sighting* is no landmark, and has begun twice in one episode, such as `sees_key`;
- a *step* is no landmark, and begins at most once in an episode, such as `got_key`. A reward counts as one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from cgc_envs.exploring.moves import Move

REWARD = 1
"""The first bit stands for a positive reward, and the environment's labels follow it."""


class Site(NamedTuple):
    """A label, and a cell in which it has held."""

    label: int
    cell: int


def each_label(labels: int) -> Iterator[int]:
    while labels:
        yield (lowest := labels & -labels)
        labels ^= lowest


class Notebook:
    def __init__(self) -> None:
        self.episodes = 0
        self.sightings, self.steps = 0, REWARD
        self.sites: defaultdict[int, Counter[Site]] = defaultdict(Counter)
        """For each label, the number of episodes in which it first held at each site."""
        self.way_in: dict[Site, Move] = {}
        """The move that has most often made it hold there."""
        self.sites_by_way: defaultdict[Move, set[Site]] = defaultdict(set)
        self.cues: defaultdict[int, int] = defaultdict(int)
        """For each step, the sightings that often hold just before it."""
        self._ways_in: defaultdict[Site, Counter[Move]] = defaultdict(Counter)
        self._varying, self._repeating = REWARD, 0
        self._labels_at: dict[int, int] = {}
        self._always_earlier: dict[int, int] = {}
        self._held_with: defaultdict[int, int] = defaultdict(int)  # by step
        self._places = 0  # the labels that have held together with any step
        self._episodes_with: Counter[Site] = Counter()
        self._sites_given: defaultdict[Site, Counter[Site]] = defaultdict(Counter)
        self._just_before: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._looks: defaultdict[int, defaultdict[Site, Counter[bool]]] = defaultdict(lambda: defaultdict(Counter))

    @property
    def landmarks(self) -> int:
        return ~self._varying

    def needs(self, label: int) -> int:
        """The steps and landmarks that have always held earlier in the episode, but for the places of steps."""
        return self._always_earlier.get(label, 0) & (self.steps | (self.landmarks & ~self._places))

    def chances_given(self, clue: Site) -> dict[Site, float]:
        """How often each step's sites have worked in the episodes that had this clue."""
        episodes = self._episodes_with[clue] + 1
        return {site: count / episodes for site, count in self._sites_given[clue].items()}

    def chances_of_no_cue(self, cell: int) -> dict[Site, float]:
        """For each site, how often this cell showed no cue on the way to a step there."""
        return {site: (cued[False] + 1) / (cued.total() + 1) for site, cued in self._looks[cell].items() if cued[True]}

    def note_labels(self, cell: int, labels: int, begun_again: int) -> None:
        self._varying |= labels ^ self._labels_at.setdefault(cell, labels)
        self._repeating |= begun_again
        self.sightings, self.steps = self._varying & self._repeating, self._varying & ~self._repeating

    def note_site(self, site: Site, move: Move, held_earlier: int) -> None:
        self._always_earlier[site.label] = self._always_earlier.get(site.label, held_earlier) & held_earlier
        self.sites[site.label][site] += 1
        self._ways_in[site][move] += 1
        if site in self.way_in:
            self.sites_by_way[self.way_in[site]].remove(site)
        self.way_in[site] = max(reversed(self._ways_in[site]), key=self._ways_in[site].__getitem__)
        self.sites_by_way[self.way_in[site]].add(site)

    def note_step(self, site: Site, labels: int, labels_before: int, visited: dict[int, int]) -> None:
        """:param visited: The labels on first entering each cell since the step before."""
        self._held_with[site.label] |= labels
        counts, times = self._just_before[site.label], self.sites[site.label].total()
        counts.update(each_label(labels_before))
        cue = self.cues[site.label] = sum(label for label in counts if counts[label] > times / 2) & self.sightings
        if cue:
            for cell, seen in visited.items():
                self._looks[cell][site][bool(seen & cue)] += 1

    def note_episode(self, clues: set[Site], sites: list[Site]) -> None:
        self.episodes += 1
        self._places = reduce(or_, (self._held_with[step] for step in each_label(self.steps)), 0)
        self._episodes_with.update(clues)
        steps = [site for site in sites if site.label & self.steps]
        for clue in clues:
            self._sites_given[clue].update(steps)
