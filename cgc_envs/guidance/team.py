"""Following a guide as a team: one shared belief, and a subgoal for each agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import UNDER_WAY, Aim, Caption, Follower, Situation

if TYPE_CHECKING:
    from cgc_envs.guidance.planning.dispatch import Dispatcher


class TeamState(NamedTuple):
    members: tuple[Any, ...]
    """Each agent's state of the lone follower. They all know the same."""
    situation: Situation
    cells: tuple[int, ...]
    features: tuple[int, ...]
    """What each agent is shown, as indices into `TeamFollower.features`."""
    jobs: tuple[int, ...] = ()
    """Each agent's goal in the atlas, if the work is shared out."""
    goals: tuple[int, ...] = ()
    """The goals that they head for just now."""

    def apart(self) -> list["TeamState"]:
        """Each agent as a team of one, which keeps its job."""
        members, situation, *own = self
        return [
            TeamState(members[agent : agent + 1], situation, *(column[agent : agent + 1] for column in own))
            for agent in range(len(members))
        ]

    @staticmethod
    def together(agents: Sequence["TeamState"]) -> "TeamState":
        """The reverse of `apart`."""
        members, situations, *own = zip(*agents)
        return TeamState(sum(members, ()), situations[0], *(sum(column, ()) for column in own))


class TeamFollower:
    """Like a `Follower`, but every argument has an entry for each agent."""

    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self._dispatcher: Dispatcher | None = getattr(follower.guide, "dispatcher", None)
        self.features = self._dispatcher.guide.features.names if self._dispatcher else follower.features
        self._aims, self._moves = Memo(self._aim), Memo(self._move)
        # A large team is seldom in the same state twice, so each agent's part of a move is remembered too.
        self._heard = Memo[tuple[Any, int, int], Any](lambda key: follower.hear(*key))
        self._assigned = Memo[tuple[Any, int], Any](lambda key: follower.assign(*key))
        self._situations, self._roles = Memo(follower.situation), Memo(self._role)

    def start(self, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        return self._moves[None, tuple(labels), tuple(cells)]

    def move(self, state: TeamState, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        return self._moves[state, tuple(labels), tuple(cells)]

    def is_news(self, alone: TeamState, labels: int, cell: int) -> bool:
        """Whether this step of a team of one would change anything for teammates."""
        (member,) = alone.members
        heard = self._heard[member, labels, cell]
        return bool(self.follower.aim(member).outcome != UNDER_WAY or self.follower.share(heard, member) != heard)

    def _move(self, key: tuple[TeamState | None, tuple[int, ...], tuple[int, ...]]) -> TeamState:
        before, labels, cells = key
        follower = self.follower
        if before is None:
            members = [follower.start(labels[0], cells[0])] * len(cells)
        else:  # agents may have left or joined
            members = [before.members[min(agent, len(before.members) - 1)] for agent in range(len(cells))]
        latest = members[0]
        for agent, (seen, cell) in enumerate(zip(labels, cells)):
            if before is not None or (agent and (seen, cell) != (labels[0], cells[0])):
                latest = members[agent] = self._heard[follower.share(members[agent], latest), seen, cell]
        situation = self._situations[latest]
        if (dispatcher := self._dispatcher) is None:
            return TeamState((latest,) * len(cells), situation, cells, (follower.feature(latest),) * len(cells))
        if follower.aim(latest).outcome != UNDER_WAY and before is not None:
            return before._replace(members=(latest,) * len(cells), cells=cells, situation=Situation(-1, b""))
        if before is not None and situation == before.situation and len(cells) == len(before.jobs):
            jobs = before.jobs
        else:
            if not dispatcher.jobs[situation]:  # a lone agent knows how to search afresh
                latest = follower.settle(latest)
                situation = self._situations[latest]
            jobs = dispatcher.assign(situation, cells, fallback=int(follower.aim(latest).goal))
        goals, features = zip(*[self._roles[situation, job, seen] for job, seen in zip(jobs, labels)])
        members = [self._assigned[follower.share(member, latest), goal] for member, goal in zip(members, goals)]
        return TeamState(tuple(members), situation, cells, features, jobs, goals)

    def _role(self, key: tuple[Situation, int, int]) -> tuple[int, int]:
        """The goal and the feature of an agent with this job and these labels."""
        situation, job, labels = key
        assert self._dispatcher is not None
        goal = self._dispatcher.next_goal(job, self.follower.propositions.names(labels))
        return goal, self._dispatcher.feature(situation, goal)

    def aims(self, state: TeamState) -> list[Aim]:
        goals = state.goals or [None] * len(state.cells)
        return [self._aims[member, state.situation.task, goal] for member, goal in zip(state.members, goals)]

    def _aim(self, key: tuple[Any, int, int | None]) -> Aim:
        member, task, goal = key
        shared = Aim(*map(int, self.follower.aim(member)))
        if self._dispatcher is None or goal is None or shared.outcome != UNDER_WAY:
            return shared
        guide = self._dispatcher.guide
        return guide.aim_at(goal, int(guide.atlas.field_of[task, goal]), self.follower.propositions)

    def caption(self, state: TeamState) -> Caption:
        caption = self.follower.caption(state.members[0])
        if self._dispatcher is None or self.aims(state)[0].outcome != UNDER_WAY:
            return caption
        return caption._replace(lines=tuple(self._dispatcher.guide.atlas.goals[goal].in_words for goal in state.goals))

    def potentials(self, state: TeamState, lone: Array, gamma: float) -> list[float]:
        """Each agent's Φ: its own trip, and then its share of what a `lone` agent would have left at best."""
        if self._dispatcher is None:
            return [float(lone[state.members[0], cell]) for cell in state.cells]
        shared = float(lone[state.members[0]].max()) ** (1 / len(state.cells))
        guide = self._dispatcher.guide
        fields = guide.atlas.field_of[max(state.situation.task, 0), list(state.jobs)]
        return [shared * gamma ** guide.trips[field, cell] for field, cell in zip(fields, state.cells)]
