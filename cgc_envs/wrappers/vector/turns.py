"""Several tasks on a Gymnasium vector environment. Each row takes its own turns."""

from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.wrappers.info import LABELS, TASK, Info
from cgc_envs.wrappers.turns import Rota, without_task
from cgc_envs.wrappers.vector.base import EpisodeWrapper, Rows, VectorEnv
from cgc_envs.wrappers.vector.batches import seeds_by_row


class TakeTurns(EpisodeWrapper):
    """`cgc_envs.wrappers.turns.TakeTurns` for a vector environment."""

    def __init__(self, env: VectorEnv, names: list[str]) -> None:
        super().__init__(env)
        self.rota, self._turns = Rota(env, names), np.full(env.num_envs, -1)
        self.task_names, self.propositions = self.rota.names, self.rota.propositions
        self._seeds: list[int | None] = [None] * env.num_envs
        self._options: Info | None = None
        if hasattr(env, "end_episodes"):  # one of our worlds, which then takes no spare step when a task ends
            self.end_episodes = self._end_episodes

    def _end_episodes(self, mask: Array) -> None:
        self.env.end_episodes(mask)  # type: ignore[attr-defined]
        self._ended, self._inner_ended = self._ended | mask, self._inner_ended | mask

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._seeds, self._options = seeds_by_row(seed, self.num_envs), options
        try:
            return super().reset(seed=seed, options=without_task(options))
        finally:  # an automatic reset has neither
            self._seeds, self._options = [None] * self.num_envs, None

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        for row in self._row_numbers[rows].tolist():
            self._turns[row] = self.rota.next_turn(self._turns[row], self._seeds[row], self._options)
        labels = list(map(self.rota.announce, info[LABELS][rows].tolist(), self._turns[rows].tolist()))
        self.add_info(info, rows, {LABELS: self.propositions.array(labels), TASK: self._turns[rows].copy()})

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        self.add_info(info, rows, {TASK: self._turns[rows].copy()})
        return rewards, terminated
