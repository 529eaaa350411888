import gymnasium as gym
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import cgc_envs
from cgc_envs.wrappers import RewardMachineTask

ID = "cgc/LetterWorld-v0"
MACHINE = cgc_envs.task_machine(ID)


@given(st.integers(0, 1000), st.lists(st.sampled_from([[3, 1], [3, 3], [1, 1], [0, 2]]), min_size=1, max_size=15))
def test_each_row_is_a_real_step_from_that_machine_state(seed, moves):
    env, fused = RewardMachineTask(gym.make(ID, task=None), MACHINE), gym.make(ID)
    obs, met = env.reset(seed=seed)[0], {0}
    fused.reset(seed=seed)
    for action in np.ravel(moves):
        next_obs, reward, done, _, info = step = env.step(action)
        np.testing.assert_equal(fused.step(action), step)
        met.add(next_obs[4])
        grounds = env.to_ground_obs(obs), action, env.to_ground_obs(next_obs)
        rows = env.generate_counterfactual_experience(*grounds)
        np.testing.assert_equal(fused.get_wrapper_attr("generate_counterfactual_experience")(*grounds), rows)
        assert sorted(map(tuple, rows[0][:, 3:])) == [(state, count) for state in (0, 1) for count in sorted(met)]
        labels = env.get_wrapper_attr("propositions").names(info["labels"])
        for before, taken, after, paid, over, _ in zip(*rows, strict=True):
            (name, counters), *outcome = MACHINE.step((MACHINE.states[before[3]], (before[4],)), labels)
            assert [*after, paid, over, taken] == [
                *next_obs[:3],
                MACHINE.states.index(name),
                *counters,
                *outcome,
                action,
            ]
            assert (before[:3] == obs[:3]).all()
            if (before == obs).all():
                assert (after == next_obs).all() and (paid, over) == (reward, done)
        if done:
            break
        obs = next_obs


def test_a_timeout_is_not_done():
    env = RewardMachineTask(gym.make(ID, task=None, max_episode_steps=1), MACHINE)
    obs, _ = env.reset()
    next_obs, _, _, truncated, _ = env.step(0)
    assert truncated and not env.generate_counterfactual_experience(obs[:3], 0, next_obs[:3])[4].any()


def test_where_the_world_hides_something_only_states_that_have_seen_the_step_replay_it():
    env, rng = gym.make("cgc/TaxiAirports-v0", task="travellers"), np.random.default_rng(0)
    obs, replayed_from = env.reset(seed=0)[0], {True: set(), False: set()}
    for action in rng.integers(4, size=500):
        next_obs, _, terminated, truncated, _ = env.step(action)
        rows = env.get_wrapper_attr("generate_counterfactual_experience")(obs[:4], action, next_obs[:4])
        assert obs.tolist() in rows[0].tolist()
        replayed_from[next_obs[2] > obs[2]].add(tuple(sorted(rows[0][:, 4])))
        obs = env.reset()[0] if terminated or truncated else next_obs
    assert replayed_from[True] == {(0,)} and (0, 1) in replayed_from[False]  # the first traveller boards only once
