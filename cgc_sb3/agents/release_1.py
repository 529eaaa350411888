"""Reading replay buffers as the first release saved them."""

import pickle
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.wrappers.relabelling import Relabeller


def upgrade_columns(stored: dict[str, Any], relabeller: Relabeller | None = None) -> dict[str, Array]:
    """Take our columns out of a buffer's attributes or arrays, and give them today's names.

    :param stored: DQRM's buffer, or the counterfactual one.
    :param relabeller: Today's, which the counterfactual buffer needs.
    """
    columns = {"world_ended": stored.pop("world_ended")}
    if "label_pairs" in stored:
        columns["previous_labels"], columns["labels"] = np.moveaxis(stored.pop("label_pairs"), -1, 0)
        columns["previous_cell"], columns["cell"] = np.moveaxis(stored.pop("cells"), -1, 0)
        return columns | {"states": stored.pop("states"), "world_reward": stored.pop("world_rewards")}
    assert relabeller is not None
    table, masks = relabeller.table, stored.pop("labels")
    distinct, index = np.unique(masks, return_inverse=True)
    labels = [table.propositions.mask(table.machine.propositions.names(mask)) for mask in distinct]
    return columns | {
        "states": np.full(masks.shape, table.initial),  # not kept then, and not needed where nothing is hidden
        "machine_labels": masks,
        "labels": table.propositions.array(labels)[index],
        "function_rewards": stored.pop("function_rewards"),
    }


class _Gone(dict[Any, Any]):
    """Stands in for any object, and keeps only its attributes."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


class DqrmBufferUnpickler(pickle.Unpickler):
    """DQRM's buffers held its machine, shaping and guide, with classes and methods that have since moved or gone."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):
            return lambda owner, attribute: _Gone if isinstance(owner, _Gone) else getattr(owner, attribute)
        if module.startswith("cgc_") and module not in ("cgc_sb3.agents.dqrm", "cgc_envs.wrappers.encoding"):
            return _Gone
        return super().find_class(module, name)
