"""A quicker LSTM policy for RecurrentPPO."""

from functools import cached_property
from typing import Any

import torch as th
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from cgc_sb3.agents.one_hot import OneHot


class _QuickOneHots(BasePolicy):
    """Stands beneath SB3's actor-critic policy, which hands it all observations."""

    @cached_property
    def _one_hot(self) -> OneHot | None:
        return OneHot(self.observation_space) if OneHot.suits(self.observation_space) else None

    def extract_features(self, obs: Any, features_extractor: BaseFeaturesExtractor) -> Any:
        if self._one_hot is None:
            return super().extract_features(obs, features_extractor)
        return features_extractor(self._one_hot.of_tensor(obs))


class FusedLstmPolicy(RecurrentActorCriticPolicy, _QuickOneHots):
    """Computes what `MlpLstmPolicy` does, which steps the LSTM from Python whenever a batch has an episode start.

    The rollout buffer already cuts sequences at episode starts. So clearing the state up front is enough, and
    the LSTM can run in one call.
    """

    @staticmethod
    def _process_sequence(
        features: th.Tensor, lstm_states: tuple[th.Tensor, th.Tensor], episode_starts: th.Tensor, lstm: th.nn.LSTM
    ) -> tuple[th.Tensor, th.Tensor]:
        n_sequences = lstm_states[0].shape[1]
        if episode_starts.any():
            starts = episode_starts.reshape(n_sequences, -1)  # (sequences, time)
            if starts[:, 1:].any():
                return RecurrentActorCriticPolicy._process_sequence(features, lstm_states, episode_starts, lstm)
            kept = (1.0 - starts[:, 0]).view(1, -1, 1)
            lstm_states = lstm_states[0] * kept, lstm_states[1] * kept
        outputs, next_states = lstm(features.reshape(n_sequences, -1, lstm.input_size).transpose(0, 1), lstm_states)
        return outputs.transpose(0, 1).flatten(0, 1), next_states
