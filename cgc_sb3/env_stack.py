"""The one place that stacks wrappers on a world: its task, what a guide shows the agent, and the shaping."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym

import cgc_envs
from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation, RewardMachineTask, SubgoalObservation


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
    """

    env_id: str
    env_args: dict[str, Any] = field(default_factory=dict)
    guide: Guide | None = None
    shaping: str = "none"
    gamma: float = 0.99
    n_agents: int | None = None
    replays_states: bool = False

    @cached_property
    def task(self) -> RewardMachine | None:
        """The machine that pays in the world's place, if any."""
        return world_of(self.env_id, **self.env_args)[1]

    def single(self) -> Any:
        """A Gymnasium environment."""
        return self._wrap(gym.make(full_id(self.env_id), **self._world_args))

    def batch(self, size: int, render_mode: str | None = None, autoreset_mode: str = "Disabled") -> Any:
        """A Gymnasium vector environment of `size` worlds, with a row for each agent."""
        arguments = {**self._world_args, "render_mode": render_mode}
        if self.n_agents is not None:
            return TeamBatch(
                [self._wrap(cgc_envs.parallel_env(self.env_id, self.n_agents, **arguments)) for _ in range(size)]
            )
        return self._wrap(gym.make_vec(full_id(self.env_id), size, autoreset_mode=autoreset_mode, **arguments))

    @cached_property
    def _world_args(self) -> dict[str, Any]:
        world_of(self.env_id, **self.env_args)  # it refuses the arguments by which `gym.make` would import a module
        # The task goes on as a wrapper, whose infos are what counterfactual replay reads.
        return {**self.env_args, "task": None}

    def _wrap(self, env: Any) -> Any:
        if self.task is not None:
            env = RewardMachineTask(env, self.task)
        if self.guide is not None:
            env = self._show(env, self.guide)
        if self.guide is not None and self.shaping != "none":
            env = GuidedShaping(env, self.guide, self.gamma, self.shaping)
        return env

    def _show(self, env: Any, guide: Guide) -> Any:
        if guide.has_subgoals and self.n_agents is not None:
            return SubgoalObservation(env, guide)
        guide.check_fit(env)
        if guide.machine != self.task:  # the task is shown already
            env = RewardMachineObservation(env, guide.machine)
            if env.render_mode:  # for the belief in the side panel
                env = SubgoalObservation(env, guide)
        return env
