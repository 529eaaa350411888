import gymnasium as gym
import numpy as np
import pytest
import torch as th

import cgc_envs
from cgc_envs import InputError
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineTask
from cgc_envs.wrappers.relabelling import Relabeller, WorldStep
from cgc_sb3 import HRM, DeepHRM, QLearning
from cgc_sb3.agents.options import EdgeOptions

OFFICE = "cgc/Office-v0"
# The nearer `a` is the wrong way from `b`, and `c` then `b` is shorter than either.
MAP = "XXXXXXXXXXXXXXX\nXa A   a    b X\nX  c          X\nXXXXXXXXXXXXXXX"


def greedy_steps(agent, env):
    (obs, _), memory = env.reset(seed=0), None
    for steps in range(1, 100):
        action, memory = agent.predict(obs, memory, np.array([steps == 1]), deterministic=True)
        obs, reward, *_ = env.step(action)
        if reward:
            return steps


def test_there_is_an_option_for_each_edge_that_does_not_fail():
    relabeller = Relabeller.for_env(env := gym.make(OFFICE))
    options, names = EdgeOptions(relabeller), relabeller.machine.states
    edges = [f"{names[source]}>{names[target]}" for source, target in zip(options.sources, options.targets)]
    assert edges == ["start>coffee", "start>mail", "coffee>both", "mail>both", "both>done"]

    def replayed(label):
        step = WorldStep(labels=env.unwrapped.propositions.mask([label]))
        return [column.tolist() for column in options.replay(np.arange(5), step)]

    assert replayed("mail") == [[0, 1, 1, 0, 0], [True, True, True, False, False]]
    assert replayed("office") == [[0, 0, 0, 0, 2], [False] * 4 + [True]]
    assert replayed("plant") == [[0] * 5, [True] * 5]


def test_options_are_greedy_about_their_own_leg(write):
    env = gym.make("cgc/Craft-v0", map=write("map.txt", MAP), task="t1")
    assert greedy_steps(HRM(env, seed=0).learn(20_000), env) == 2 + 11
    assert greedy_steps(QLearning(env, counterfactual=True, seed=0).learn(20_000), env) == 9


@pytest.mark.parametrize("deep", [False, True])
def test_the_controller_picks_the_better_option_and_is_saved(deep, write, tmp_path):
    task = "initial s\naccepting z\ns -> z : b; reward 1\ns -> t : c\nt -> u : b\nu -> z : a; reward 1"
    env = gym.make("cgc/Craft-v0", map=write("map.txt", MAP), task=write("task.rm", task), max_episode_steps=60)
    if deep:
        settings = {"learning_rate": 3e-3, "gamma": 0.85, "train_freq": 2, "target_update_interval": 100}
        agent = DeepHRM("MlpPolicy", env, exploration_fraction=0.6, seed=0, **settings).learn(10_000)
    else:
        agent = HRM(env, seed=0).learn(20_000)
    agent.save(tmp_path / "agent.npz")
    assert greedy_steps(agent, env) == greedy_steps(type(agent).load(tmp_path / "agent.npz", env), env) == 9


def test_the_hand_written_step_is_autograds():
    plain = type("Plain", (DeepHRM,), {"_manual_descent": lambda self: None})
    models = [kind("MlpPolicy", gym.make(OFFICE), learning_rate=0.01, seed=0).learn(96) for kind in (DeepHRM, plain)]
    for model in models:
        np.random.seed(0)
        model.train(3, 16)
    assert models[0]._descent and not models[1]._descent
    th.testing.assert_close(*(model.policy.state_dict() for model in models), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("learner", [HRM, lambda env: DeepHRM("MlpPolicy", env)])
def test_what_has_no_plain_options_is_refused(learner):
    office = gym.make(OFFICE)
    with pytest.raises(InputError, match="no shaping"):
        learner(GuidedShaping(office, cgc_envs.find_guidance(office)))
    with pytest.raises(InputError, match="counters"):
        learner(gym.make("cgc/LetterWorld-v0"))
    with pytest.raises(InputError, match="shown a machine"):
        learner(gym.make("cgc/Cookie-v0"))


def test_deep_hrm_takes_a_dict_with_a_discrete_entry():
    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=9)
    env = gym.wrappers.TransformObservation(
        lake, lambda cell: {"cell": cell}, gym.spaces.Dict(cell=lake.observation_space)
    )
    env = Labels(env, lambda _, action, obs, info: {f"c{obs['cell']}"} & {"c1", "c4"}, ["c1", "c4"])
    model = DeepHRM("MultiInputPolicy", RewardMachineTask(env, "F c1 & F c4"), seed=0).learn(200)
    assert model.controller_buffer.size() > 20
