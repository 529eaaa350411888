"""What `info` holds. The keys and values are the same through single, vector, parallel and SB3 interfaces.

| Key                      | From                     | Reset | Value                                                 |
|--------------------------|--------------------------|-------|-------------------------------------------------------|
| `labels`                 | a world, or `Labels`     | yes   | a bit mask over the environment's `propositions`      |
| `position`               | `Labels(position=...)`   | yes   | where the agent is                                    |
| `task`                   | several tasks            | yes   | whose turn it is, as an index into `task_names`       |
| `is_success`             | a world, or a task       | no    | whether the task is complete                          |
| `machine_state`          | a machine wrapper        | yes   | an index into `machine.states`                        |
| `previous_machine_state` | a machine wrapper        | no    | the same, before the step                             |
| `previous_labels`        | a machine wrapper        | no    | the labels of the step or reset before                |
| `machine_labels`         | `RewardMachineTask`      | no    | the labels, as a mask over the machine's propositions |
| `world_ended`            | `RewardMachineTask`      | no    | whether the environment beneath terminated            |
| `machine_rewards`        | `RewardMachineTask`      | no    | what each reward function would pay, if there are any |
| `observation_size`       | `RewardMachineTask`      | no    | entries in its own observation, or 0 for a Dict       |
| `hides_state`            | `RewardMachineTask`      | no    | whether the environment says that it hides some state |
| `own_state`              | `OwnMachineObservation`  | yes   | an index into the states of the agent's own machine   |
| `is_idle`                | a batch of teams         | no    | whether the agent finished before this step           |
| `task_reward`            | `GuidedShaping`          | no    | the reward before shaping, as a float                 |
| `cell`                   | `GuidedShaping`          | yes   | the guide's number for the agent's position           |
| `previous_cell`          | `GuidedShaping`          | no    | the same, before the step                             |
| `judged_action`          | `GuidedShaping`          | no    | the action, if `progress` pays by its regret          |
"""

from typing import Any

from cgc_envs.guidance import positions

Info = dict[str, Any]

LABELS = "labels"
POSITION = positions.POSITION  # guidance reads it, and lies beneath the wrappers
TASK = "task"
IS_SUCCESS = "is_success"
MACHINE_STATE = "machine_state"
PREVIOUS_MACHINE_STATE = "previous_machine_state"
PREVIOUS_LABELS = "previous_labels"
MACHINE_LABELS = "machine_labels"
WORLD_ENDED = "world_ended"
MACHINE_REWARDS = "machine_rewards"
OBSERVATION_SIZE = "observation_size"
HIDES_STATE = "hides_state"
OWN_STATE = "own_state"
IS_IDLE = "is_idle"
TASK_REWARD = "task_reward"
CELL = "cell"
PREVIOUS_CELL = "previous_cell"
JUDGED_ACTION = "judged_action"


class WideMask(int):
    """A mask past 63 bits. Gymnasium's vector environments would put a plain `int` into 64 bits, and overflow."""


def info_mask(mask: int, n_propositions: int) -> int:
    """A label mask in the form that `info` holds."""
    return mask if n_propositions < 64 else WideMask(mask)
