"""Appending a machine's feature and counters to an observation, in a form that suits its space.

| Inner space                  | Outer space                       | Appended                   |
|------------------------------|-----------------------------------|----------------------------|
| Discrete, MultiDiscrete      | MultiDiscrete                     | the feature's index        |
| a Tuple of Discretes         | MultiDiscrete                     | the feature's index        |
| the same, with counters      | integer Box                       | the index, then counters   |
| Box up to 2-D, MultiBinary   | flat float Box                    | one-hot, then counters     |
| Dict                         | Dict with a "machine" key added   | one-hot, then counters     |
| an image, or anything else   | Dict of "observation", "machine"  | one-hot, then counters     |

The inner values never change, so a guide can still read positions from them. SB3's one-hots count from 0, so a
MultiDiscrete is widened to start there; where its values are negative or start far from 0, it is an integer Box.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import InputError
from cgc_envs.guidance.positions import INNER_KEY
from cgc_envs.lookup import check_machine
from cgc_envs.machines.definition import MAX_COUNTER
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.table import MachineTable

KEY = "machine"
MAX_UNUSED_CATEGORIES = 256


class _Sizes(np.ndarray[Any, Any]):
    """Iterates as Python integers. SB3 sums a space's sizes, and torch's LSTM refuses a NumPy integer."""

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


def categorical_space(sizes: Any) -> spaces.MultiDiscrete:
    """A MultiDiscrete that RecurrentPPO also accepts."""
    space = spaces.MultiDiscrete(np.array(sizes))
    space.nvec = space.nvec.view(_Sizes)
    return space


@dataclass(frozen=True)
class Suffix:
    """The appended part, which a learner can find from the outer space alone."""

    n_features: int
    n_counters: int
    one_hot: bool
    key: str | None

    @classmethod
    def within(cls, space: spaces.Space[Any], n_features: int, n_counters: int) -> Self:
        sizes = n_features, n_counters
        if isinstance(space, spaces.Dict):
            key = max((key for key in space if key.rstrip("_") == KEY), default=KEY)
            suffix, part = cls(*sizes, True, key), space.spaces.get(key)
        else:
            suffix, part = cls(*sizes, np.issubdtype(space.dtype, np.floating), None), space
        if part is None or len(part.shape or ()) != 1 or (part.shape or (0,))[0] < suffix.width:
            raise InputError(f"the observation space {space} does not end with the state of this machine")
        return suffix

    @property
    def width(self) -> int:
        return (self.n_features if self.one_hot else 1) + self.n_counters

    def encode(self, features: Array, counters: Array | None = None) -> Array:
        rows = np.zeros((len(features), self.width), np.float32 if self.one_hot else np.int64)
        if self.one_hot:
            rows[np.arange(len(features)), features] = 1
        else:
            rows[:, 0] = features
        if self.n_counters:
            rows[:, -self.n_counters :] = counters
        return rows

    def of_states(self, table: MachineTable, states: Any) -> Array:
        if self.width == 1 and not self.one_hot:
            return np.asarray(table.features[states, None])
        return self.encode(table.features[states], table.counters[states])

    def view(self, obs: Any) -> Any:
        """The suffix of each observation in a batch. Writing to it changes the batch."""
        return obs[self.key] if self.key else obs[..., -self.width :]


def _is_discrete(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(isinstance(part, spaces.Discrete) for part in space)
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def _ranges(space: Any) -> tuple[Array, Array]:
    """The lowest and the highest value of each entry of a discrete space."""
    if isinstance(space, spaces.MultiDiscrete):
        starts, sizes = space.start, space.nvec
    else:
        parts = space if isinstance(space, spaces.Tuple) else [space]
        starts, sizes = np.array([(part.start, part.n) for part in parts]).T
    return np.ravel(starts), np.ravel(np.add(starts, sizes, dtype=np.int64) - 1)


class Encoding:
    """Joins observations of one space with a suffix.

    :param inner: The space of the observations.
    :param n_features: How many machine states or subgoals the suffix tells apart.
    :param counter_lows: The lowest value of each counter.
    """

    def __init__(self, inner: spaces.Space[Any], n_features: int, counter_lows: Sequence[int] = ()) -> None:
        self.inner, self._is_tuple = inner, isinstance(inner, spaces.Tuple)
        discrete = _is_discrete(inner)
        flat = discrete or (isinstance(inner, spaces.Box | spaces.MultiBinary) and len(inner.shape) < 3)
        key = KEY
        while isinstance(inner, spaces.Dict) and key in inner.spaces:
            key += "_"
        self.suffix = Suffix(n_features, len(counter_lows), not discrete, None if flat else key)
        shape = (len(inner),) if isinstance(inner, spaces.Tuple) else inner.shape or ()
        self._size = int(np.prod(shape)) if flat else 0
        self._front, self._is_matrix = slice(self._size), flat and len(shape) > 1
        self.space = self._outer_space(counter_lows)
        self._dtype = self.space.dtype or np.float32
        self.size = self._size + self.suffix.width if flat else 0
        """The entries in an outer observation, or 0 for a Dict."""
        self._feature_templates = Memo(self._feature_template)

    @classmethod
    def for_machine(cls, inner: spaces.Space[Any], machine: RewardMachine) -> Self:
        """The encoding that shows this machine's feature and counters."""
        lows = []
        for counter, start in check_machine(machine).definition.counters.items():
            falls = (edge for edge in machine.definition.edges if edge.changes.get(counter, 0) < 0)
            guarded = all(edge.changes[counter] == -1 and edge.is_zero.get(counter) is False for edge in falls)
            lows.append(0 if guarded and start >= 0 else -MAX_COUNTER)
        return cls(inner, len(machine.features), lows)

    def _outer_space(self, counter_lows: Sequence[int]) -> spaces.Space[Any]:
        inner, suffix = self.inner, self.suffix
        tops = [1] * suffix.n_features if suffix.one_hot else [suffix.n_features - 1]
        low, high = np.array([0] * len(tops) + list(counter_lows)), np.array(tops + [MAX_COUNTER] * suffix.n_counters)
        if suffix.key:
            own = spaces.Box(low.astype(np.float32), high.astype(np.float32))
            return spaces.Dict(
                {**(inner.spaces if isinstance(inner, spaces.Dict) else {INNER_KEY: inner}), suffix.key: own}
            )
        if not suffix.one_hot:
            inner_low, inner_high = _ranges(inner)
            low, high = np.append(inner_low, low), np.append(inner_high, high)
            if suffix.n_counters or low.min() < 0 or low.max() > MAX_UNUSED_CATEGORIES:
                return spaces.Box(low, high, dtype=np.int64)
            return categorical_space(high + 1)
        box = spaces.flatten_space(inner)
        assert isinstance(box, spaces.Box)
        dtype: Any = np.result_type(box.dtype, np.float32)
        return spaces.Box(np.append(box.low, low).astype(dtype), np.append(box.high, high).astype(dtype), dtype=dtype)

    def template(self, suffix: Array) -> Array:
        """An outer observation that lacks only its inner part."""
        return np.concatenate([np.zeros(self._size), suffix]).astype(self._dtype)

    def _feature_template(self, feature: int) -> Array:
        return self.template(self.suffix.encode(np.array([feature]))[0])

    def join_feature(self, obs: Any, feature: int) -> Any:
        """`join` for a suffix that has no counters."""
        return self.join(obs, self._feature_templates[feature])

    def join(self, obs: Any, template: Array) -> Any:
        """An outer observation, from an inner one and a `template`."""
        outer = template.copy()
        if self._size:
            outer[self._front] = np.ravel(obs) if self._is_matrix else obs
            return outer
        return self._as_dict(obs, outer)

    def join_batch(self, obs: Any, suffixes: Array) -> Any:
        """A batch of outer observations, from a vector environment's batch and a suffix for each row."""
        if not self._size:
            return self._as_dict(obs, suffixes)
        rows = np.column_stack(obs) if self._is_tuple else obs.reshape(len(suffixes), -1)
        return np.concatenate([rows, suffixes], axis=1, dtype=self._dtype)

    def repeat(self, obs: Any, suffixes: Array) -> Any:
        """One inner observation under each of many suffixes."""
        if not self._size:
            return [self._as_dict(obs, suffix) for suffix in suffixes.copy()]
        if np.size(obs) != self._size:
            raise InputError(f"expected a ground observation of {self._size} numbers, from to_ground_obs, not {obs!r}")
        outer = np.empty((len(suffixes), self._size + self.suffix.width), self._dtype)
        outer[:, self._front], outer[:, self._size :] = np.ravel(obs), suffixes
        return outer

    def _as_dict(self, obs: Any, suffix: Array) -> dict[Any, Any]:
        return {**(obs if isinstance(self.inner, spaces.Dict) else {INNER_KEY: obs}), self.suffix.key: suffix}

    def strip(self, outer: Any) -> Any:
        """The inner observation again."""
        if isinstance(self.inner, spaces.Dict):
            return {key: outer[key] for key in self.inner.spaces}
        if not self._size:
            return outer[INNER_KEY]
        if self._is_tuple:
            return tuple(map(int, outer[self._front]))
        return np.array(outer[self._front], self.inner.dtype).reshape(self.inner.shape or ())[()]
