import pytest
import torch as th
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

from cgc_sb3.agents.recurrent import FusedLstmPolicy


@pytest.mark.parametrize("late_start", [0, 1])
def test_the_fused_lstm_matches_the_stock_one(late_start):
    th.manual_seed(0)
    starts = th.tensor([[1.0, 0, 0], [0, late_start, 0]]).ravel()
    arguments = th.randn(6, 4), (th.randn(1, 2, 5), th.randn(1, 2, 5)), starts, th.nn.LSTM(4, 5)
    th.testing.assert_close(
        *(policy._process_sequence(*arguments) for policy in (FusedLstmPolicy, RecurrentActorCriticPolicy))
    )
