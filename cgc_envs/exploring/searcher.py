"""Exploring a world that hides things: finish the map, repeat the steps of the task where they have worked before, and
if none works, search. notebook.py defines the kinds of label.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cgc_envs.exploring.hunches import Hunches
from cgc_envs.exploring.mapper import ROUTES_PER_GOAL, Arrival, Mapper
from cgc_envs.exploring.moves import FATAL, UNKNOWN, Move
from cgc_envs.exploring.notebook import REWARD, Notebook, Site, each_label

EARLY_EPISODES = 40
"""In these, only the odd move that has just been made is tried again."""
DOUBTS_PER_NEED = 3
"""In this many episodes a need is ignored, to see whether the steps happen without it."""
FRUITLESS_SEARCHES = 3
"""After this many more failures than successes, a stage is searched in only one episode out of ten."""
TRUSTED_LEAD = 4
"""Where moves slip, a search also takes those whose usual outcome leads by less."""


@dataclass
class Episode:
    """What has happened since the last reset."""

    cell: int
    labels: int
    held: int
    """Every label that has held."""
    doubted: int
    """Needs that are ignored for now."""
    sites: list[Site] = field(default_factory=list)
    """Where each label first held."""


@dataclass
class Stage:
    """What has happened since the last step of the task."""

    steps: int
    """Those that have happened in the episode."""
    toured: int
    """Every label that has held."""
    visited: dict[int, int]
    """The labels on first entering each cell."""
    has_started_over: bool = False
    is_searched: bool = False
    tries: defaultdict[Move, float] = field(default_factory=lambda: defaultdict(float))


class Searcher(Mapper):
    """A `Mapper` that, with the map finished, completes the task again and again. It takes the same arguments."""

    def __init__(self, n_actions: int, rng: random.Random, ends_task: Callable[[int], bool]) -> None:
        super().__init__(n_actions, rng, ends_task)
        self.notebook = Notebook()
        self._doubts: Counter[int] = Counter()
        self._fruitless: Counter[int] = Counter()  # by a stage's steps
        self._aims = [
            self._try_new_moves,
            self._try_again,
            self._repeat_steps,
            self._meet_needs,
            self._stop_doubting,
            self._search_near_sightings,
            self._tour_landmarks,
            self._start_over,
            self._search_everywhere,
        ]

    def begin(self, arrival: Arrival) -> None:
        self._episode = Episode(arrival.cell, arrival.labels, held=arrival.labels, doubted=self._next_doubt())
        self._hunches = Hunches(self.notebook)
        self._begin_stage()
        super().begin(arrival)

    def observe(self, action: int, arrival: Arrival) -> None:
        episode = self._episode
        move, labels_before = Move(episode.cell, action), episode.labels
        outcome = FATAL if arrival.terminated and not arrival.labels & REWARD else arrival.cell
        fresh = 0 if outcome == FATAL else arrival.labels & ~episode.held
        self._count_try(move, self._weight_of_try(move, outcome))
        self._learn(move, outcome, arrival, may_have_opened=bool(fresh & ~self.notebook.sightings))
        if fresh:
            self._note_fresh_labels(move, fresh, labels_before)

    def end(self) -> None:
        super().end()
        self.notebook.note_episode(self._hunches.clues, self._episode.sites)
        self._fruitless[self._stage.steps] += self._stage.is_searched

    # Its own aims, most pressing first.

    def _repeat_steps(self) -> list[Move]:
        return self._route_to_sites(self.notebook.steps)

    def _meet_needs(self) -> list[Move]:
        """Visit the landmarks that have always come before some step."""
        return self._route_to_sites(self._needed_landmarks(self._episode.held) & ~self._episode.doubted)

    def _stop_doubting(self) -> list[Move]:
        """Nothing has worked without the doubted need, so meet it after all."""
        if self._episode.doubted:
            self._episode.doubted = 0
            self._plan_again()
        return []

    def _search_near_sightings(self) -> list[Move]:
        """No known site has worked, so the next step must be somewhere new."""
        telling = self._telling_sightings()
        cells = {clue.cell for clue in self._hunches.clues if clue.label & telling}
        return self._search(lambda move: move.cell in cells and self._is_unchecked(move)) if cells else []

    def _tour_landmarks(self) -> list[Move]:
        stage, notebook = self._stage, self.notebook
        left = [label for label in notebook.sites if label & notebook.landmarks & ~stage.toured]
        ways_in = {notebook.way_in[site] for label in left for site in notebook.sites[label]}
        return self._search(lambda move: move in ways_in and stage.tries[move] < 1) if ways_in else []

    def _start_over(self) -> list[Move]:
        """Once in a stage: a try may have slipped, or a landmark that was visited late may have been a button."""
        episode, stage = self._episode, self._stage
        if not stage.has_started_over and self._may_search():
            stage.has_started_over, stage.toured = True, episode.labels
            stage.tries.clear()
            self._hunches.tries.clear()
            self._hunches.discounts.clear()
            self._plan_again()
        return []

    def _search_everywhere(self) -> list[Move]:
        return self._search(self._is_unchecked)

    def _route_to_sites(self, labels: int) -> list[Move]:
        """To a likely and near site of one of these labels, among those that have not held yet and now could."""
        chances: dict[Move, float] = {}
        for label in filter(self._is_due, each_label(labels)):
            for site in self.notebook.sites[label]:
                way_in = self.notebook.way_in[site]
                chances[way_in] = max(chances.get(way_in, 0), self._hunches.chance(site))
        return self._route_to(chances.get, most=max(chances.values(), default=0))

    def _search(self, is_wanted: Callable[[Move], bool]) -> list[Move]:
        if not self._may_search():
            return []
        self._stage.is_searched = True
        return self._route_to(is_wanted)

    def _may_search(self) -> bool:
        steps = self._stage.steps
        return not steps or self._fruitless[steps] < FRUITLESS_SEARCHES + self.notebook.episodes // 10

    def _moves_to_retry(self) -> Iterable[Move]:
        if self.notebook.episodes >= EARLY_EPISODES:
            return self._odd_moves
        # An earlier one might come before the things are in place, and a step is not made twice.
        has_stepped = self._episode.cell in (
            site.cell for site in self._episode.sites if site.label & self.notebook.steps
        )
        latest = self._odd_moves.intersection(() if has_stepped else self._odd_moves_made[-1:])
        return [move for move in latest if self.map.target[move] != move.cell]

    def _is_closed(self, cell: int) -> bool:
        return False  # labels come and go here, so only a move that has been fatal is avoided

    def _is_unchecked(self, move: Move) -> bool:
        """Whether it leads somewhere new in this stage, or may now do what it did not before: open, or pick up."""
        target = self.map.target[move]
        is_new = target == move.cell or (target != FATAL and target not in self._stage.visited)
        may_be_wrong = self._lead_wanted > 1 and target != FATAL and self.map.lead(move) < TRUSTED_LEAD
        return (is_new or may_be_wrong) and self._stage.tries[move] < 1

    def _telling_sightings(self) -> int:
        """All but the cues of the steps that have happened, or cannot happen yet."""
        notebook, due, not_due = self.notebook, 0, 0
        for step in each_label(notebook.steps):
            if self._is_due(step):
                due |= notebook.cues[step]
            else:
                not_due |= notebook.cues[step]
        return notebook.sightings & (due | ~not_due)

    def _is_due(self, label: int) -> bool:
        episode = self._episode
        return not label & episode.held and not self.notebook.needs(label) & ~(episode.held | episode.doubted)

    def _needed_landmarks(self, held: int) -> int:
        needed = 0
        for step in each_label(self.notebook.steps & ~held):
            needed |= self.notebook.needs(step)
        return needed & self.notebook.landmarks & ~held

    def _next_doubt(self) -> int:
        """An explorer that always met its needs would never find that some were chance. The steps count as one."""
        for need in [*each_label(self._needed_landmarks(held=0)), self.notebook.steps]:
            if self._doubts[need] < DOUBTS_PER_NEED:
                self._doubts[need] += 1
                return need
        return 0

    # Keeping track.

    def _weight_of_try(self, move: Move, outcome: int) -> float:
        """Where moves slip, only one that went where it was expected to is settled by one try."""
        expected = self.map.target[move]
        if self._lead_wanted == 1 or outcome == expected != move.cell:
            return 1.0
        return 0.5 if expected in (outcome, UNKNOWN) else 0.25

    def _count_try(self, move: Move, weight: float) -> None:
        self._stage.tries[move] += weight
        for site in self.notebook.sites_by_way.get(move, ()):
            self._hunches.tries[site] += weight

    def _set_out_for(self, move: Move) -> None:
        super()._set_out_for(move)
        self._count_try(move, 1 / ROUTES_PER_GOAL)

    def _arrive(self, arrival: Arrival) -> None:
        super()._arrive(arrival)
        episode, stage, notebook = self._episode, self._stage, self.notebook
        cell, labels = arrival.cell, arrival.labels
        notebook.note_labels(cell, labels, begun_again=labels & ~episode.labels & episode.held)
        episode.cell, episode.labels = cell, labels
        stage.toured |= labels
        if cell not in stage.visited:
            stage.visited[cell] = labels
            unlikely = self._hunches.look_for_cues(cell, labels, episode.held)
            if self._route and any(notebook.way_in[site] == self._route[0] for site in unlikely):
                self._plan_again()
        for label in each_label(labels & (notebook.sightings | (notebook.steps & ~episode.held))):
            if (clue := Site(label, cell)) not in self._hunches.clues:
                self._aim = min(self._aim, self._aims.index(self._search_near_sightings))
                if self._hunches.note_clue(clue) & ~episode.held:
                    self._plan_again()

    def _note_fresh_labels(self, move: Move, fresh: int, labels_before: int) -> None:
        """These labels hold for the first time in the episode."""
        episode, notebook = self._episode, self.notebook
        for label in each_label(fresh):
            episode.sites.append(site := Site(label, episode.cell))
            notebook.note_site(site, move, episode.held)
            if label & notebook.steps:
                notebook.note_step(site, episode.labels, labels_before, self._stage.visited)
        episode.held |= fresh
        for label in each_label(notebook.steps & ~episode.held):
            if met := notebook.needs(label) & fresh:
                for site in notebook.sites[label]:
                    self._hunches.tries[site] = 0
                    if met & notebook.landmarks:  # such as a button, before which there was nothing to see
                        self._hunches.discounts[site] = 1
                self._plan_again()
        if fresh & notebook.steps:
            self._fruitless[self._stage.steps] -= 1
            self._begin_stage()

    def _begin_stage(self) -> None:
        episode = self._episode
        self._stage = Stage(episode.held & self.notebook.steps, episode.labels, {episode.cell: episode.labels})
        self.map.forget_exceptions(only_blocked=True)
        self._plan_again()
