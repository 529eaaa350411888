"""MultiDiscrete observations as one-hots, in one operation. SB3 takes several for each entry."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from cgc_envs.arrays import Array


class OneHot:
    """Gives a batch of observations a column for each value of each entry.

    :param space: Theirs. Its values may start at any number.
    :param skips_last: Leave the last entry's columns at 0.
    """

    @staticmethod
    def suits(space: Any) -> bool:
        return isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1

    def __init__(self, space: Any, skips_last: bool = False) -> None:
        sizes = np.array(space.nvec, np.int64)
        self._width, self._used = int(sizes.sum()), len(sizes) - 1 if skips_last else len(sizes)
        self._offsets = (sizes.cumsum() - sizes - space.start.astype(np.int64))[: self._used]

    def of_tensor(self, obs: th.Tensor) -> th.Tensor:
        columns = obs[:, : self._used].long() + th.as_tensor(self._offsets, device=obs.device)
        return th.zeros(len(obs), self._width, device=obs.device).scatter_(1, columns, 1)

    def of_array(self, obs: Array) -> Array:
        features = np.zeros((len(obs), self._width), np.float32)
        features[np.arange(len(obs))[:, None], obs[:, : self._used].astype(np.int64, copy=False) + self._offsets] = 1
        return features
