"""Labels for any Gymnasium vector environment."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.machines.propositions import Propositions
from cgc_envs.wrappers.info import LABELS, POSITION, Info
from cgc_envs.wrappers.labelling import SIGHTINGS, LabelFunction, Labeller, Noise, PositionFunction, Rates
from cgc_envs.wrappers.vector.base import EpisodeWrapper, Rows, Transitions, VectorEnv
from cgc_envs.wrappers.vector.batches import seeds_by_row


class _Labelling(EpisodeWrapper):
    propositions: Propositions

    def _masks(self, rows: Rows, actions: Any, obs: Any, info: Info) -> list[int]:
        """The new labels of these rows. With no `actions`, they have just been reset."""
        raise NotImplementedError

    def _label(self, rows: Rows, actions: Any, obs: Any, info: Info) -> None:
        self.add_info(info, rows, {LABELS: self.propositions.array(self._masks(rows, actions, obs, info))})
        for row, board in self._boards_in(rows):
            board.post_labels(self.propositions, [info[LABELS][row]])

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        self._label(rows, None, obs, info)

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        self._label(rows, actions, obs, info)
        return rewards, terminated


class Labels(_Labelling):
    """`cgc_envs.wrappers.Labels` for a vector environment. The functions are given one row at a time."""

    def __init__(
        self,
        env: VectorEnv,
        function: LabelFunction,
        propositions: Iterable[str],
        position: PositionFunction | None = None,
    ) -> None:
        super().__init__(env)
        self._labeller, self._transitions = Labeller(function, propositions, position), Transitions(env)
        self.propositions = self._labeller.propositions

    def _masks(self, rows: Rows, actions: Any, obs: Any, info: Info) -> list[int]:
        entries = [self._labeller.entries(*step) for step in self._transitions.of(rows, actions, obs, info)]
        if self._labeller.position is not None:
            self.add_info(info, rows, {POSITION: np.array([entry[POSITION] for entry in entries])})
        return [entry[LABELS] for entry in entries]


class NoisyLabels(_Labelling):
    """`cgc_envs.wrappers.NoisyLabels` for a vector environment. Each row's noise follows that row's seed."""

    def __init__(self, env: VectorEnv, miss: Rates, false_alarm: Rates = 0, labels: str = SIGHTINGS) -> None:
        super().__init__(env)
        self._noise = Noise(env, miss, false_alarm, labels)
        self.propositions = self._noise.propositions

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        seeds = seeds_by_row(seed, self.num_envs)
        for row in np.flatnonzero((options or {}).get("reset_mask", self._everywhere)).tolist():
            self._noise.seed(seeds[row], row)
        return super().reset(seed=seed, options=options)

    def _masks(self, rows: Rows, actions: Any, obs: Any, info: Info) -> list[int]:
        return list(map(self._noise.apply, info[LABELS][rows].tolist(), self._row_numbers[rows].tolist()))
