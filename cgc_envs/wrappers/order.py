"""The stacks of wrappers that would go wrong in silence, refused when they are built.

SB3's wrappers are known by their attributes, since this package must not import torch.
"""

from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode

from cgc_envs.errors import InputError
from cgc_envs.lookup import layers, own_attribute


def misplaced(layer: Any, cause: str) -> InputError:
    """The error for a wrapper that belongs further out."""
    return InputError(f"{type(layer).__name__} {cause}: put it outside this wrapper, not beneath it")


def check_episodes_are_plain(env: Any) -> None:
    """Every wrapper of ours must see each reset, and read `info` as a dict."""
    for layer in layers(env):
        if isinstance(layer, wrappers.Autoreset):
            raise misplaced(layer, "begins new episodes without a call of reset()")
        if isinstance(layer, wrappers.vector.DictInfoToList):
            raise misplaced(layer, "turns info into a list")


def skipper_above(env: Any, attribute: str) -> Any:
    """The wrapper that keeps only the last `info` of several steps, if one lies above the layer with this attribute."""
    skipper = None
    for layer in layers(env):
        if own_attribute(layer, attribute) is not None:
            return skipper
        # Both Gymnasium's and SB3's MaxAndSkip have `_skip`.
        if isinstance(layer, wrappers.RepeatAction | wrappers.AtariPreprocessing) or own_attribute(layer, "_skip"):
            skipper = layer
    return None


def check_no_labels_are_skipped(env: Any) -> None:
    """A wrapper that reads labels must see every step of their source."""
    if skipper := skipper_above(env, "propositions"):
        raise misplaced(skipper, "takes several steps at once and drops the labels of all but the last")


def check_machine_may_pay(env: Any) -> None:
    """Nothing beneath a task may count on the rewards and endings that the machine replaces."""
    recorders = wrappers.RecordEpisodeStatistics | wrappers.vector.RecordEpisodeStatistics
    for layer in layers(env):
        if own_attribute(layer, "shaping") is not None:
            raise misplaced(layer, "shapes a reward that the machine then replaces")
        if isinstance(layer, recorders):
            raise misplaced(layer, "would miss the machine's rewards and endings")
        if hasattr(type(layer), "get_episode_rewards"):
            raise InputError(
                "Monitor would miss the machine's rewards and endings: put it outside RewardMachineTask. With SB3's "
                "make_vec_env, pass a function that makes the whole wrapped environment, in place of wrapper_class"
            )


def check_partial_resets(env: Any) -> None:
    """A vector environment must be able to reset some rows and leave the others as they are."""
    vector, base = wrappers.vector, env.unwrapped
    for layer in layers(env):
        if isinstance(layer, vector.NormalizeObservation | vector.NormalizeReward | vector.RecordEpisodeStatistics):
            raise InputError(
                f"the vector {type(layer).__name__} goes wrong when one sub-environment is reset alone, as happens "
                "here: put it outside, or put its single form on each sub-environment"
            )
    mode = base.metadata.get("autoreset_mode")
    if isinstance(base, gym.vector.AsyncVectorEnv) and mode is AutoresetMode.NEXT_STEP and not base.shared_memory:
        raise InputError("without shared_memory, AsyncVectorEnv may reset a sub-environment twice: turn it on")
    is_stock = isinstance(base, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if not (is_stock or mode is AutoresetMode.DISABLED or base.metadata.get("supports_reset_mask")):
        raise InputError(
            f"{base} cannot reset one sub-environment, which it must when the machine ends an episode: "
            "make it with vectorization_mode='sync'"
        )
