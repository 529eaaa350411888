"""What the side panel says. It follows the labels by itself, so it never lags behind a wrapper."""

from collections.abc import Sequence
from typing import Any

from cgc_envs.arrays import Memo
from cgc_envs.guidance.follower import Caption
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.guidance.team import TeamFollower
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions


class Narrator:
    def __init__(self, subject: RewardMachine | Guide, propositions: Propositions) -> None:
        self.guide = MachineGuide(subject) if isinstance(subject, RewardMachine) else subject
        self._follower, self._captions = (follower := self.guide.follower(propositions)), Memo(follower.caption)
        self._team: TeamFollower | None = None
        self._state: Any = None

    def read(self, labels: Sequence[int], observations: Sequence[Any], fresh: bool) -> Caption:
        cells, follower = [self.guide.positions.locate(obs, {}) for obs in observations], self._follower
        if len(labels) > 1:
            team = self._team = self._team or TeamFollower(follower)
            self._state = team.start(labels, cells) if fresh else team.move(self._state, labels, cells)
            return team.caption(self._state)
        self._state = follower.start(*labels, *cells) if fresh else follower.move(self._state, *labels, *cells)
        return self._captions[self._state]
