"""What a step loses against the best one, in wasted steps. Each formula takes plain numbers or whole batches."""

from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.follower import Aim, Step
from cgc_envs.guidance.planning.paths import ENDING, UNCERTAIN, Paths
from cgc_envs.guidance.positions import Positions

UNTRIED_REGRET = 0.5
"""An action that the log never tried is followed only where every known one wastes a step."""


class Regret:
    """A guide's verdict on steps.

    :param paths: Its fields.
    :param positions: Its cells.
    :param lowest_action: The environment's number for the fields' action 0.
    """

    def __init__(self, paths: Paths, positions: Positions, lowest_action: int) -> None:
        fields = paths.fields
        self.lowest_action = lowest_action
        self.n_actions = fields.regrets.shape[2]
        self.judges_actions = self.n_actions > 0 and not positions.is_binned
        """A cell of a continuous position is too coarse to tell what an action does."""
        self.counts_rewards = bool(np.isfinite(paths.scale.full_reward))
        """Whether the task's own rewards are part of the regret."""
        self._scale = paths.scale
        self.longest_move = paths.longest_move
        self._steps = fields.steps
        self._distances = fields.distances if len(positions.cells) else np.full((len(fields.distances), 1), np.nan)
        # The last column is for an action that the log does not have.
        last_column = [(0, 0), (0, 0), (0, 1)]
        self._regrets = np.pad(fields.regrets, last_column, constant_values=np.nan)
        self._next_cells = np.pad(fields.next_cells, last_column, constant_values=UNCERTAIN)

    def best_actions(self, field: int, cell: int) -> Array:
        """The environment's numbers for the actions with the least regret."""
        regrets = np.nan_to_num(self._regrets[field, cell, :-1], nan=UNTRIED_REGRET)
        return np.flatnonzero(regrets <= regrets.min() + 1e-6) + self.lowest_action

    def of(self, aim: Aim, next_aim: Aim, step: Step, arrived: Any, finished: Any, failed: Any) -> Any:
        """The action's expected regret, which has no noise. Where the model has none or proves wrong, the outcome's.

        :param aim: The subgoal before the step.
        :param next_aim: The subgoal after it.
        :param step: What happened.
        :param arrived: Whether it reached the subgoal.
        :param finished: Whether it completed the task.
        :param failed: Whether it ended the task or the episode otherwise.
        """
        regret = np.where(failed, np.inf, self._of_outcome(aim, next_aim, step, arrived, finished))
        if not self.judges_actions:
            return regret
        action = step.action - self.lowest_action
        choice = aim.field, step.cell, np.where((action >= 0) & (action < self.n_actions), action, self.n_actions)
        expected = self._next_cells[choice]
        is_wrong = (expected != UNCERTAIN) & (expected != np.where(finished | failed, ENDING, step.next_cell))
        of_action = self._regrets[choice].astype(float).round(4)
        return np.where(np.isnan(of_action) | is_wrong, regret, of_action)

    def _of_outcome(self, aim: Aim, next_aim: Aim, step: Step, arrived: Any, finished: Any) -> Any:
        scale = self._scale
        before = self._distances[aim.field, step.cell]
        after = self._distances[np.where(aim.goal == next_aim.goal, next_aim.field, aim.field), step.next_cell]
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            paid = (step.reward - scale.idle_reward) / scale.full_reward
            # A reward on the way counts as the steps that would change the value as much.
            steps_paid = np.log1p(np.maximum(paid / scale.discount ** (after + 1), -1)) / -np.log(scale.discount)
            gained = before - after + np.where(paid == 0, 0.0, steps_paid)
            forgoes_more = paid + scale.finish_reward / scale.full_reward < scale.discount**before
        gained = np.where(np.isnan(gained), 0.0, np.clip(gained, -self.longest_move, self.longest_move))
        # A pay that varies from one time to the next is no sign of a bad ending, where the plan was about to end too.
        ends_too_soon = forgoes_more & (self._steps[aim.field, step.cell] > 2 * self.longest_move)
        return np.where(finished, np.where(ends_too_soon, np.inf, 0.0), np.where(arrived, 0.0, 1 - gained))
