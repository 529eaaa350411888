"""Features for Water, worked out from the observation and the agent's own machine.

A network that is given 12 balls as 48 numbers must learn "something is close on my left" once for each ball.
"""

import math

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.jit import compiled_for_floats
from cgc_envs.machines.analysis import edges_left
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.worlds.water import COLOURS
from cgc_envs.worlds.water_dynamics import BALLS_PER_COLOUR, N_BALLS

N_NUMBERS = 4 + 4 * N_BALLS
"""The agent's position and velocity, and each ball's."""
N_SECTORS = 12
LOOKS_AHEAD = np.array([0.0, 0.09, 0.21], np.float32)
"""Times a relative velocity, how far a ball comes in 0, 3 and 7 steps."""
PER_GROUP = 5 + len(LOOKS_AHEAD) * N_SECTORS
TOUCH, RANGE = 0.075, 0.2
"""The distances at which the radar reads 1 and 0."""
HELPS, FAILS, IGNORED = 0, 1, -1


@compiled_for_floats
def _scan(observations: Array, groups: Array, n_groups: int) -> Array:
    """A row has the agent's 4 numbers, then `PER_GROUP` for each group, then what followed the world's own numbers.

    A group has its nearest ball's direction (2), relative velocity (2) and nearness (1), then a ring for each look.
    """
    extra = observations.shape[1] - N_NUMBERS
    features = np.zeros((len(observations), 4 + n_groups * PER_GROUP + extra), np.float32)
    nearest = np.empty(n_groups)
    for row in range(len(observations)):
        features[row, 0], features[row, 1] = 2 * observations[row, 0] - 1, 2 * observations[row, 1] - 1
        features[row, 2], features[row, 3] = observations[row, 2], observations[row, 3]
        state, nearest[:] = 0, np.inf
        for column in range(extra):
            features[row, column - extra] = observations[row, N_NUMBERS + column]
            if column < len(groups) and observations[row, N_NUMBERS + column] > observations[row, N_NUMBERS + state]:
                state = column
        for ball in range(N_BALLS):
            group, first = groups[state, ball // BALLS_PER_COLOUR], 4 + 4 * ball
            x, y = observations[row, first], observations[row, first + 1]
            x_speed, y_speed = observations[row, first + 2], observations[row, first + 3]
            start, distance = 4 + group * PER_GROUP, math.sqrt(x * x + y * y)
            if group == IGNORED or distance < TOUCH:  # a touch that has begun does nothing more
                continue
            if distance < nearest[group]:
                nearest[group] = distance
                features[row, start], features[row, start + 1] = x / distance, y / distance
                features[row, start + 2], features[row, start + 3] = x_speed, y_speed
                features[row, start + 4] = 1 - 2 * distance
            for look in range(len(LOOKS_AHEAD)):
                then_x, then_y = x + LOOKS_AHEAD[look] * x_speed, y + LOOKS_AHEAD[look] * y_speed
                distance = math.sqrt(then_x * then_x + then_y * then_y)
                if distance < RANGE:  # it shows in the two sectors on either side of its bearing
                    bearing = (math.atan2(then_y, then_x) / (2 * math.pi) + 1) * N_SECTORS
                    closeness, sectors = ((RANGE - distance) / (RANGE - TOUCH)) ** 2, start + 5 + look * N_SECTORS
                    features[row, sectors + int(bearing) % N_SECTORS] += closeness * (1 - bearing % 1)
                    features[row, sectors + int(bearing + 1) % N_SECTORS] += closeness * (bearing % 1)
    return features


def groups_by_effect(machine: RewardMachine) -> list[list[int]] | None:
    """For each state and colour: whether a touch brings acceptance nearer, sets it back, or does nothing.

    None if that does not tell all that matters, as where a touch pays on the way, or a counter decides what it does.
    """
    if machine.counters or machine.definition.features or not machine.accepting:
        return None
    left = edges_left(machine)
    groups = np.full((len(machine.states), len(COLOURS)), IGNORED)
    for number, state in enumerate(machine.states):
        for column, colour in enumerate(COLOURS if state in left else ()):
            target, reward, _ = touched = machine.fire(state, [colour])
            if touched == machine.fire(state, []):
                continue
            gained = left[state] - left.get(target, math.inf)
            if gained == 0 or (target not in machine.terminal and reward != machine.definition.default_reward):
                return None
            groups[number, column] = HELPS if gained > 0 else FAILS
    lists: list[list[int]] = groups.tolist()
    return lists


class RadarExtractor(BaseFeaturesExtractor):
    """For each group of balls: where the nearest is, and how close they are in 12 directions, now and shortly.

    :param observation_space: Water's. Whatever follows the world's own numbers passes through.
    :param groups: From `groups_by_effect`, for observations that end with that machine's state. What is learned about
        reaching and dodging then holds in every state. By default each colour is a group.
    """

    def __init__(self, observation_space: spaces.Box, groups: list[list[int]] | None = None) -> None:
        shape = observation_space.shape
        if not isinstance(observation_space, spaces.Box) or len(shape) != 1 or shape[0] < N_NUMBERS:
            raise InputError(f"the radar reads Water's observations, not {observation_space}")
        self.groups = np.array(groups or [list(range(len(COLOURS)))])
        self.n_groups = max(1, int(self.groups.max()) + 1)
        super().__init__(observation_space, 4 + self.n_groups * PER_GROUP + shape[0] - N_NUMBERS)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        features = _scan(observations.contiguous().cpu().numpy(), self.groups, self.n_groups)
        return th.from_numpy(features).to(observations.device)
