"""Labels for any PettingZoo parallel environment. Each agent has its own."""

from collections.abc import Iterable

from cgc_envs.machines.propositions import Propositions
from cgc_envs.wrappers.base import kept
from cgc_envs.wrappers.info import LABELS, Info
from cgc_envs.wrappers.labelling import SIGHTINGS, LabelFunction, Labeller, Noise, PositionFunction, Rates
from cgc_envs.wrappers.parallel.base import ByAgent, JointStep, Parallel, TeamWrapper


class _Labelling(TeamWrapper):
    propositions: Propositions

    def _entries(self, agent: object, action: object, obs: object, info: Info) -> Info:
        """What one agent's `info` gains. With no `action`, its episode has just begun."""
        raise NotImplementedError

    def _label(self, agents: list[object], actions: ByAgent, obs: ByAgent, infos: ByAgent) -> None:
        for agent in agents:
            info = infos.get(agent, {})
            infos[agent] = info | self._entries(agent, actions.get(agent), obs[agent], info)
        for board in self._boards:
            board.post_labels(self.propositions, [infos[agent][LABELS] for agent in agents])

    def begin(self, agents: list[object], obs: ByAgent, infos: ByAgent) -> None:
        self._label(agents, {}, obs, infos)

    def advance(self, agents: list[object], actions: ByAgent, step: JointStep) -> None:
        self._label(agents, actions, step.obs, step.infos)


class Labels(_Labelling):
    """`cgc_envs.wrappers.Labels` for a parallel environment. The functions are given one agent at a time."""

    def __init__(
        self,
        env: Parallel,
        function: LabelFunction,
        propositions: Iterable[str],
        position: PositionFunction | None = None,
    ) -> None:
        super().__init__(env)
        self._labeller = Labeller(function, propositions, position)
        self.propositions = self._labeller.propositions
        self._obs: ByAgent = {}

    def begin(self, agents: list[object], obs: ByAgent, infos: ByAgent) -> None:
        self._obs = {}
        super().begin(agents, obs, infos)

    def _entries(self, agent: object, action: object, obs: object, info: Info) -> Info:
        before, self._obs[agent] = self._obs.get(agent), kept(obs)
        return self._labeller.entries(before, action, obs, info)


class NoisyLabels(_Labelling):
    """`cgc_envs.wrappers.NoisyLabels` for a parallel environment. Each agent errs on its own."""

    def __init__(self, env: Parallel, miss: Rates, false_alarm: Rates = 0, labels: str = SIGHTINGS) -> None:
        super().__init__(env)
        self._noise = Noise(env, miss, false_alarm, labels)
        self.propositions = self._noise.propositions

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        self._noise.seed(seed)
        return super().reset(seed, options)

    def _entries(self, agent: object, action: object, obs: object, info: Info) -> Info:
        return {LABELS: self._noise.apply(info[LABELS])}
