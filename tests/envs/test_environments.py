import json
import subprocess
import sys
import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from scipy.stats import chisquare
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import cgc_envs
from cgc_envs.envs.registry import world_ids

IDS = [id for id in world_ids() if id.startswith("cgc/")]


@pytest.mark.parametrize("id", IDS)
def test_the_checkers_pass_with_no_warning(id, no_waiting):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(id).unwrapped)
        sb3_check_env(gym.make(id))


@pytest.mark.parametrize("id", IDS)
def test_the_spec_survives_json(id):
    env = gym.make(id, slip=0.25)
    remade = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert remade.observation_space == env.observation_space and remade.unwrapped.world.slip == 0.25


def exact_distribution(tables, actions):
    """Over observations, after these actions."""
    belief = np.bincount(tables.start_states, tables.start_chances, tables.n_states)
    states, taken = np.divmod(tables.choice_of, tables.n_actions)
    for action in actions:
        flow = belief[states] * tables.slip_matrix[action, taken] * tables.chances
        belief = np.bincount(tables.next_states, flow, tables.n_states)
    chances = np.bincount(tables.observation_of, belief)
    return {tuple(obs): chance for obs, chance in zip(tables.observations.tolist(), chances) if chance}


@pytest.mark.parametrize(
    ("id", "actions"), [("cgc/LockedDoors-v0", [2] * 5 + [0] * 7), ("cgc/LetterWorld-v0", [3, 3, 0, 2])]
)
def test_single_and_vector_agree_with_the_tables(id, actions):
    size, single = 6000, gym.make(id, slip=0.2, task=None)
    vector = gym.make_vec(id, size, slip=0.2, task=None)
    vector.reset(seed=0)
    single.reset(seed=0)
    batch = [vector.step(np.full(size, action))[0] for action in actions][-1]
    loop = [[single.reset(), *(single.step(action) for action in actions)][-1][0] for _ in range(size)]
    exact = exact_distribution(single.unwrapped.tables, actions)
    common = [obs for obs, chance in exact.items() if chance * size > 10]
    for sample in (batch, np.array(loop)):
        counts = Counter(map(tuple, sample.tolist()))
        assert counts.keys() <= exact.keys()
        observed, expected = np.array([counts[obs] for obs in common]), np.array([exact[obs] for obs in common])
        assert chisquare(observed, expected / expected.sum() * observed.sum()).pvalue > 1e-3


@pytest.mark.parametrize("make", [gym.make, lambda id: gym.make_vec(id, 3)])
def test_the_same_seed_gives_the_same_run(make):
    def run(env, seed):
        env.action_space.seed(0)
        return np.array([env.reset(seed=seed)[0], *(env.step(env.action_space.sample())[0] for _ in range(300))])

    env = make("cgc/LockedDoors-v0")
    first, other = run(env, 5), run(env, 6)
    assert np.array_equal(first, run(env, 5)) and not np.array_equal(first, other)


def test_vector_letter_world_counts_like_the_machine():
    env, machine = gym.make_vec("cgc/LetterWorld-v0", 50), cgc_envs.task_machine("LetterWorld-v0")
    env.reset(seed=0)
    states = [machine.initial] * 50
    for action in [3, 3] + [0, 2] * 8:
        obs, rewards, *_, info = env.step(np.full(50, action))
        states = [machine.step(state, env.propositions.names(mask))[0] for state, mask in zip(states, info["labels"])]
    assert obs[:, 4].tolist() == [state[1][0] for state in states] and obs[:, 4].max() > 2
    assert obs in env.observation_space and (rewards == -0.1).all()


@pytest.mark.parametrize("action", [4, -1, 1.5, "up", None])
def test_bad_actions_are_refused(action):
    env, vector = gym.make("cgc/LockedDoors-v0"), gym.make_vec("cgc/LockedDoors-v0", 2)
    env.reset()
    vector.reset()
    with pytest.raises(cgc_envs.InputError, match="out of range"):
        env.step(action)
    with pytest.raises(cgc_envs.InputError, match="action"):
        vector.step([0, action])


def test_stepping_needs_a_reset():
    for env, action in ((gym.make("cgc/Office-v0"), 0), (gym.make_vec("cgc/Office-v0", 1), [0])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(action)


def test_a_timeout_is_not_a_success():
    env = gym.make("cgc/LockedDoors-v0", max_episode_steps=1)
    env.reset()
    *_, truncated, info = env.step(0)
    assert truncated and info.keys() == {"labels", "is_success"} and info["is_success"] is False


def test_heavy_libraries_load_only_on_first_use():
    code = (
        "import sys, json, gymnasium, cgc_envs, cgc_sb3.cli; cgc_sb3.cli.main(['--help']);"
        "env = gymnasium.make('cgc/LetterWorld-v0'); env.reset(); env.step(0); print(json.dumps(list(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout
    assert not {"torch", "numba", "pygame", "pettingzoo", "matplotlib", "scipy"} & set(
        json.loads(output.splitlines()[-1])
    )


def test_spawned_processes():
    env = gym.make_vec("cgc_envs:cgc/LetterWorld-v0", 2, "async", {"context": "spawn"})
    env = cgc_envs.wrappers.GuidedShaping(env, cgc_envs.find_guidance(env), 0.9)
    env.reset(seed=0)
    assert env.step([3, 1])[0][:, 2].tolist() == [2, 4]
    env.close()
