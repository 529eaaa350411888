"""Q networks with one head or many, and feature extraction for integer observations."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import CnnPolicy, DQNPolicy, MultiInputPolicy, QNetwork

from cgc_envs.wrappers.encoding import Suffix

MAX_CATEGORIES = 1000
COUNTER_LEVELS = 4


class CounterExtractor(BaseFeaturesExtractor):
    """For an integer Box such as Letter World's: bounded entries one-hot, and counters by their size."""

    def __init__(self, observation_space: spaces.Box) -> None:
        columns, lows, highs = list[int](), list[int](), list[int]()
        for column, (low, high) in enumerate(zip(observation_space.low.tolist(), observation_space.high.tolist())):
            if high - low < MAX_CATEGORIES:
                ranges = [(value, value) for value in range(low, high + 1)]
            else:
                ranges = [(0, 0), (low, -1), *((level, high) for level in range(1, COUNTER_LEVELS + 1))]
            columns += [column] * len(ranges)
            lows, highs = lows + [start for start, _ in ranges], highs + [end for _, end in ranges]
        super().__init__(observation_space, len(columns))
        self.columns: th.Tensor
        self.bounds: th.Tensor
        self.register_buffer("columns", th.tensor(columns), persistent=False)
        self.register_buffer("bounds", th.tensor([lows, highs], dtype=th.float32), persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        values = observations[:, self.columns]
        return ((values >= self.bounds[0]) & (values <= self.bounds[1])).float()


class HeadedQNetwork(QNetwork):
    """With `n_heads`, the machine's feature at the end of the observation picks the head, and is no input."""

    def __init__(self, *args: Any, n_heads: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        space, self.n_heads = self.observation_space, n_heads or 1
        self.suffix = None if n_heads is None else Suffix.within(space, n_heads, 0)
        if n_heads is not None:
            outputs = n_heads * int(self.action_space.n)
            self.q_net = th.nn.Sequential(*create_mlp(self.features_dim, outputs, self.net_arch, self.activation_fn))
        self.offsets: th.Tensor | None
        is_categorical = isinstance(space, spaces.MultiDiscrete) and type(self.features_extractor) is FlattenExtractor
        sizes = np.asarray(getattr(space, "nvec", 0))
        self.register_buffer(
            "offsets", th.tensor(np.cumsum(sizes) - sizes) if is_categorical else None, persistent=False
        )

    def features(self, obs: Any) -> th.Tensor:
        if (offsets := self.offsets) is not None:  # one scatter, where SB3 encodes each entry apart
            columns = obs.long() + offsets
            ones = columns[:, :-1] if self.suffix else columns
            return th.zeros(len(obs), self.features_dim, device=obs.device).scatter_(1, ones, 1.0)
        if self.suffix:
            obs = {key: part.clone() for key, part in obs.items()} if isinstance(obs, dict) else obs.clone()
            self.suffix.view(obs).zero_()
        return self.extract_features(obs, self.features_extractor)

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        values: th.Tensor = self.q_net(self.features(obs))
        if self.suffix is None:
            return values
        shown = self.suffix.view(obs)
        heads = shown.argmax(1) if self.suffix.one_hot else shown[:, 0].long()
        return values.view(len(values), self.n_heads, -1)[th.arange(len(values)), heads]


class HeadedMlpPolicy(DQNPolicy):
    q_net: HeadedQNetwork
    q_net_target: HeadedQNetwork

    def __init__(self, *args: Any, n_heads: int | None = None, **kwargs: Any) -> None:
        self.n_heads = n_heads
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> HeadedQNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return HeadedQNetwork(**arguments, n_heads=self.n_heads).to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "n_heads": self.n_heads}


class HeadedCnnPolicy(HeadedMlpPolicy, CnnPolicy):
    pass


class HeadedMultiInputPolicy(HeadedMlpPolicy, MultiInputPolicy):
    pass
