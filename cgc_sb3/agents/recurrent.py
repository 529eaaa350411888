"""A quicker LSTM policy for RecurrentPPO."""

import torch as th
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy


class FusedLstmPolicy(RecurrentActorCriticPolicy):
    """Computes what `MlpLstmPolicy` does, which steps the LSTM from Python whenever a batch has an episode start.

    The rollout buffer already cuts sequences at episode starts. So clearing the state up front is enough, and
    the LSTM can run in one call.
    """

    @staticmethod
    def _process_sequence(
        features: th.Tensor, lstm_states: tuple[th.Tensor, th.Tensor], episode_starts: th.Tensor, lstm: th.nn.LSTM
    ) -> tuple[th.Tensor, th.Tensor]:
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1)  # (sequences, time)
        if not starts[:, 1:].any():
            kept = (1.0 - starts[:, 0]).view(1, -1, 1)
            lstm_states, episode_starts = (
                (lstm_states[0] * kept, lstm_states[1] * kept),
                th.zeros_like(episode_starts),
            )
        return RecurrentActorCriticPolicy._process_sequence(features, lstm_states, episode_starts, lstm)
