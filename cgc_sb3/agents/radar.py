"""Features for Water, worked out from the observation alone.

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

N_COLOURS, N_SECTORS, N_LOOKS = 6, 8, 2
N_NUMBERS = 4 + 4 * 2 * N_COLOURS
"""The agent's position and velocity, and those of two balls of each colour."""
PER_COLOUR = 5 + N_LOOKS * N_SECTORS
TOUCH, RANGE = 0.075, 0.25
"""The distances at which the radar reads 1 and 0."""
LOOK_AHEAD = 0.12
"""Times a relative velocity, how far a ball comes in four steps."""
_ANGLES = np.arange(N_SECTORS) * 2 * np.pi / N_SECTORS
_COSINES, _SINES = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)


@compiled_for_floats
def _scan(observations: Array) -> Array:
    extra = observations.shape[1] - N_NUMBERS
    features = np.zeros((len(observations), 4 + N_COLOURS * PER_COLOUR + extra), np.float32)
    for row in range(len(observations)):
        features[row, 0], features[row, 1] = 2 * observations[row, 0] - 1, 2 * observations[row, 1] - 1
        features[row, 2], features[row, 3] = observations[row, 2], observations[row, 3]
        for column in range(1, extra + 1):
            features[row, -column] = observations[row, -column]
        for colour in range(N_COLOURS):
            start, nearest = 4 + colour * PER_COLOUR, np.inf
            for ball in range(4 + 8 * colour, 12 + 8 * colour, 4):
                x, y = observations[row, ball], observations[row, ball + 1]
                x_speed, y_speed = observations[row, ball + 2], observations[row, ball + 3]
                distance = math.sqrt(x * x + y * y) + 1e-6
                if distance < nearest:
                    nearest = distance
                    features[row, start], features[row, start + 1] = x / distance, y / distance
                    features[row, start + 2], features[row, start + 3] = x_speed, y_speed
                    features[row, start + 4] = 1 - 2 * distance
                for look in range(N_LOOKS):
                    then_x, then_y = x + look * LOOK_AHEAD * x_speed, y + look * LOOK_AHEAD * y_speed
                    distance = math.sqrt(then_x * then_x + then_y * then_y) + 1e-6
                    if distance < RANGE:
                        closeness = ((RANGE - distance) / (RANGE - TOUCH)) ** 2
                        for sector in range(N_SECTORS):
                            alignment = (then_x * _COSINES[sector] + then_y * _SINES[sector]) / distance
                            share = max(0.0, 2 * alignment - 1)
                            features[row, start + 5 + look * N_SECTORS + sector] += closeness * share
    return features


class RadarExtractor(BaseFeaturesExtractor):
    """For each colour: where its nearer ball is, and how close its balls are in 8 directions, now and shortly.

    :param observation_space: Water's. Whatever follows the world's own numbers passes through.
    """

    def __init__(self, observation_space: spaces.Box) -> None:
        shape = observation_space.shape
        if not isinstance(observation_space, spaces.Box) or len(shape) != 1 or shape[0] < N_NUMBERS:
            raise InputError(f"the radar reads Water's observations, not {observation_space}")
        super().__init__(observation_space, 4 + N_COLOURS * PER_COLOUR + shape[0] - N_NUMBERS)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return th.from_numpy(_scan(observations.contiguous().cpu().numpy())).to(observations.device)
