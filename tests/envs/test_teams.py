from functools import partial

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks

import cgc_envs
from cgc_envs.teams import TEAM_IDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PettingZoo's tests advise on style
LAYOUT = {"layout": {"apple": "red", "key1": "green", "key2": "blue"}}


@pytest.mark.parametrize("id", TEAM_IDS)
@pytest.mark.parametrize("n_agents", [1, 3, 8])
def test_pettingzoos_own_checks(id, n_agents):
    parallel, aec = (
        partial(pettingzoo.make, kind, id, n_agents=n_agents, max_cycles=30) for kind in ("parallel", "aec")
    )
    checks.parallel_api_test(parallel(), 60)
    checks.api_test(aec(), 60)
    checks.parallel_seed_test(parallel, 60)
    checks.seed_test(aec, 60)
    checks.state_test(aec(), parallel(), 20)
    env = parallel()
    env.reset(seed=0)
    while env.agents:
        obs, *_ = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
        assert all(obs[agent] in env.observation_space(agent) for agent in obs) and env.state() in env.state_space


def test_pettingzoos_render_check(no_waiting):
    checks.render_test(partial(cgc_envs.aec_env, "LockedDoors-v0"))


@pytest.mark.parametrize("id", TEAM_IDS)
def test_one_agent_is_the_gymnasium_environment(id):
    team, single = cgc_envs.parallel_env(id, 1), gym.make(id)
    np.testing.assert_equal([part["agent_0"] for part in team.reset(seed=3)], single.reset(seed=3))
    for action in np.random.default_rng(0).integers(4, size=3000):
        np.testing.assert_equal([part["agent_0"] for part in team.step({"agent_0": action})], single.step(action))
        if not team.agents:
            np.testing.assert_equal([part["agent_0"] for part in team.reset()], single.reset())


def events(env, *paths):
    found = []
    for moves in zip(*paths):
        *_, infos = result = env.step({agent: "URDL".index(move) for agent, move in zip(env.agents, moves)})
        found += [
            name
            for info in infos.values()
            for name in env.propositions.names(info["labels"])
            if name[:3] in ("got", "ope", "ate")
        ]
    return found, result


def test_agents_that_arrive_together_cause_one_event():
    env = cgc_envs.parallel_env("LockedDoors-v0", 2, slip=0)
    env.reset(options=LAYOUT)
    path = "DDDDUUUULLLLLLUUUULLRRDDDD" + "R" * 12 + "UUUURRLLDDDDLLLLLLUUUUUUU"
    found, (_, rewards, terminated, _, _) = events(env, path, path)
    assert found == ["got_key1", "got_key2", "opened_door1", "opened_door2", "ate_apple"]
    assert list(rewards.values()) == [1, 1] and all(terminated.values()) and not env.agents


def test_a_teammate_can_wait_on_a_keys_spot_and_the_key_belongs_to_both():
    env = cgc_envs.parallel_env("LockedDoors-v0", 2, slip=0)
    env.reset(options=LAYOUT)
    found, (obs, *_) = events(env, "LRLRLRLRLRDDDD", "LLLLLLUUUULLLL")
    assert found == ["got_key1"] and obs["agent_0"][2] == 1


def test_mistakes():
    with pytest.raises(cgc_envs.InputError, match="from 1 to 8"):
        cgc_envs.parallel_env("LockedDoors-v0", 9)
    env = cgc_envs.parallel_env("LockedDoors-v0")
    env.reset()
    before = env.state()
    for actions, message in (
        ({"agent_0": 0}, "no action was given for agent_1"),
        ({"agent_0": 0, "agent_1": 7}, "range"),
    ):
        with pytest.raises(cgc_envs.InputError, match=message):
            env.step(actions)
    assert np.array_equal(env.state(), before)
