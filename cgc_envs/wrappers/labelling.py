"""Making labels and making them noisy, for every form of `Labels` and `NoisyLabels`."""

import random
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from cgc_envs.errors import InputError, check_fraction, unknown
from cgc_envs.lookup import layers, own_attribute, propositions_of
from cgc_envs.machines.propositions import Propositions
from cgc_envs.wrappers.base import kept
from cgc_envs.wrappers.info import LABELS, POSITION, Info, info_mask
from cgc_envs.wrappers.order import check_no_labels_are_skipped, misplaced

LabelFunction = Callable[[Any, Any, Any, Info], Iterable[str] | Mapping[str, bool] | None]
PositionFunction = Callable[[Any, Info], Any]
Rates = float | Mapping[str, float]
SIGHTINGS = "sees_*"


class Labeller:
    """A user's functions, checked and turned into entries of `info`. The arguments are those of `Labels`."""

    def __init__(self, function: LabelFunction, propositions: Iterable[str], position: PositionFunction | None) -> None:
        if not callable(function):
            raise InputError(f"expected function(obs, action, next_obs, info) that returns names, not {function!r}")
        if position is not None and not callable(position):
            raise InputError(f"expected position(obs, info) that returns where the agent is, not {position!r}")
        self.function, self.propositions, self.position = function, Propositions(propositions), position

    def entries(self, obs: Any, action: Any, next_obs: Any, info: Info) -> Info:
        """What one step adds to `info`. At reset, `obs` and `action` are None."""
        mask = self._mask(self.function(obs, action, next_obs, info))
        entries: Info = {LABELS: info_mask(mask, len(self.propositions.bits))}
        if self.position is not None:
            entries[POSITION] = kept(self.position(next_obs, info))
        return entries

    def _mask(self, names: Any) -> int:
        if names is None:
            return 0
        if hasattr(names, "items"):
            self.propositions.mask(names)  # a misspelt name must not wait until it is true
            names = [name for name, value in names.items() if _is_true(name, value)]
        try:
            return self.propositions.mask(names)
        except TypeError:
            raise InputError(f"a label function returns names, or a dict of name → truth, not {names!r}") from None


def _is_true(name: str, value: Any) -> bool:
    if isinstance(value, int | float | np.generic | np.ndarray) and np.size(value) == 1 and value in (0, 1):
        return bool(value)
    raise InputError(f"the label {name!r} must be True or False, not {value!r}")


class Noise:
    """Flips labels at random, with a stream for each row. The arguments are those of `NoisyLabels`."""

    def __init__(self, env: Any, miss: Rates, false_alarm: Rates, labels: str) -> None:
        self.propositions = propositions_of(env)
        check_no_labels_are_skipped(env)
        for layer in layers(env):
            if own_attribute(layer, "guide") is not None:
                raise misplaced(layer, "would read the labels before the noise is added")
        misses, alarms = self._by_name("miss", miss, labels), self._by_name("false_alarm", false_alarm, labels)
        self._rates = [
            (bit, misses.get(name, 0.0), alarms.get(name, 0.0))
            for name, bit in self.propositions.bits.items()
            if name in misses or name in alarms
        ]
        # Stacked noises get the same seed, and must still be independent.
        self._depth = sum(isinstance(own_attribute(layer, "_noise"), Noise) for layer in layers(env))
        self._streams: dict[int, random.Random] = {}

    def _by_name(self, kind: str, rates: Rates, labels: str) -> dict[str, float]:
        if not isinstance(rates, Mapping):
            rates = {labels: rates} if check_fraction(kind, rates) else {}
        by_name: dict[str, float] = {}
        for pattern, rate in rates.items():
            names = [name for name in self.propositions if fnmatchcase(name, str(pattern))]
            if not names:
                raise InputError(f"{kind} applies to no label: {unknown('label', pattern, self.propositions)}")
            by_name |= dict.fromkeys(names, check_fraction(f"{kind} of {pattern}", rate))
        return by_name

    def seed(self, seed: int | None, row: int = 0) -> None:
        """Call this at each `reset`. With no seed, a row's stream goes on."""
        if seed is not None:
            self._streams[row] = random.Random(f"label noise {self._depth} {seed}")
        elif row not in self._streams:
            self._streams[row] = random.Random()

    def apply(self, labels: int, row: int = 0) -> int:
        """The labels as they are sensed."""
        draw = self._streams[row].random
        for bit, miss, false_alarm in self._rates:
            if draw() < (miss if labels & bit else false_alarm):
                labels ^= bit
        return info_mask(labels, len(self.propositions.bits))
