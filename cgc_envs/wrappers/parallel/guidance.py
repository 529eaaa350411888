"""A guide for a team: one shared belief, and a subgoal for each agent."""

from typing import Any

from gymnasium import spaces

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, TEAM_MODES, choose_mode
from cgc_envs.guidance.team import TeamFollower, TeamState, team_follower
from cgc_envs.lookup import layers, propositions_of
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.following import check_guide, shaping_for, shown_follower
from cgc_envs.wrappers.info import CELL, LABELS, PREVIOUS_CELL, TASK_REWARD
from cgc_envs.wrappers.parallel.base import ByAgent, JointStep, Parallel, TeamWrapper


class _Following(TeamWrapper):
    """Keeps a team follower's state."""

    _state: TeamState

    def __init__(self, env: Parallel, team: TeamFollower) -> None:
        super().__init__(env)
        self.guide, self.team = team.follower.guide, team

    def _follow(self, agents: list[Any], obs: ByAgent, infos: ByAgent, fresh: bool) -> None:
        labels, locate = [infos[agent][LABELS] for agent in agents], self.guide.positions.locate
        cells = [locate(obs[agent], infos[agent]) for agent in agents]
        self._state = self.team.start(labels, cells) if fresh else self.team.move(self._state, labels, cells)
        for board in self._boards:
            board.post_caption(self.team.caption(self._state), self.guide.has_subgoals)


def _showing(env: Parallel, guide: Guide) -> "SubgoalObservation | None":
    """The wrapper that shows this guide's subgoals, if there is one."""
    return next((each for each in layers(env) if isinstance(each, SubgoalObservation) and each.guide is guide), None)


class SubgoalObservation(_Following):
    """`cgc_envs.wrappers.SubgoalObservation` for a parallel environment. Each agent is shown its own subgoal."""

    def __init__(self, env: Parallel, guide: Guide) -> None:
        shown = shown_follower(env, guide)
        self.follower = shown or guide.follower(propositions_of(env))
        super().__init__(env, team_follower(self.follower))
        # The team's one machine does not tell an agent which subgoal is its own.
        self._is_shown = bool(_showing(env, guide) if guide.has_subgoals else shown)
        self._encodings = Memo(self._encoding)

    def _encoding(self, agent: Any) -> Encoding:
        return Encoding(self.env.observation_space(agent), len(self.team.features))

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self.env.observation_space(agent) if self._is_shown else self._encodings[agent].space

    def begin(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        self._follow(agents, obs, infos, fresh=True)
        self._show(agents, obs)

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        self._follow(agents, step.obs, step.infos, fresh=False)
        self._show(agents, step.obs)

    def _show(self, agents: list[Any], obs: ByAgent) -> None:
        if not self._is_shown:
            for agent, feature in zip(agents, self._state.features):
                obs[agent] = self._encodings[agent].join_feature(obs[agent], feature)


class GuidedShaping(_Following):
    """`cgc_envs.wrappers.GuidedShaping` for a parallel environment, in the `progress` or `potential` mode.

    With a guide from data, each agent is shaped towards its own subgoal, and is shown it if it was not yet.
    """

    def __init__(
        self,
        env: Parallel,
        guide: Guide,
        gamma: float | None = None,
        mode: str | None = None,
        bonus: float = NAVIGATION_BONUS,
    ) -> None:
        check_choice("shaping mode for a team", choose_mode(mode, gamma), TEAM_MODES)
        check_guide(env, guide)
        if guide.has_subgoals and _showing(env, guide) is None:
            env = SubgoalObservation(env, guide)
        self.shaping, shown = shaping_for(env, guide, gamma, mode, bonus), _showing(env, guide)
        self._shown = shown if shown and shown.follower is self.shaping.follower else None
        super().__init__(env, self._shown.team if self._shown else team_follower(self.shaping.follower))
        self._cells: ByAgent = {}

    def _follow(self, agents: list[Any], obs: ByAgent, infos: ByAgent, fresh: bool) -> None:
        if self._shown:  # it has just done the same work
            self._state = self._shown._state
        else:
            super()._follow(agents, obs, infos, fresh)

    def begin(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        self._follow(agents, obs, infos, fresh=True)
        self._cells = dict(zip(agents, self._state.cells))
        for agent in agents:
            infos[agent][CELL] = self._cells[agent]

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        if self.guide.has_subgoals and agents != list(self._cells):
            raise InputError("an agent has joined or left, but shaping towards subgoals needs a fixed team")
        before, rewards, infos = self._state, step.rewards, step.infos
        self._follow(agents, step.obs, infos, fresh=False)
        labels, ended = [infos[agent][LABELS] for agent in agents], [step.terminated[agent] for agent in agents]
        paid = [float(rewards[agent]) for agent in agents]
        shares = self.shaping.added_for_team(self.team, before, self._state, labels, ended, paid)
        for agent, added, cell in zip(agents, shares, self._state.cells):
            info, reward = infos[agent], float(rewards[agent])
            info[TASK_REWARD], info[CELL], info[PREVIOUS_CELL] = reward, cell, self._cells.get(agent, cell)
            rewards[agent], self._cells[agent] = reward + added, cell
