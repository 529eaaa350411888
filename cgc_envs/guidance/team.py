"""Following a guide as a team: one shared belief, and a subgoal for each agent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import UNDER_WAY, Aim, Caption, Follower


class TeamState(NamedTuple):
    shared: Any
    """The state of the lone follower, which has read every agent's labels."""
    cells: tuple[int, ...]
    features: tuple[int, ...]
    """What each agent is shown, as indices into `TeamFollower.features`."""
    jobs: tuple[int, ...] = ()
    subgoals: tuple[int, ...] = ()


class TeamFollower:
    """Like a `Follower`, but every argument has an entry for each agent."""

    def __init__(self, follower: Follower) -> None:
        self.follower, self.features, self._dispatcher = follower, follower.features, None
        self._shared_aims = Memo(lambda state: Aim(*map(int, follower.aim(state))))
        if follower.guide.has_subgoals:
            from cgc_envs.guidance.planning.team import Dispatcher  # loads SciPy

            self._dispatcher = Dispatcher(follower.guide)
            self.features = tuple(self._dispatcher.names)
            guide = self._dispatcher.guide
            self._aims = [guide.aim_at(site, follower.propositions) for site in guide.atlas.sites]
            bits = follower.propositions.bits
            self._place_masks = [bits.get(site.place or "", 0) for site in self._dispatcher.guide.atlas.sites]

    def start(self, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        return self._assigned(None, self.follower.table.start(*labels), labels, cells)  # type: ignore[attr-defined]

    def move(self, state: TeamState, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        shared = state.shared
        for seen, cell in zip(labels, cells):
            shared = self.follower.move(shared, seen, cell)
        return self._assigned(state, shared, labels, cells)

    def _assigned(
        self, before: TeamState | None, shared: Any, labels: Sequence[int], cells: Sequence[int]
    ) -> TeamState:
        if (dispatcher := self._dispatcher) is None:
            return TeamState(shared, tuple(cells), (self.follower.feature(shared),) * len(cells))
        situations = dispatcher.situation_of
        if before and situations[shared] == situations[before.shared] and len(labels) == len(before.jobs):
            jobs = before.jobs
        else:
            jobs = tuple(dispatcher.assign(shared, cells))
        subgoals = [
            job if self._place_masks[job] & seen else dispatcher.approach[job] for job, seen in zip(jobs, labels)
        ]
        features = tuple(dispatcher.feature_of[subgoal] for subgoal in subgoals)
        return TeamState(shared, tuple(cells), features, jobs, tuple(subgoals))

    def aims(self, state: TeamState) -> list[Aim]:
        shared = self._shared_aims[state.shared]
        if self._dispatcher is None or shared.outcome != UNDER_WAY:
            return [shared] * len(state.cells)
        return [self._aims[site] for site in state.subgoals]

    def caption(self, state: TeamState) -> Caption:
        caption = self.follower.caption(state.shared)
        if self._dispatcher is None:
            return caption
        sites = self._dispatcher.guide.atlas.sites
        return caption._replace(lines=tuple(sites[site].in_words for site in state.subgoals))

    def potentials(self, state: TeamState, lone: Array, gamma: float) -> list[float]:
        """Each agent's Φ: its own trip, and then its share of what a `lone` agent would have left at best."""
        if self._dispatcher is None:
            return [float(lone[state.shared, 0])] * len(state.cells)
        shared = float(lone[state.shared].max()) ** (1 / len(state.cells))
        trips = self._dispatcher.guide.trip_lengths
        return [shared * gamma ** trips[job, cell] for job, cell in zip(state.jobs, state.cells)]
