"""The one place that stacks wrappers on an environment: what a guide shows the agent, and the shaping."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Self

import gymnasium as gym
from gymnasium.wrappers import FlattenObservation, FrameStackObservation

import cgc_envs
from cgc_envs.envs.registry import world_of
from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_envs.lookup import find_attribute, layers
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers import (
    GuidedShaping,
    NoisyLabels,
    RewardMachineObservation,
    RewardMachineTask,
    SubgoalObservation,
)
from cgc_envs.wrappers.advice import GuideAdvice
from cgc_envs.wrappers.board import Board
from cgc_sb3.environments import display_name, has_roles, is_ours, is_team, make


def showing_roles(team: Any) -> Any:
    """A parallel environment whose agents are shown their numbers, if each has a machine of its own."""
    from cgc_envs.wrappers.parallel import AgentObservation  # loads PettingZoo

    is_shown = any(isinstance(layer, AgentObservation) for layer in layers(team))
    return team if is_shown or find_attribute(team, "projections") is None else AgentObservation(team)


@dataclass(frozen=True)
class EnvStack:
    """All that it takes to make an agent's environment, alone or in a batch.

    :param env_id: From `environments.full_id`.
    :param env_args: Its arguments, as for `gym.make`.
    :param guide: What the agent is shown, and what shapes its reward.
    :param shaping: A mode of `GuidedShaping`, or "none".
    :param gamma: The learner's discount, for the shaping.
    :param n_agents: The size of a team, or None for a lone agent.
    :param replays_states: Whether the learner replays steps under other states, and so needs the guide's machine.
    :param miss: For `NoisyLabels`.
    :param false_alarm: For `NoisyLabels`.
    :param frames: How many of its latest observations a lone agent is shown.
    :param task: A machine that pays in place of an environment that is no `World`. A world takes it in `env_args`.
    :param shows_advice: Whether the agent is shown the guide's action in place of its subgoal.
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
    task: RewardMachine | None = None
    shows_advice: bool = False

    def __post_init__(self) -> None:
        if is_ours(self.env_id):
            if "n_agents" in self.env_args:
                raise InputError("give the size of the team with --agents, and not as an argument of the world")
            world_of(self.env_id, **self.env_args)  # it refuses the arguments by which `gym.make` would import a module
        if has_roles(self.env_id) and (self.miss or self.false_alarm or self.shaping not in ("none", "progress")):
            raise InputError(f"{self.env_id} has no sightings to miss, and its only shaping is progress")

    @property
    def _needs_machine(self) -> bool:
        return self.replays_states or self.shaping in ("potential", "paper")

    def unshaped(self) -> Self:
        """The same observations, with the task's own reward."""
        return replace(self, shaping="none", replays_states=self._needs_machine)

    def with_arguments(self, env_args: dict[str, Any]) -> Self:
        """The same with some of the environment's arguments changed, as long as an agent would still fit it."""
        changed = replace(self, env_args=self.env_args | env_args)
        with closing(self.batch(1)) as old, closing(changed.batch(1)) as new:
            if (old.observation_space, old.action_space) != (new.observation_space, new.action_space):
                raise InputError("with these arguments the observations or the actions no longer fit the agent")
        return changed

    def single(self, render_mode: str | None = None) -> Any:
        """A Gymnasium environment, or for a team a PettingZoo parallel one."""
        env = self._wrap(self._bare(render_mode))
        if is_team(self.env_id):
            return showing_roles(env)
        if self.frames > 1:
            return FlattenObservation(FrameStackObservation(env, self.frames))
        return FlattenObservation(env) if isinstance(env.observation_space, gym.spaces.Tuple) else env  # for SB3

    def batch(self, size: int, render_mode: str | None = None, autoreset_mode: str = "Disabled") -> Any:
        """A Gymnasium vector environment of `size` copies, with a row for each agent."""
        if self.n_agents is not None or is_team(self.env_id):
            return self._teams(size, render_mode)
        if self.frames > 1 or not is_ours(self.env_id):
            return gym.vector.SyncVectorEnv([lambda: self.single(render_mode)] * size, autoreset_mode=autoreset_mode)
        arguments = {**self.env_args, "render_mode": render_mode, "autoreset_mode": autoreset_mode}
        return self._wrap(gym.make_vec(self.env_id, size, **arguments))

    def _teams(self, size: int, render_mode: str | None) -> Any:
        from cgc_envs.teams import native_teams  # loads PettingZoo
        from cgc_envs.wrappers.vector.team import OwnProgress, TeamMachine, TeamShaping, TeamSubgoals

        guide, env = self.guide, None
        if is_ours(self.env_id) and not (render_mode or self.miss or self.false_alarm):
            env = native_teams(self.env_id, size, self.n_agents, **self.env_args)
        if env is None or getattr(find_attribute(env, "machine"), "reward_functions", None):
            env, guide = TeamBatch([self.single(render_mode) for _ in range(size)]), None
        if has_roles(self.env_id):
            return env if self.shaping == "none" else OwnProgress(env)
        if guide is None:
            return env
        if guide.has_subgoals:
            env = TeamSubgoals(env, guide)
        elif guide.machine != find_attribute(env, "machine"):
            env = TeamMachine(env, guide.machine)
        return env if self.shaping == "none" else TeamShaping(env, guide, self.gamma, self.shaping)

    def _bare(self, render_mode: str | None) -> Any:
        if has_roles(self.env_id) or (is_ours(self.env_id) and self.n_agents is not None):
            return cgc_envs.parallel_env(self.env_id, self.n_agents, render_mode, **self.env_args)
        env, name = make(self.env_id, self.env_args, render_mode), display_name(self.env_id)
        team_size = len(env.possible_agents) if is_team(self.env_id) else None
        if self.n_agents not in (None, team_size):
            raise InputError(f"{name} is for {team_size or 1}, not for a team of {self.n_agents}")
        if render_mode and not hasattr(env.unwrapped, "boards"):
            env.unwrapped.boards = [Board(lambda: None)]  # where the wrappers post what the side panel shows
        if self.task is None:
            return env
        if find_attribute(env, "machine_pays"):
            raise InputError(f"{name} has a task machine already, so it takes no --task")
        return RewardMachineTask(env, self.task)

    def _wrap(self, env: Any) -> Any:
        guide = self.guide
        if self.miss or self.false_alarm:
            env = NoisyLabels(env, self.miss, self.false_alarm)
        if guide is None or has_roles(self.env_id):  # each role is shown its share of the task already
            return env
        if self.shows_advice:
            return GuideAdvice(env, guide)
        guide.check_fit(env)
        shows_machine = not guide.has_subgoals or (self._needs_machine and self.n_agents is None)
        if shows_machine and guide.machine != find_attribute(env, "machine"):  # a task that pays is shown already
            env = RewardMachineObservation(env, guide.machine)
        if not shows_machine or env.render_mode:  # above the machine, it only puts the belief in the side panel
            env = SubgoalObservation(env, guide)
        return env if self.shaping == "none" else GuidedShaping(env, guide, self.gamma, self.shaping)
