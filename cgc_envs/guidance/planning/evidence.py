"""What one episode has shown so far of where things are.

Evidence is a table of log likelihoods, (things, places + 1), with each row's best at 0. It is rounded and has a floor,
so that beliefs recur and can be remembered, and no place is ruled out for good. As bytes, it hashes quickly.
"""

from collections.abc import Sequence

import numpy as np

from cgc_envs.arrays import Array

UNITS_A_NAT = 16
FLOOR = -20 * UNITS_A_NAT
TRIED = -60 * UNITS_A_NAT
"""For a place where the thing's step did not work. No sighting counts there until the search starts afresh."""
LEAST_MISS, LEAST_FALSE_ALARM = 1e-3, 1e-5
"""No sensor is trusted further than this, however exact it was in the data."""
LEAST_NEWS = 0.1
"""In nats. Smaller changes are mostly the error of the sensors' estimates, which would add up."""
_LEVELS = -UNITS_A_NAT * np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 14, 20, 60])
_LEVEL_OF = _LEVELS[np.abs(np.arange(1 - TRIED)[:, None] + _LEVELS).argmin(axis=1)].astype(np.int16)


def table_of(evidence: bytes, n_things: int) -> Array:
    return np.frombuffer(evidence, np.int16).reshape(n_things, -1)


def likelihood_of(evidence: bytes, n_things: int) -> Array:
    return np.exp(table_of(evidence, n_things) / UNITS_A_NAT)


def from_knowledge(knowledge: Sequence[int], n_places: int) -> bytes:
    """For certain knowledge: each thing has a bit for every place where it may be."""
    possible = np.array(knowledge)[:, None] >> np.arange(n_places + 1) & 1
    return np.where(possible, 0, TRIED).astype(np.int16).tobytes()


def coarse(evidence: bytes) -> bytes:
    """Rounded further. Only a change in this is news, and decisions are remembered by it."""
    rounded: Array = _LEVEL_OF[-np.frombuffer(evidence, np.int16)]
    return rounded.tobytes()


def weigh_look(chances: Array, sighted: Array, weight: float) -> Array:
    """What one look adds.

    :param chances: (things, places + 1): the chance of a sighting, wherever each thing is.
    :param sighted: (things,): whether there was one.
    :param weight: 1 for a fresh look, and less for one that may only repeat the last.
    """
    chances = np.clip(chances, LEAST_FALSE_ALARM, 1 - LEAST_MISS)
    nats = np.log(np.where(sighted[:, None], chances, 1 - chances))
    nats -= nats.max(axis=1, keepdims=True)
    return np.floor(np.where(nats < -LEAST_NEWS, nats * weight * UNITS_A_NAT, 0)).astype(np.int16)


def with_look(table: Array, added: Array) -> Array:
    total = table + added
    return np.where(table == TRIED, table, np.maximum(total - total.max(axis=1, keepdims=True), FLOOR))
