import gymnasium as gym
import numpy as np
import pytest
import torch as th
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.logger import Logger

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineObservation, RewardMachineTask
from cgc_sb3 import DQRM, DoubleDQN, make_vec_env
from cgc_sb3.agents.descent import AutogradDescent, ManualDescent
from cgc_sb3.agents.double_dqn import Batch, double_q_targets
from cgc_sb3.agents.recurrent import FusedLstmPolicy

DOORS = "cgc/LockedDoors-v0"


def test_double_dqn_targets_worked_by_hand():
    batch = Batch(None, None, None, np.array([[1.0], [2.0]]), np.array([[0.5], [0.0]]))
    online, target = np.array([[[1, 3]], [[5, 0]]]), np.array([[[10, 4]], [[7, 7]]])
    assert double_q_targets(batch, online, target).tolist() == [[1 + 0.5 * 4], [2]]  # plain DQN would take the 10


def test_dqrm_targets_worked_by_hand():
    batch = Batch(None, None, None, np.array([[0.0, 1.0, 0.25]]), np.array([[0.5, 0.0, 0.5]]), np.array([[1, 2, 2]]))
    online, target = np.array([[[9, 0], [0, 1], [1, 0]]]), np.array([[[1, 2], [30, 4], [6, 50]]])
    assert double_q_targets(batch, online, target).tolist() == [[0.5 * 4, 1, 0.25 + 0.5 * 6]]


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
@pytest.mark.parametrize("batched", [True, False])
def test_success_on_the_last_step_does_not_bootstrap_and_a_timeout_does(algorithm, batched):
    arguments = {
        "max_episode_steps": 1,
        "task": cgc_envs.RewardMachine.from_text("initial s\naccepting z\ns -> z : a; reward 1"),
    }
    env = make_vec_env("Office-v0", 2, **arguments) if batched else gym.make("cgc/Office-v0", **arguments)
    batch = algorithm("MlpPolicy", env, gamma=0.5, learning_starts=100, seed=0).learn(100)._sample_batch(200)
    won = batch.actions[:, 0] == 3  # `a` is just left of the start
    assert won.any() and (batch.rewards[:, 0] == won).all() and (batch.discounts[:, 0] == 0.5 * ~won).all()


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
def test_an_update_is_what_torchs_huber_loss_and_adam_give(algorithm):
    settings = {"learning_starts": 400, "learning_rate": 0.01, "max_grad_norm": 0.05, "seed": 0}
    model, reference = (algorithm("MlpPolicy", gym.make("cgc/Office-v0"), **settings).learn(400) for _ in range(2))
    for _ in range(4):
        batch = model._sample_batch(32)
        batch.rewards[:5] = 3  # past the quadratic part of the loss
        model._sample_batch = lambda size, batch=batch: batch
        model.train(1, 32)
        del model._sample_batch

        def values(network, obs):
            return network.q_net(network.features(obs)).view(32, -1, 4)

        following = [
            values(net, batch.next_observations).detach().numpy() for net in (reference.q_net, reference.q_net_target)
        ]
        taken = values(reference.q_net, batch.observations)[np.arange(32), :, batch.actions[:, 0]]
        losses = th.nn.functional.smooth_l1_loss(
            taken, th.tensor(double_q_targets(batch, *following)).float(), reduction="none"
        )
        loss = losses.mean() if batch.weights is None else (losses * th.tensor(batch.weights)).sum()
        reference.policy.optimizer.zero_grad()
        loss.backward()
        th.nn.utils.clip_grad_norm_(reference.q_net.parameters(), 0.05)
        reference.policy.optimizer.step()
        assert model.logger.name_to_value["train/loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert type(model._descent) is ManualDescent
    th.testing.assert_close(model.q_net.state_dict(), reference.q_net.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
@pytest.mark.parametrize("with_env", [True, False])
def test_sb3s_save_and_load(algorithm, with_env, doors_guide, tmp_path):
    def make():
        return GuidedShaping(RewardMachineObservation(gym.make(DOORS), doors_guide.machine), doors_guide, 0.9, "legs")

    model = algorithm("MlpPolicy", make(), learning_starts=50, seed=0).learn(200)
    model.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model", env=make() if with_env else None)
    obs = th.tensor(np.array([model.observation_space.sample() for _ in range(20)]))
    th.testing.assert_close(loaded.q_net(obs), model.q_net(obs))
    if not with_env:
        loaded.set_env(make())
    loaded.learn(200)
    assert not th.equal(loaded.q_net(obs), model.q_net(obs))
    assert next(iter(loaded.policy.optimizer.state.values()))["step"] == 2 * model._n_updates


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
@pytest.mark.parametrize("activation", [th.nn.ReLU, th.nn.Tanh])
def test_dict_observations_and_other_networks(algorithm, activation):
    inner = gym.make("CartPole-v1")
    inner = gym.wrappers.TransformObservation(
        inner, lambda obs: {"pole": obs}, gym.spaces.Dict(pole=inner.observation_space)
    )
    machine = cgc_envs.MachineBuilder("a").edge("a", "b", "push", 1).edge("b", "a", "not push").build()
    env = RewardMachineTask(Labels(inner, lambda o, action, n, i: {"push": action == 1}, ["push"]), machine)
    settings = {"gamma": 0.5, "learning_rate": 0.01, "train_freq": 1, "exploration_final_eps": 0.8, "seed": 0}
    model = algorithm("MultiInputPolicy", env, policy_kwargs={"activation_fn": activation}, **settings).learn(500)
    assert type(model._descent) is (ManualDescent if activation is th.nn.ReLU else AutogradDescent)
    assert model.predict(env.reset(seed=0)[0], deterministic=True)[0] == 1


def test_dqrm_skips_heads_in_which_a_step_is_impossible():
    env = make_vec_env("TwoKeys-v0", 16, cgc_envs.find_guidance(gym.make("cgc/TwoKeys-v0")), "none")
    model = DQRM("MlpPolicy", env, learning_starts=10**6, seed=0)
    model.set_logger(Logger(None, []))
    batch, states = model.learn(40_000)._sample_batch(4000), env.get_attr("machine")[0].states
    obs, trained = batch.next_observations.numpy(), batch.weights > 0
    both_keys_north = (obs[:, 0] < 5) & obs[:, 3:5].all(axis=1)
    assert {states[head] for head in np.flatnonzero(trained[both_keys_north].any(axis=0))} == {"unknown", "two_north"}
    assert trained.sum(axis=1).max() >= 4 and batch.weights.sum() == pytest.approx(1)


def test_dqrm_recomputes_the_papers_bonus_for_each_head(linear_guide):
    model = DQRM("MlpPolicy", make_vec_env(DOORS, 16, linear_guide, "paper", 0.9), learning_starts=10**6, seed=0)
    batch = model.learn(32_000)._sample_batch(20_000)
    assert set(np.round(batch.rewards[:, 1].astype(float), 4)) == {0, 0.27} and not batch.rewards[:, [0, 2]].any()
    assert (batch.observations[batch.rewards[:, 1] > 0, -1] != 1).any()  # also from steps taken under other heads


def test_dqrm_refuses_what_it_cannot_replay():
    with pytest.raises(cgc_envs.InputError, match="counters"):
        DQRM("MlpPolicy", gym.make("cgc/LetterWorld-v0"))
    with pytest.raises(cgc_envs.InputError, match="RewardMachineObservation"):
        DQRM("MlpPolicy", gym.make(DOORS))
    with pytest.raises(cgc_envs.InputError, match="cannot recompute"):
        DQRM("MlpPolicy", gym.wrappers.TransformReward(gym.make("cgc/Office-v0"), lambda reward: reward - 1)).learn(20)


@pytest.mark.parametrize("late_start", [0, 1])
def test_the_fused_lstm_matches_the_stock_one(late_start):
    th.manual_seed(0)
    starts = th.tensor([[1.0, 0, 0], [0, late_start, 0]]).ravel()
    arguments = th.randn(6, 4), (th.randn(1, 2, 5), th.randn(1, 2, 5)), starts, th.nn.LSTM(4, 5)
    th.testing.assert_close(
        *(policy._process_sequence(*arguments) for policy in (FusedLstmPolicy, RecurrentActorCriticPolicy))
    )
