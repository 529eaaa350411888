import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineObservation, RewardMachineTask
from cgc_sb3 import QLearning


@pytest.mark.parametrize("counterfactual", [False, True])
def test_the_compiled_loop_and_the_general_one_learn_the_same_values(counterfactual):
    """With α = 1 and random moves, both reach the exact Q of a deterministic task."""
    machine = cgc_envs.RewardMachine.from_text(
        "initial s\naccepting z\ndefault -0.1\ns -> t : airport1\nt -> z : airport3; reward 1"
    )

    def learn(wrap):
        world = gym.make("cgc/TaxiAirports-v0", traveller1=[0, 0, 1], traveller2=[0, 0, 1], max_episode_steps=30)
        world.unwrapped.world.hides_state = False
        return QLearning(RewardMachineTask(wrap(world), machine), 1, 0.5, 1, 0, counterfactual, seed=0).learn(12_000)

    compiled, general = learn(lambda env: env), learn(gym.Wrapper)
    assert compiled._compiled and not general._compiled
    for key in [(2, 0, 0, 0, 0), (1, 0, 0, 0, 0), (1, 2, 0, 0, 1)]:
        np.testing.assert_allclose(*(agent.table.values[agent.table.rows[key]] for agent in (compiled, general)))
    assert compiled.table.values[compiled.table.rows[1, 2, 0, 0, 1]].max() == 1
    assert compiled.episodes[:, 2].mean() == pytest.approx(general.episodes[:, 2].mean(), abs=0.15)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["compiled", "general"])
def test_a_timeout_is_not_terminal(wrap):
    env = wrap(gym.make("cgc/LetterWorld-v0", max_episode_steps=1))
    agent = QLearning(env, 1, 0.5, 1, initial_value=4, seed=0).learn(100)
    assert agent.table.values[agent.table.rows[0, 1, 3, 0, 0]].tolist() == [-0.1 + 0.5 * 4] * 4
    assert agent.episodes.tolist() == [[step, 1, -0.1, 0] for step in range(1, 101)]


def test_counterfactual_experience_needs_fewer_samples_at_the_tutorials_settings():
    def steps(counterfactual, seed):
        agent = QLearning(gym.make("cgc/LetterWorld-v0"), 0.01, 0.99, 0.1, 0, counterfactual, seed)
        return agent.learn(total_episodes=5000).num_timesteps

    plain, replayed = ([steps(counterfactual, seed) for seed in range(20)] for counterfactual in (False, True))
    assert max(replayed) < min(plain)


def test_an_outside_environment_with_saving(tmp_path):
    lake = Labels(
        gym.make("FrozenLake-v1", is_slippery=False),
        lambda o, a, cell, i: {3: ["corner"], 15: ["goal"]}.get(cell),
        ["corner", "goal"],
    )
    env = RewardMachineTask(
        lake, cgc_envs.RewardMachine.from_text("initial s\naccepting z\ns -> t : corner\nt -> z : goal; reward 1")
    )
    QLearning(env, counterfactual=True, seed=0).learn(6000).save(tmp_path / "q.npz")
    agent, (obs, _) = QLearning.load(tmp_path / "q.npz", env), env.reset()
    rewards = []
    for _ in range(8):
        obs, reward, *_ = env.step(agent.predict(obs)[0])
        rewards.append(reward)
    assert rewards == [0] * 7 + [1]


def test_the_log_holds_the_tasks_own_return_under_legs(doors_guide):
    env = GuidedShaping(
        RewardMachineObservation(gym.make("cgc/LockedDoors-v0"), doors_guide.machine), doors_guide, 0.9, "legs"
    )
    agent = QLearning(env, initial_value=0, counterfactual=True, seed=0).learn(50_000)
    assert (
        agent._compiled
        and (agent.episodes[:, 2] == agent.episodes[:, 3]).all()
        and 64 < agent.episodes[-100:, 1].mean() < 95
    )


def test_continuous_observations_are_refused():
    with pytest.raises(cgc_envs.InputError, match="discrete observations"):
        QLearning(gym.make("CartPole-v1")).learn(5)
