"""What the side panel says. It follows the labels by itself, so it never lags behind a wrapper."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from cgc_envs.arrays import Memo
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable

if TYPE_CHECKING:
    from cgc_envs.guidance.plan_guide import PlanGuide
    from cgc_envs.guidance.planning.team import Team

Belief = tuple[tuple[str, tuple[tuple[str, float], ...]], ...]


class Caption(NamedTuple):
    heading: str = "Subgoal"
    lines: tuple[str, ...] = ()
    belief: Belief = ()


class Narrator:
    def __init__(self, subject: RewardMachine | Guide, propositions: Propositions) -> None:
        self.guide = None if isinstance(subject, RewardMachine | MachineGuide) else cast("PlanGuide", subject)
        self.machine = subject if isinstance(subject, RewardMachine) else subject.machine
        self._table = MachineTable(self.machine, propositions)
        self._state = self._table.initial
        self._team: Team | None = None
        self._beliefs = Memo(self._belief)
        self._last_belief: Belief = ()

    def read(self, labels: Sequence[int], observations: Sequence[Any], fresh: bool) -> Caption:
        if self.guide and len(labels) > 1:
            if self._team is None:
                from cgc_envs.guidance.planning.team import Dispatcher, Team  # loads SciPy

                self._team = Team(Dispatcher(self.guide), self._table.propositions)
            subgoals = self._team.read(labels, observations, fresh)
            return self._plan_caption(self._team.state, subgoals)
        self._state = self._table.start(*labels) if fresh else self._table.read(self._state, labels)
        if self.guide:
            return self._plan_caption(self._state, [self.guide.subgoal_numbers[self._state]])
        name, counters = self.machine.split(self._table.states[self._state])
        if self.machine.definition.features:
            return Caption("Subgoal", (self.machine.features[self.machine.feature_of[name]].replace("_", " "),))
        return Caption("Machine state", (", ".join([name, *map("{} = {}".format, self.machine.counters, counters)]),))

    def _plan_caption(self, state: int, subgoals: Sequence[int]) -> Caption:
        assert self.guide is not None
        stage = self.guide.plan.stages.get(self.machine.states[state])
        if stage is None:
            return Caption(lines=("done",) * len(subgoals), belief=self._last_belief)
        self._last_belief = self._beliefs[stage.knowledge or self.guide.posterior.ignorance]
        sites = (self.guide.atlas.sites[number] for number in subgoals)
        lines = tuple((site.label or f"go to {site.place}").replace("_", " ") for site in sites)
        return Caption(lines=lines, belief=self._last_belief)

    def _belief(self, knowledge: tuple[int, ...]) -> Belief:
        assert self.guide is not None
        posterior = self.guide.posterior
        rows = posterior.given(knowledge).round(2).tolist()
        return tuple((thing, tuple(zip(posterior.places, row))) for thing, row in zip(posterior.things, rows))
