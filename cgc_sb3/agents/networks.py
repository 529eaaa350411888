"""Q networks with one head or many, and feature extraction for integer observations."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import CnnPolicy, DQNPolicy, MultiInputPolicy, QNetwork

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.machines.definition import MAX_COUNTER
from cgc_envs.wrappers.encoding import Suffix
from cgc_sb3.agents.one_hot import OneHot

MAX_CATEGORIES = 1000
COUNTER_LEVELS = 4


class CounterExtractor(BaseFeaturesExtractor):
    """For a Box such as Letter World's: small whole numbers one-hot, counters by their size, and the rest as it is.

    :param observation_space: A Box. Its counters are the integer entries that reach as high as a machine's.
    """

    def __init__(self, observation_space: spaces.Box) -> None:
        if not isinstance(observation_space, spaces.Box):
            raise InputError(f"CounterExtractor needs a Box, not {observation_space}")
        is_integer = np.issubdtype(observation_space.dtype, np.integer)
        lows, highs = observation_space.low.ravel().tolist(), observation_space.high.ravel().tolist()
        tests: list[tuple[int, float, float]] = []  # each is a feature: whether a column lies between two values
        self.plain_columns = []
        for column, (low, high) in enumerate(zip(lows, highs)):
            if is_integer and high - low < MAX_CATEGORIES:
                tests += [(column, value, value) for value in range(int(low), int(high) + 1)]
            elif is_integer and high == MAX_COUNTER:
                tests += [(column, 0, 0), (column, low, -1)]
                tests += [(column, level, high) for level in range(1, COUNTER_LEVELS + 1)]
            else:
                self.plain_columns.append(column)
        super().__init__(observation_space, len(tests) + len(self.plain_columns))
        self.tests: th.Tensor
        self.register_buffer("tests", th.tensor(tests, dtype=th.int64).view(-1, 3).T.contiguous(), persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        columns, lows, highs = self.tests
        rows = observations.flatten(1)
        values = rows.index_select(1, columns)
        features = ((values >= lows) & (values <= highs)).float()
        return th.hstack([features, rows[:, self.plain_columns]]) if self.plain_columns else features


def _counted_from_zero(obs: Any, space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _counted_from_zero(part, space[key]) for key, part in obs.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return obs.long() - th.as_tensor(space.start, device=obs.device)
    return obs


class HeadedQNetwork(QNetwork):
    """SB3's Q network, with its arguments. Discrete actions and observations may start at any number.

    :param n_heads: If given, the machine's feature at the end of the observation picks the head, and is no input.
    """

    def __init__(self, *args: Any, n_heads: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        space, self.n_heads = self.observation_space, n_heads or 1
        self.suffix = None if n_heads is None else Suffix.within(space, n_heads, 0)
        if n_heads is not None:
            outputs = n_heads * int(self.action_space.n)
            self.q_net = th.nn.Sequential(*create_mlp(self.features_dim, outputs, self.net_arch, self.activation_fn))
        self._is_box = isinstance(space, spaces.Box)
        self.one_hot = OneHot(space, skips_last=self.suffix is not None) if OneHot.suits(space) else None

    def extract_features(self, obs: Any, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        if self.one_hot is not None:
            features: th.Tensor = features_extractor(self.one_hot.of_tensor(obs))
            return features
        if self.suffix:
            obs = {key: part.clone() for key, part in obs.items()} if isinstance(obs, dict) else obs.clone()
            self.suffix.view(obs).zero_()
        obs = obs if self._is_box else _counted_from_zero(obs, self.observation_space)
        return super().extract_features(obs, features_extractor)

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        values: th.Tensor = self.own_head(super().forward(obs), obs)
        return values

    def own_head(self, outputs: Any, obs: Any) -> Any:
        """Of the last layer's outputs, those of the head that each observation shows. It takes tensors or arrays."""
        if self.suffix is None:
            return outputs
        return outputs.reshape(len(outputs), self.n_heads, -1)[np.arange(len(outputs)), self.shown(obs)]

    def take_heads(self, sources: Array) -> None:
        """Make each head a copy of the one whose number stands at its place in `sources`."""
        with th.no_grad():
            for weights in self.q_net[-1].parameters():
                weights.copy_(weights.view(self.n_heads, -1)[sources].view_as(weights))

    def shown(self, obs: Any) -> Any:
        """The machine's feature in each observation."""
        assert self.suffix is not None
        shown = self.suffix.view(obs)
        if self.suffix.one_hot:  # VecNormalize keeps the largest entry of a one-hot the largest
            return shown.argmax(1)
        return shown[:, 0].long() if isinstance(shown, th.Tensor) else shown[:, 0]

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return super()._predict(observation, deterministic) + int(self.action_space.start)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "n_heads": self.n_heads if self.suffix else None}


class OptionNetwork(HeadedQNetwork):
    """Gives values of the shape (observations, options, actions). The machine's feature is no input.

    :param n_options: How many there are. `n_heads` is still the number of the machine's features.
    """

    def __init__(self, *args: Any, n_options: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        outputs = n_options * int(self.action_space.n)
        self.q_net = th.nn.Sequential(*create_mlp(self.features_dim, outputs, self.net_arch, self.activation_fn))

    def own_head(self, outputs: Any, obs: Any) -> Any:
        return outputs.reshape(len(outputs), -1, int(self.action_space.n))


class HeadedMlpPolicy(DQNPolicy):
    """SB3's `MlpPolicy`, with its arguments, over a `HeadedQNetwork`.

    :param n_heads: As for the network. `DQRM` sets it.
    """

    q_net: HeadedQNetwork
    q_net_target: HeadedQNetwork

    def __init__(self, *args: Any, n_heads: int | None = None, **kwargs: Any) -> None:
        self.n_heads = n_heads
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> HeadedQNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return HeadedQNetwork(**arguments, n_heads=self.n_heads).to(self.device)

    def set_training_mode(self, mode: bool) -> None:
        if mode != self.training or mode != self.q_net.training:  # SB3 asks before each step, and it visits each layer
            super().set_training_mode(mode)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "n_heads": self.n_heads}


class HeadedCnnPolicy(HeadedMlpPolicy, CnnPolicy):
    """The same for images."""


class HeadedMultiInputPolicy(HeadedMlpPolicy, MultiInputPolicy):
    """The same for Dict observations."""
