"""Our wrappers on one another, and on spaces that need care."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from stable_baselines3 import DQN
from stable_baselines3.common import env_util, evaluation

import cgc_envs
from cgc_envs import InputError, RewardMachine
from cgc_envs.guidance.follower import MachineFollower
from cgc_envs.wrappers import (
    GuidedShaping,
    Labels,
    NoisyLabels,
    RewardMachineObservation,
    RewardMachineTask,
    SubgoalObservation,
)

DOORS, TAXI, OFFICE = "cgc/LockedDoors-v0", "cgc/TaxiAirports-v0", "cgc/Office-v0"
CORNER = RewardMachine.from_text("initial a\naccepting z\na -> z : corner; reward 1")
each_form = pytest.mark.parametrize("make", [gym.make, lambda id: gym.make_vec(id, 2), cgc_envs.parallel_env])


def space_of(env):
    return env.observation_space("agent_0") if callable(env.observation_space) else env.observation_space


@each_form
def test_stacks_that_would_lose_the_shaping_or_the_guides_place_are_refused(make, doors_guide):
    shaped = GuidedShaping(make(DOORS), doors_guide)
    with pytest.raises(InputError, match="GuidedShaping shapes a reward that the machine then replaces"):
        RewardMachineTask(shaped, cgc_envs.task_machine(DOORS))
    with pytest.raises(InputError, match="shaped already"):
        GuidedShaping(shaped, doors_guide)
    with pytest.raises(InputError, match="SubgoalObservation would read the labels before the noise"):
        NoisyLabels(SubgoalObservation(make(DOORS), doors_guide), 0.1)
    with pytest.raises(InputError, match="NoisyLabels changes the labels after RewardMachineObservation"):
        GuidedShaping(NoisyLabels(RewardMachineObservation(make(DOORS), doors_guide.machine), 0.1), doors_guide)
    with pytest.raises(InputError, match="expected a guide"):
        GuidedShaping(make(DOORS), doors_guide.machine)


@each_form
def test_shaping_follows_what_the_learner_is_shown(make, doors_guide):
    shown = SubgoalObservation(make(DOORS), doors_guide)
    assert GuidedShaping(shown, doors_guide).shaping.follower is shown.follower
    assert type(GuidedShaping(shown, doors_guide, 0.9).shaping.follower) is MachineFollower
    by_machine = RewardMachineObservation(make(DOORS), doors_guide.machine)
    assert type(GuidedShaping(by_machine, doors_guide).shaping.follower) is MachineFollower


@each_form
def test_what_is_shown_already_is_not_shown_again(make, doors_guide):
    office, once = make(OFFICE), SubgoalObservation(make(DOORS), doors_guide)
    assert space_of(SubgoalObservation(office, cgc_envs.find_guidance(gym.make(OFFICE)))) == space_of(office)
    assert space_of(SubgoalObservation(once, doors_guide)) == space_of(once) != space_of(make(DOORS))


@each_form
def test_a_guide_with_no_finite_machine_is_followed(make):
    world = gym.make("cgc/Warehouse-v0")
    guide = cgc_envs.find_guidance(world, cgc_envs.collect(world, 60, seed=0))
    with pytest.raises(InputError):
        assert guide.machine
    other = RewardMachineObservation(make(world.spec.id), cgc_envs.task_machine(world.spec.id))
    env = GuidedShaping(SubgoalObservation(other, guide), guide)
    obs, _ = env.reset(seed=0)
    assert (obs["agent_0"] if isinstance(obs, dict) else obs) in space_of(env) and space_of(env) != space_of(other)


def test_sb3s_make_vec_env_is_told_where_its_monitor_belongs():
    class Right:
        def predict(self, obs, **_):
            return np.full(len(obs), 2), None

    def lake():
        return gym.make("FrozenLake-v1", is_slippery=False)

    def task(env):
        return RewardMachineTask(Labels(env, lambda o, a, cell, i: {"corner": cell == 3}, ["corner"]), CORNER)

    with pytest.raises(InputError, match="pass a function that makes the whole wrapped environment"):
        env_util.make_vec_env(lake, wrapper_class=task)
    assert evaluation.evaluate_policy(Right(), env_util.make_vec_env(lambda: task(lake())), 3) == (1, 0)


def test_an_async_vector_that_would_reset_twice_is_refused():
    lakes = gym.make_vec("FrozenLake-v1", 1, "async", {"shared_memory": False})
    with pytest.raises(InputError, match="shared_memory"):
        RewardMachineTask(Labels(lakes, lambda *step: [], ["corner"]), CORNER)
    lakes.close()


def test_the_tasks_reward_is_a_float_even_where_most_steps_pay_an_integer():
    def make(reward):
        env = gym.wrappers.TransformReward(gym.make(OFFICE), lambda _: reward)
        return GuidedShaping(env, cgc_envs.find_guidance(env), 0.9)

    env = SyncVectorEnv([lambda: make(0), lambda: make(0.9)])
    env.reset(seed=0)
    assert env.step([0, 0])[4]["task_reward"].tolist() == [0, 0.9]


@pytest.mark.parametrize(
    ("inner", "convert"),
    [
        (spaces.MultiDiscrete([3, 3], start=[1, 1]), lambda obs: obs[:2] + 1),
        (spaces.Discrete(3, start=-1), lambda obs: obs[0] - 1),
        (spaces.Discrete(3, start=10**9), lambda obs: obs[0] + 10**9),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3, start=1)]), lambda obs: (obs[0], obs[1] + 1)),
    ],
)
def test_discrete_spaces_that_sb3_cannot_take_become_ones_that_it_can(inner, convert):
    def bare():
        return gym.wrappers.TransformObservation(gym.make(TAXI), convert, inner)

    env = RewardMachineTask(bare(), cgc_envs.task_machine(TAXI))
    obs = env.reset(seed=0)[0]
    np.testing.assert_equal(env.to_ground_obs(obs), bare().reset(seed=0)[0])
    np.testing.assert_equal(RewardMachineTask(SyncVectorEnv([bare]), env.machine).reset(seed=0)[0], [obs])
    assert obs in env.observation_space and not np.any(getattr(env.observation_space, "start", 0))
    assert DQN("MlpPolicy", env, learning_starts=30, buffer_size=50).learn(40)._n_updates > 0
