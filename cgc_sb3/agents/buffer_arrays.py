"""A replay buffer's steps as plain arrays, for checkpoints without pickles."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.agents.release_1 import upgrade_columns
from cgc_sb3.agents.replay import RelabellingBuffer

PREFIX = "buffer/"
OWN_PREFIX = "columns/"
CURSOR = "buffer_position"
_STOCK_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def _stock_columns(buffer: ReplayBuffer) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for name in _STOCK_COLUMNS:
        column: Any = getattr(buffer, name, {})  # optimize_memory_usage keeps no next observations
        columns |= {f"{name}/{key}": column[key] for key in column} if isinstance(column, dict) else {name: column}
    return columns


def buffer_columns(buffer: ReplayBuffer) -> dict[str, Array]:
    """All of a buffer's arrays, filled or not."""
    own = buffer.columns if isinstance(buffer, RelabellingBuffer) else {}
    return _stock_columns(buffer) | {OWN_PREFIX + name: column for name, column in own.items()}


def buffer_to_arrays(buffer: ReplayBuffer) -> dict[str, Array]:
    """The filled part of a buffer, as views that change when it does.

    :param buffer: One of SB3's or ours, for flat or Dict observations.
    """
    arrays = {PREFIX + name: column[: buffer.size()] for name, column in buffer_columns(buffer).items()}
    return arrays | {CURSOR: np.array([buffer.pos, buffer.full])}


def buffer_from_arrays(buffer: ReplayBuffer, arrays: dict[str, Array]) -> None:
    """Fill a new buffer with saved steps.

    :param buffer: Built as the saved one was.
    :param arrays: From `buffer_to_arrays`. Other keys are ignored.
    """
    stored = {name.removeprefix(PREFIX): arrays[name] for name in arrays if name.startswith(PREFIX)}
    position, full = map(int, arrays[CURSOR])
    size, columns = buffer.buffer_size if full else position, _stock_columns(buffer)
    for name, column in columns.items():
        if name not in stored or stored[name].shape != (size, *column.shape[1:]) or position >= buffer.buffer_size:
            raise InputError(f"the saved {name} do not fit this replay buffer")
    buffer.pos, buffer.full = position, bool(full)
    for name, column in columns.items():
        column[:size] = stored[name]
    if isinstance(buffer, RelabellingBuffer):
        own = {name.removeprefix(OWN_PREFIX): stored[name] for name in stored if name.startswith(OWN_PREFIX)}
        buffer.restore(own or upgrade_columns(stored, buffer.relabeller))
