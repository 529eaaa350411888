import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import cgc_envs
from cgc_envs.envs.registry import world_ids
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineObservation, RewardMachineTask
from cgc_sb3 import QLearning
from cgc_sb3.agents import tabular_kernels
from cgc_sb3.agents.tabular_compiled import CompiledLoop
from cgc_sb3.agents.tabular_plain import PlainLoop


def assert_both_loops_agree(make, counterfactual, steps=1500):
    def learn(env):
        agent = QLearning(env, initial_value=0.5, epsilon=0.3, counterfactual=counterfactual, seed=3).learn(steps)
        agent.learn(7).learn(total_episodes=2)
        env.reset()  # as an evaluation would
        return agent.learn(100)

    compiled, plain = learn(make()), learn(gym.wrappers.RecordEpisodeStatistics(make()))
    assert type(compiled._loop) is CompiledLoop and type(plain._loop) is PlainLoop
    np.testing.assert_equal(compiled.table.to_arrays(), plain.table.to_arrays())
    np.testing.assert_equal(compiled.episodes, plain.episodes)
    assert len(plain.episodes) > 2 and (plain.table.to_arrays()["values"] != 0.5).any()


@pytest.mark.parametrize("id", world_ids())
@pytest.mark.parametrize("counterfactual", [False, True])
def test_the_compiled_loop_gives_the_plain_loops_table_and_log_on_every_world(id, counterfactual):
    machine = cgc_envs.task_machine(id)

    def world(task=None):
        return gym.make(id, task=task, max_episode_steps=150)

    assert_both_loops_agree(lambda: world(machine), counterfactual)
    assert_both_loops_agree(lambda: RewardMachineObservation(world(), machine), counterfactual)
    guide = cgc_envs.find_guidance(machine)
    assert_both_loops_agree(lambda: GuidedShaping(RewardMachineTask(world(), machine), guide, 0.9), counterfactual)
    if not counterfactual:
        assert_both_loops_agree(world, counterfactual)


@pytest.mark.parametrize("mode", ["progress", "potential", "paper"])
@pytest.mark.parametrize("counterfactual", [False, True])
def test_the_loops_agree_under_a_plan_and_each_shaping(mode, counterfactual, doors_guide):
    def make():
        world = gym.make("cgc/LockedDoors-v0", max_episode_steps=300)
        return GuidedShaping(RewardMachineObservation(world, doors_guide.machine), doors_guide, 0.9, mode)

    assert_both_loops_agree(make, counterfactual, steps=3000)


@pytest.mark.parametrize("id", ["cgc/Office-v0", "cgc/LetterWorld-v0"])
@pytest.mark.parametrize("counterfactual", [False, True])
def test_the_loops_agree_under_progress_towards_a_tasks_own_subgoals(id, counterfactual):
    guide = cgc_envs.find_guidance(gym.make(id), cgc_envs.explore(gym.make(id), seed=0))
    assert_both_loops_agree(lambda: GuidedShaping(gym.make(id), guide), counterfactual)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["compiled", "general"])
def test_a_copy_carries_on_the_same(wrap):
    agent = QLearning(wrap(gym.make("cgc/LetterWorld-v0")), counterfactual=True, seed=0).learn(1000)
    twin = copy.deepcopy(agent)
    np.testing.assert_equal(agent.learn(2000).table.to_arrays(), twin.learn(2000).table.to_arrays())


def test_an_interrupt_keeps_what_was_learned(monkeypatch):
    def interrupted(*arguments):
        run_episodes(*arguments)
        if arguments[-3][tabular_kernels.STEPS]:
            raise KeyboardInterrupt

    agent, reference = (QLearning(gym.make("cgc/TaxiAirports-v0"), seed=0) for _ in range(2))
    reference.learn(500)
    run_episodes = tabular_kernels.run_episodes
    monkeypatch.setattr(tabular_kernels, "run_episodes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(500)
    np.testing.assert_equal(agent.table.to_arrays(), reference.table.to_arrays())


def test_random_moves_reach_the_exact_values():
    machine = cgc_envs.RewardMachine.from_text("initial s\naccepting z\ns -> t : a\nt -> z : not a; reward 1")
    env = gym.make("cgc/Office-v0", task=machine, max_episode_steps=5)
    table = QLearning(env, 1, 0.5, 1, 0, counterfactual=True, seed=0).learn(3000).table
    *start, _ = env.reset()[0].tolist()
    assert table.values[table.rows[*start, 0], 3] == 0.5  # `a` is just left of the start
    assert table.values[table.rows[*start, machine.states.index("t")], 1] == 1  # which only replay can know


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


def test_the_log_holds_the_tasks_own_return_under_shaping(doors_guide):
    env = GuidedShaping(RewardMachineObservation(gym.make("cgc/LockedDoors-v0"), doors_guide.machine), doors_guide)
    episodes = QLearning(env, initial_value=0, counterfactual=True, seed=0).learn(100_000).episodes
    assert (episodes[:, 2] == episodes[:, 3]).all() and 64 < episodes[-100:, 1].mean() < 95


@pytest.mark.parametrize("kind", ["dict", "tuple"])
def test_predict_takes_a_batch_of_any_space(kind):
    def make():
        env = gym.make("cgc/TaxiAirports-v0")
        parts = spaces.Discrete(3), spaces.MultiDiscrete(env.observation_space.nvec[1:])
        if kind == "tuple":
            return gym.wrappers.TransformObservation(env, lambda obs: (obs[0], obs[1:]), spaces.Tuple(parts))
        space = spaces.Dict(z=parts[0], a=parts[1])
        return gym.wrappers.TransformObservation(env, lambda obs: {"z": obs[0], "a": obs[1:]}, space)

    agent, envs = QLearning(make(), seed=0).learn(2000), gym.vector.SyncVectorEnv([make] * 8)
    envs.reset(seed=0)
    batch = envs.step(np.arange(8) % 4)[0]
    one_by_one = [agent.predict(obs)[0] for obs in gym.vector.utils.iterate(envs.observation_space, batch)]
    assert agent.predict(batch)[0].tolist() == one_by_one and len(set(one_by_one)) > 1


def test_many_short_calls_do_not_copy_the_log():
    agent = QLearning(gym.make("cgc/Office-v0", max_episode_steps=1), seed=0).learn(1000).learn(1)
    log = agent.episodes
    assert np.shares_memory(log, agent.learn(1).episodes) and agent.episodes[:, 0].tolist() == list(range(1, 1003))


def test_a_table_for_another_environment_is_refused(tmp_path, data_folder):
    def office(label):
        return gym.make(
            "cgc/Office-v0", task=cgc_envs.RewardMachine.from_text(f"initial s\ns -> t : {label}\nt -> s : true")
        )

    QLearning(office("a"), seed=0).learn(50).save(tmp_path / "q.npz")
    for env in (office("b"), gym.make("cgc/Office-v0"), gym.make("cgc/TaxiAirports-v0"), gym.make("Taxi-v4")):
        with pytest.raises(cgc_envs.InputError, match="the Q table"):
            QLearning.load(tmp_path / "q.npz", env)
    with pytest.raises(cgc_envs.InputError, match="another environment"):
        QLearning.load(data_folder / "format-1" / "q.npz", office("a"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"gamma": 2}, "gamma"), ({"counterfactual": "false"}, "True or False"), ({"initial_value": np.nan}, "finite")],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(cgc_envs.InputError, match=message):
        QLearning(gym.make("cgc/Office-v0"), **arguments)


def test_continuous_observations_are_refused():
    with pytest.raises(cgc_envs.InputError, match="discrete observations"):
        QLearning(gym.make("CartPole-v1")).learn(5)
