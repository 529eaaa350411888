"""The random numbers of our environments: SplitMix64 (Steele, Lea and Flood).

A stream's whole state is one counter, so Python and compiled code can draw the very same numbers. Each reset takes one
number, and so does each move of an agent. Calling a NumPy generator instead would cost more than the rest of a step.
"""

from functools import lru_cache
from typing import Any

import numpy as np

INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_NEXT_DRAWS = np.arange(512, 0, -1, dtype=np.uint64) * INCREMENT  # backwards, since lists pop from the end


def uniform_at(counter: Any) -> Any:
    """The number in [0, 1) for a counter. NumPy runs this on arrays, and numba compiles it for one counter."""
    mixed = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def first_counter(generator: np.random.Generator, size: int | None = None) -> Any:
    """Where a stream starts, or `size` streams, drawn from an environment's `np_random`."""
    return generator.integers(2**64, size=size, dtype=np.uint64)


@lru_cache(maxsize=4096)  # making a generator is slow, and each validation resets with the same seeds
def counter_of_seed(seed: int) -> Any:
    """Where the stream of an environment that is reset with this seed starts."""
    return first_counter(np.random.default_rng(seed))


class Stream:
    """One environment's stream, for plain Python.

    :param counter: Its state. To go on from where compiled code left a stream, make a new one from that counter.
    """

    def __init__(self, counter: int) -> None:
        self._last_counter = int(counter)
        self.ready: list[float] = []
        """The next numbers, last first. Popping one is a `draw` without the cost of the call."""

    @property
    def counter(self) -> int:
        """The state after the latest draw."""
        return (self._last_counter - len(self.ready) * int(INCREMENT)) % 2**64

    def draw(self) -> float:
        """The next number in [0, 1)."""
        if not self.ready:
            counters = np.uint64(self._last_counter) + _NEXT_DRAWS
            self._last_counter, self.ready = int(counters[0]), uniform_at(counters).tolist()
        return self.ready.pop()
