"""The one place that stacks wrappers on a world: what a guide shows the agent, and the shaping."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import gymnasium as gym
from gymnasium.wrappers import FlattenObservation, FrameStackObservation

import cgc_envs
from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_envs.lookup import find_attribute
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers import GuidedShaping, NoisyLabels, RewardMachineObservation, SubgoalObservation


def has_machine(guide: Guide) -> bool:
    """Whether the guide's plan is a finite machine."""
    try:
        return guide.machine is not None
    except InputError:
        return False


@dataclass(frozen=True)
class EnvStack:
    """All that it takes to make an agent's environment, alone or in a batch.

    :param env_id: The world's ID.
    :param env_args: Its arguments, as for `gym.make`.
    :param guide: What the agent is shown, and what shapes its reward.
    :param shaping: A mode of `GuidedShaping`, or "none".
    :param gamma: The learner's discount, for the shaping.
    :param n_agents: The size of a team, or None for a lone agent.
    :param replays_states: Whether the learner replays steps under other states, and so needs the guide's machine.
    :param miss: For `NoisyLabels`.
    :param false_alarm: For `NoisyLabels`.
    :param frames: How many of its latest observations a lone agent is shown.
    """

    env_id: str
    env_args: dict[str, Any] = field(default_factory=dict)
    guide: Guide | None = None
    shaping: str = "none"
    gamma: float = 0.99
    n_agents: int | None = None
    replays_states: bool = False
    miss: float = 0.0
    false_alarm: float = 0.0
    frames: int = 1

    def __post_init__(self) -> None:
        world_of(self.env_id, **self.env_args)  # it refuses the arguments by which `gym.make` would import a module

    @property
    def task(self) -> RewardMachine | None:
        """The machine that pays in the world's place, if any."""
        return world_of(self.env_id, **self.env_args)[1]

    @property
    def _needs_machine(self) -> bool:
        return self.replays_states or self.shaping in ("potential", "paper")

    def unshaped(self) -> Self:
        """The same observations, with the task's own reward."""
        return replace(self, shaping="none", replays_states=self._needs_machine)

    def single(self, render_mode: str | None = None) -> Any:
        """A Gymnasium environment."""
        env = self._wrap(gym.make(full_id(self.env_id), **self.env_args, render_mode=render_mode))
        return env if self.frames == 1 else FlattenObservation(FrameStackObservation(env, self.frames))

    def batch(self, size: int, render_mode: str | None = None, autoreset_mode: str = "Disabled") -> Any:
        """A Gymnasium vector environment of `size` worlds, with a row for each agent."""
        if self.frames > 1:
            return gym.vector.SyncVectorEnv([lambda: self.single(render_mode)] * size, autoreset_mode=autoreset_mode)
        arguments = {**self.env_args, "render_mode": render_mode}
        if self.n_agents is not None:
            teams = (cgc_envs.parallel_env(self.env_id, self.n_agents, **arguments) for _ in range(size))
            return TeamBatch(list(map(self._wrap, teams)))
        return self._wrap(gym.make_vec(full_id(self.env_id), size, autoreset_mode=autoreset_mode, **arguments))

    def _wrap(self, env: Any) -> Any:
        guide = self.guide
        if self.miss or self.false_alarm:
            env = NoisyLabels(env, self.miss, self.false_alarm)
        if guide is None:
            return env
        guide.check_fit(env)
        shows_machine = not guide.has_subgoals or (self._needs_machine and self.n_agents is None)
        if shows_machine and guide.machine != find_attribute(env, "machine"):  # a task that pays is shown already
            env = RewardMachineObservation(env, guide.machine)
        if not shows_machine or env.render_mode:  # above the machine, it only puts the belief in the side panel
            env = SubgoalObservation(env, guide)
        return env if self.shaping == "none" else GuidedShaping(env, guide, self.gamma, self.shaping)
