"""A guide on a Gymnasium vector environment."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.follower import UNKNOWN_ACTION, Follower
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS
from cgc_envs.lookup import propositions_of
from cgc_envs.wrappers.advice import Adviser
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.following import has_discrete_actions, shaping_for, shown_follower
from cgc_envs.wrappers.info import CELL, JUDGED_ACTION, LABELS, POSITION, PREVIOUS_CELL, TASK_REWARD, Info
from cgc_envs.wrappers.vector.base import EpisodeWrapper, Rows, VectorEnv


class _Following(EpisodeWrapper):
    """Keeps a follower's state, and the guide's cell, for each row."""

    def __init__(self, env: VectorEnv, follower: Follower) -> None:
        super().__init__(env)
        self.guide, self._follower = follower.guide, follower
        self._states, self._cells = np.full(env.num_envs, None), np.zeros(env.num_envs, np.int64)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        cells = self._locate(rows, obs, info)
        self._enter(rows, map(self._follower.start, info[LABELS][rows].tolist(), cells.tolist()), cells)

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        cells = self._locate(rows, obs, info)
        states = map(self._follower.move, self._states[rows], info[LABELS][rows].tolist(), cells.tolist())
        self._enter(rows, states, cells)
        return rewards, terminated

    def _locate(self, rows: Rows, obs: Any, info: Info) -> Array:
        if POSITION in info and not isinstance(rows, slice):  # the other rows may have none
            info = {POSITION: info[POSITION][np.where(info["_" + POSITION], self._row_numbers, rows[0])]}
        return self.guide.positions.locate_batch(obs, info, self.num_envs)[rows]

    def _enter(self, rows: Rows, states: Iterable[Any], cells: Array) -> None:
        self._states[rows], self._cells[rows] = np.fromiter(states, object), cells
        for row, board in self._boards_in(rows):
            board.post_caption(self._follower.caption(self._states[row]), self.guide.has_subgoals)


class SubgoalObservation(_Following):
    """`cgc_envs.wrappers.SubgoalObservation` for a vector environment."""

    def __init__(self, env: VectorEnv, guide: Guide) -> None:
        shown = shown_follower(env, guide)
        self.follower = shown or guide.follower(propositions_of(env))
        super().__init__(env, self.follower)
        self.encoding = None if shown else Encoding(env.single_observation_space, len(self.follower.features))
        if self.encoding:
            self._set_observation_space(self.encoding.space)

    def observe(self, obs: Any) -> Any:
        if self.encoding is None:
            return obs
        features = np.fromiter(map(self.follower.feature, self._states), np.int64)
        return self.encoding.join_batch(obs, self.encoding.suffix.encode(features))


class GuideAdvice(_Following):
    """`cgc_envs.wrappers.advice.GuideAdvice` for a vector environment."""

    def __init__(self, env: VectorEnv, guide: Guide) -> None:
        self._adviser = Adviser(env, guide)
        super().__init__(env, self._adviser.follower)
        self._encoding = Encoding(env.single_observation_space, self._adviser.n_actions)
        self._set_observation_space(self._encoding.space)
        self._visits = [Counter[Any]() for _ in range(env.num_envs)]

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        super().begin(rows, obs, info)
        for row in self._row_numbers[rows]:
            self._visits[row].clear()

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._adviser.seed(seed)
        return super().reset(seed=seed, options=options)

    def observe(self, obs: Any) -> Any:
        actions = np.fromiter(map(self._adviser.advise, self._states, self._cells.tolist(), self._visits), np.int64)
        return self._encoding.join_batch(obs, self._encoding.suffix.encode(actions))


class GuidedShaping(_Following):
    """`cgc_envs.wrappers.GuidedShaping` for a vector environment."""

    def __init__(
        self,
        env: VectorEnv,
        guide: Guide,
        gamma: float | None = None,
        mode: str | None = None,
        bonus: float = NAVIGATION_BONUS,
    ) -> None:
        self.shaping = shaping_for(env, guide, gamma, mode, bonus)
        super().__init__(env, self.shaping.follower)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        super().begin(rows, obs, info)
        self.add_info(info, rows, {CELL: self._cells[rows].copy()})

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        previous_cells, cells = self._cells[rows].copy(), self._locate(rows, obs, info)
        entries = {TASK_REWARD: rewards.astype(float), CELL: cells, PREVIOUS_CELL: previous_cells}
        judged = np.full(len(cells), UNKNOWN_ACTION)
        if self.shaping.reads_actions:
            entries[JUDGED_ACTION] = judged = (
                np.array(actions, np.int64)[rows] if has_discrete_actions(self) else judged
            )
        columns = self._states[rows], info[LABELS][rows], previous_cells, judged, cells, terminated, rewards
        steps = map(self.shaping.steps.__getitem__, zip(*[column.tolist() for column in columns]))
        states, added = zip(*steps)
        self._enter(rows, states, cells)
        self.add_info(info, rows, entries)
        return rewards + np.array(added), terminated
