import gymnasium as gym
import pytest
import torch as th
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

import cgc_envs  # noqa: F401
from cgc_sb3.agents.recurrent import FusedLstmPolicy


@pytest.mark.parametrize("late_start", [0, 1])
def test_the_fused_lstm_matches_the_stock_one(late_start):
    th.manual_seed(0)
    starts = th.tensor([[1.0, 0, 0], [0, late_start, 0]]).ravel()
    arguments = th.randn(6, 4), (th.randn(1, 2, 5), th.randn(1, 2, 5)), starts, th.nn.LSTM(4, 5)
    th.testing.assert_close(
        *(policy._process_sequence(*arguments) for policy in (FusedLstmPolicy, RecurrentActorCriticPolicy))
    )


def test_it_learns_the_same_weights_as_the_stock_policy():
    def learned(policy):
        env, network = gym.make("cgc/TaxiAirports-v0"), {"lstm_hidden_size": 8, "net_arch": [8]}
        model = RecurrentPPO(policy, env, n_steps=64, batch_size=32, n_epochs=1, policy_kwargs=network, seed=0)
        return model.learn(128).policy.state_dict()

    th.testing.assert_close(learned(FusedLstmPolicy), learned("MlpLstmPolicy"))
