"""What LRM-DQRM does when its machine changes."""

import numpy as np
import pytest
import torch

from cgc_envs import RewardMachine
from cgc_sb3.runs.algorithms.lrm_dqrm import LEAST_TRACE_ROOM, LrmLearner
from cgc_sb3.runs.settings import Options, complete

SMALL = {"max_states": 3, "trace_steps": 6000, "search_effort": 0.001, "net_arch": [8]}


@pytest.fixture
def learner():
    options = Options(algo="lrm-dqrm", steps=1600, hyperparameters=SMALL, env_args={"max_episode_steps": 500})
    learner = LrmLearner(complete("TwoKeys-v0", options), None)
    learner.advance(16)
    return learner


def heads_of(network):
    features = torch.rand(5, network.features_dim, generator=torch.Generator().manual_seed(0))
    return network.q_net(features).detach().view(5, network.n_heads, -1)


def test_each_new_state_inherits_from_the_old_one_in_its_place(learner):
    rooms = "initial u0 \n states u0 u1 u2 \n u0 -> {} : north \n u0 -> {} : south"
    learner._change_to(RewardMachine.from_text(rooms.format("u1", "u2")))
    for network in (learner.model.q_net, learner.model.q_net_target):
        torch.nn.init.normal_(network.q_net[-1].weight)
    before = [heads_of(learner.model.q_net), heads_of(learner.model.q_net_target)]
    learner._change_to(RewardMachine.from_text(rooms.format("u2", "u1")))
    for old, network in zip(before, (learner.model.q_net, learner.model.q_net_target)):
        assert torch.allclose(heads_of(network), old[:, [0, 2, 1]], atol=1e-6)
        assert not torch.allclose(heads_of(network), old, atol=1e-3)


def test_pacing_to_and_fro_adds_a_trace_that_is_cut(learner):
    longest, count = max(LEAST_TRACE_ROOM, *map(len, learner._traces.sequences)), len(learner._traces.sequences)
    rooms = [learner._propositions.mask([room]) for room in ("north", "south")]  # no door joins them, so it surprises
    for step in range(10 * longest):
        info = {"previous_labels": rooms[step % 2], "labels": rooms[1 - step % 2], "previous_machine_state": 0}
        learner.on_step(np.zeros(1), np.zeros(1, bool), [info | ({"episode": {}} if step == 10 * longest - 1 else {})])
    assert list(map(len, learner._traces.sequences[count:])) == [longest]


@pytest.mark.parametrize(("steps", "searches"), [(1184, True), (1200, False)])
def test_the_machine_stays_for_the_last_quarter(learner, steps, searches):
    learner.steps, learner._searched, learner._next_search = steps, 0, 0
    learner.advance(16)
    assert (learner._searched > 0) == searches
