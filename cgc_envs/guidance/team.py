"""Following a guide as a team: one shared belief, and a subgoal for each agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import UNDER_WAY, Aim, Caption, Follower, Situation

if TYPE_CHECKING:
    from cgc_envs.guidance.plan_guide import PlanGuide


class TeamState(NamedTuple):
    members: tuple[Any, ...]
    """Each agent's state of the lone follower. They all know the same."""
    situation: Situation
    cells: tuple[int, ...]
    features: tuple[int, ...]
    """What each agent is shown, as indices into `TeamFollower.features`."""
    jobs: tuple[int, ...] = ()
    """Each agent's goal in `guide.paths`, if the work is shared out."""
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


TeamStep = tuple[TeamState | None, tuple[int, ...], tuple[int, ...]]
"""The state before, or None at a reset; and each agent's labels and cell."""


class TeamFollower:
    """Like a `Follower`, but every argument has an entry for each agent. All agents have the same subgoal."""

    def __init__(self, follower: Follower) -> None:
        self.follower, self.features = follower, follower.features
        self._aims, self._moves = Memo(self._aim), Memo(self._move)
        # A large team is seldom in the same state twice, so each agent's part of a move is remembered too.
        self._heard = Memo[tuple[Any, int, int], Any](lambda key: follower.hear(*key))
        self._situations = Memo(follower.situation)

    def start(self, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        return self._moves[None, tuple(labels), tuple(cells)]

    def move(self, state: TeamState, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        return self._moves[state, tuple(labels), tuple(cells)]

    def is_news(self, alone: TeamState, labels: int, cell: int) -> bool:
        """Whether this step of a team of one would change anything for teammates."""
        (member,) = alone.members
        heard = self._heard[member, labels, cell]
        return bool(self.follower.aim(member).outcome != UNDER_WAY or self.follower.share(heard, member) != heard)

    def _listen(self, step: TeamStep) -> tuple[list[Any], Any]:
        """Each agent's state once it has heard of those before it, and the state that has heard of all."""
        before, labels, cells = step
        if before is None:
            members = [self.follower.start(labels[0], cells[0])] * len(cells)
        else:  # agents may have left or joined
            members = [before.members[min(agent, len(before.members) - 1)] for agent in range(len(cells))]
        latest = members[0]
        for agent, (seen, cell) in enumerate(zip(labels, cells)):
            if before is not None or (agent and (seen, cell) != (labels[0], cells[0])):
                latest = members[agent] = self._heard[self.follower.share(members[agent], latest), seen, cell]
        return members, latest

    def _move(self, step: TeamStep) -> TeamState:
        (_, latest), (_, _, cells) = self._listen(step), step
        features = (self.follower.feature(latest),) * len(cells)
        return TeamState((latest,) * len(cells), self._situations[latest], cells, features)

    def aims(self, state: TeamState) -> list[Aim]:
        return [self._aims[member] for member in state.members]

    def _aim(self, member: Any) -> Aim:
        return Aim(*map(int, self.follower.aim(member)))

    def caption(self, state: TeamState) -> Caption:
        return self.follower.caption(state.members[0])

    def potentials(self, state: TeamState, lone: Array, gamma: float) -> list[float]:
        """Each agent's Φ, given that of a `lone` agent by state and cell."""
        return [float(lone[state.members[0], cell]) for cell in state.cells]


class DividedTeam(TeamFollower):
    """A team that shares out the search for hidden things, so that each agent has a subgoal of its own."""

    def __init__(self, follower: Follower) -> None:
        super().__init__(follower)
        self._guide = cast("PlanGuide", follower.guide)
        self._dispatcher, self.features = self._guide.dispatcher, self._guide.features.names
        self._assigned = Memo[tuple[Any, int], Any](lambda key: follower.assign(*key))
        self._roles, self._own_aims = Memo(self._role), Memo(self._own_aim)

    def _move(self, step: TeamStep) -> TeamState:
        (members, latest), (before, labels, cells) = self._listen(step), step
        follower, situation = self.follower, self._situations[latest]
        if follower.aim(latest).outcome != UNDER_WAY and before is not None:
            return before._replace(members=(latest,) * len(cells), cells=cells, situation=Situation(-1, b""))
        if before is not None and situation == before.situation and len(cells) == len(before.jobs):
            jobs = before.jobs
        else:
            if not self._dispatcher.jobs[situation]:  # a lone agent knows how to search afresh
                latest = follower.settle(latest)
                situation = self._situations[latest]
            jobs = self._dispatcher.assign(situation, cells, fallback=int(follower.aim(latest).goal))
        goals, features = zip(*[self._roles[situation, job, seen] for job, seen in zip(jobs, labels)])
        members = [self._assigned[follower.share(member, latest), goal] for member, goal in zip(members, goals)]
        return TeamState(tuple(members), situation, cells, features, jobs, goals)

    def _role(self, key: tuple[Situation, int, int]) -> tuple[int, int]:
        """The goal and the feature of an agent with this job and these labels."""
        situation, job, labels = key
        goal = self._dispatcher.next_goal(job, self.follower.propositions.names(labels))
        return goal, self._dispatcher.feature(situation, goal)

    def aims(self, state: TeamState) -> list[Aim]:
        return [self._own_aims[member, state.situation.task, goal] for member, goal in zip(state.members, state.goals)]

    def _own_aim(self, key: tuple[Any, int, int]) -> Aim:
        member, task, goal = key
        if self._aims[member].outcome != UNDER_WAY:
            return self._aims[member]
        return self._guide.aim_at(goal, int(self._guide.paths.field_of[task, goal]), self.follower.propositions)

    def caption(self, state: TeamState) -> Caption:
        caption = super().caption(state)
        if self.aims(state)[0].outcome != UNDER_WAY:
            return caption
        return caption._replace(lines=tuple(self._guide.paths.goals[goal].in_words for goal in state.goals))

    def potentials(self, state: TeamState, lone: Array, gamma: float) -> list[float]:
        """Each agent's Φ: its own trip, and then its share of what a `lone` agent would have left at best."""
        shared = float(lone[state.members[0]].max()) ** (1 / len(state.cells))
        fields = self._guide.paths.field_of[max(state.situation.task, 0), list(state.jobs)]
        return [shared * gamma ** self._guide.trips[field, cell] for field, cell in zip(fields, state.cells)]


def team_follower(follower: Follower) -> TeamFollower:
    """What follows the same guide as a team. Only a guide to hidden things has work to share out."""
    return DividedTeam(follower) if hasattr(follower.guide, "dispatcher") else TeamFollower(follower)
