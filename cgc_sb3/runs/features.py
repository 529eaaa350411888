"""Choosing the first layers of a network by what it observes."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, NatureCNN

from cgc_envs.errors import InputError
from cgc_envs.lookup import find_attribute
from cgc_envs.worlds.water import Water
from cgc_sb3.agents.networks import CounterExtractor
from cgc_sb3.agents.radar import RadarExtractor, groups_by_effect

SMALLEST_CNN_SIDE = 36
_PLAIN = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def extractor_for(space: spaces.Space[Any]) -> type[BaseFeaturesExtractor]:
    """The features extractor for a policy with these observations."""
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            if not isinstance(part, _PLAIN):
                raise InputError(f"SB3 cannot read the observation's {key!r}: drop it with FilterObservation")
        return DictExtractor
    if not isinstance(space, _PLAIN):
        raise InputError(f"SB3 cannot read observations like {space}: wrap the environment in FlattenObservation")
    if is_image_space(space):
        return NatureCNN if _is_large_image(space) else FlattenExtractor
    has_whole_numbers = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.integer)
    return CounterExtractor if has_whole_numbers else FlattenExtractor


def radar_for(env: Any, sees_state: bool) -> dict[str, Any]:
    """The policy's arguments for `RadarExtractor`. A network with a head for each state does not see which it is in."""
    if not isinstance(find_attribute(env, "world"), Water) or find_attribute(env, "stack_size"):
        raise InputError("the radar reads one frame of Water, and nothing else: add --set radar=false")
    machine = find_attribute(env, "machine")
    groups = groups_by_effect(machine) if machine and sees_state else None
    return {"features_extractor_class": RadarExtractor, "features_extractor_kwargs": {"groups": groups}}


def _is_large_image(space: Any) -> bool:
    return is_image_space(space) and sorted(space.shape)[1] >= SMALLEST_CNN_SIDE


class DictExtractor(BaseFeaturesExtractor):
    """As SB3's `CombinedExtractor`, but an image that is too small for its CNN is read as plain numbers.

    :param observation_space: A Dict without nested ones.
    """

    def __init__(self, observation_space: spaces.Dict) -> None:
        parts = {
            key: NatureCNN(space, 256) if _is_large_image(space) else th.nn.Flatten()
            for key, space in observation_space.items()
        }
        sizes = (
            part.features_dim if isinstance(part, NatureCNN) else get_flattened_obs_dim(observation_space[key])
            for key, part in parts.items()
        )
        super().__init__(observation_space, int(sum(sizes)))
        self.keys, self.parts = list(parts), th.nn.ModuleList(parts.values())

    def forward(self, observations: dict[str, th.Tensor]) -> th.Tensor:
        return th.hstack([part(observations[key]) for key, part in zip(self.keys, self.parts)])
