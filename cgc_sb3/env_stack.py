"""What an agent plays in: a world, the machine that it is shown, and its shaping."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym

import cgc_envs
from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.lookup import narrate
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation, RewardMachineTask


@dataclass(frozen=True)
class EnvStack:
    env_id: str
    env_args: dict[str, Any] = field(default_factory=dict)
    guide: Guide | None = None
    shaping: str = "none"
    gamma: float = 0.99
    n_agents: int | None = None

    @cached_property
    def task(self) -> RewardMachine | None:
        """The machine that pays in the world's place, if any."""
        return world_of(self.env_id, **self.env_args)[1]

    def single(self) -> Any:
        return self._dress(gym.make(full_id(self.env_id), **self._bare_args))

    def batch(self, size: int, render_mode: str | None = None, autoreset_mode: str = "Disabled") -> Any:
        """A Gymnasium vector environment of `size` worlds, with a row for each agent."""
        arguments = {**self._bare_args, "render_mode": render_mode}
        if self.n_agents is not None:
            return TeamBatch(
                [self._dress(cgc_envs.parallel_env(self.env_id, self.n_agents, **arguments)) for _ in range(size)]
            )
        return self._dress(gym.make_vec(full_id(self.env_id), size, autoreset_mode=autoreset_mode, **arguments))

    @property
    def _bare_args(self) -> dict[str, Any]:
        # The task goes on as a wrapper, whose infos are what counterfactual replay reads.
        return {**self.env_args, "task": None}

    def _dress(self, env: Any) -> Any:
        guide = self.guide
        if self.task is not None:
            env = RewardMachineTask(env, self.task)
        if guide is None:
            return env
        if self.n_agents is not None and not isinstance(guide, MachineGuide):
            from cgc_envs.teams import SubgoalObservation  # loads PettingZoo

            env = SubgoalObservation(env, guide)
        elif guide.machine != self.task:
            env = RewardMachineObservation(env, guide.machine)
            narrate(env, guide)
        return env if self.shaping == "none" else GuidedShaping(env, guide, self.gamma, self.shaping)
