"""The explorer chooses among a few actions, whatever the action space."""

import copy
import itertools
import math
import random
from typing import Any

import gymnasium as gym
import numpy as np

MAX_ACTIONS = 32


def action_menu(space: gym.Space[Any], rng: random.Random) -> list[Any]:
    """The actions to choose among: all of them, or the ends and middles of continuous ranges, or else a sample."""
    if isinstance(space, gym.spaces.Discrete):
        return list(range(space.start, space.start + space.n))
    ranges: list[Any] = []
    if isinstance(space, gym.spaces.MultiDiscrete):
        ranges = [range(start, start + n) for start, n in zip(space.start.flat, space.nvec.flat)]
    elif isinstance(space, gym.spaces.MultiBinary):
        ranges = [(0, 1)] * math.prod(space.shape)
    elif isinstance(space, gym.spaces.Box) and space.is_bounded():
        ranges = [(low, (low + high) / 2, high) for low, high in zip(space.low.flat, space.high.flat)]
    if ranges and math.prod(map(len, ranges)) <= MAX_ACTIONS:
        return [np.array(values, space.dtype).reshape(space.shape or ()) for values in itertools.product(*ranges)]
    own_space = copy.deepcopy(space)
    own_space.seed(rng.getrandbits(31))
    return [own_space.sample() for _ in range(MAX_ACTIONS)]
