"""A fast form of `RewardMachineTask` for our own worlds."""

from dataclasses import dataclass
from typing import Any

from cgc_envs.arrays import Array, Memo
from cgc_envs.envs.single import WorldEnv
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers import RewardMachineTask
from cgc_envs.wrappers.base import Step
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info


@dataclass(frozen=True, slots=True)
class _WholeStep:
    state: int
    labels: int
    obs: Array
    reward: float
    terminated: bool
    info: Info


class OwnTask(RewardMachineTask):
    """The task that an ID's entry point adds. The ID's arguments say how to remake it, and a spec must stay JSON."""

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.unwrapped.spec


class WorldTask(OwnTask):
    """`RewardMachineTask` directly on a world, whose steps are few enough to remember whole."""

    env: WorldEnv

    def __init__(self, env: WorldEnv, machine: RewardMachine) -> None:
        super().__init__(env, machine)
        self._whole_steps = Memo(self._whole_step)
        self._remembers = self.env is env and not self._boards and not self._reader.calls_functions

    def _whole_step(self, key: tuple[int, int, int]) -> _WholeStep:
        state, previous_labels, outcome = key
        world = self.env.simulator.steps[outcome]
        info: Info = {LABELS: world.labels, IS_SUCCESS: world.success}
        step = self._reader.step(state, None, None, world.obs, world.terminated, info)
        obs = self.encoding.join(world.obs, self._templates[step.state])
        info = self._step_info(info, step.entries, previous_labels)
        return _WholeStep(step.state, world.labels, obs, step.reward, step.terminated, info)

    def step(self, action: Any) -> Step:
        if not self._remembers:
            return super().step(action)
        self._previous_state = self._state
        step = self._whole_steps[self._state, self._labels, self.env.advance(action)]
        self._state, self._labels, self._last_info = step.state, step.labels, step.info
        self._states_met[self._state] = None
        return step.obs.copy(), step.reward, step.terminated, False, step.info.copy()
