import numpy as np
import pytest
from mpe2 import simple_spread_v4
from pettingzoo.test import parallel_api_test
from pettingzoo.test.example_envs import generated_agents_parallel_v0
from pettingzoo.utils.wrappers import BaseParallelWrapper

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, Labels, NoisyLabels, RewardMachineObservation, RewardMachineTask

MACHINE = cgc_envs.RewardMachine.from_text(
    "initial a\naccepting z\na -> b : left; reward 0.5\nb -> z : right; reward 1"
)


def spread(wrapper):
    def label(obs, action, next_obs, info):
        return {1: ["left"], 2: ["right"]}.get(action)

    return wrapper(Labels(simple_spread_v4.parallel_env(N=2), label, ["left", "right"]), MACHINE)


@pytest.mark.parametrize("wrapper", [RewardMachineObservation, RewardMachineTask])
def test_the_wrappers_work_on_mpe(wrapper):
    env = spread(wrapper)
    parallel_api_test(env, 40)
    obs, _ = env.reset(seed=0)
    assert all(obs[agent] in env.observation_space(agent) for agent in env.agents)


def test_one_machine_reads_the_agents_in_turn():
    env = spread(RewardMachineTask)
    env.reset(seed=0)
    _, rewards, terminated, _, _ = env.step({"agent_0": 2, "agent_1": 1})
    assert list(rewards.values()) == [0.5, 0.5] and not any(terminated.values())
    env.reset(seed=0)
    _, rewards, terminated, _, infos = env.step({"agent_0": 1, "agent_1": 2})
    assert list(rewards.values()) == [1.5, 1.5] and all(terminated.values()) and not env.agents
    assert infos["agent_0"]["is_success"]


def test_a_team_splits_the_work(doors_guide):
    team = cgc_envs.parallel_env("LockedDoors-v0", 3)
    env = GuidedShaping(team, doors_guide, 0.9, "legs")
    obs, _ = env.reset(seed=0)
    subgoals = {env.team.features[each[-1]] for each in obs.values()}
    assert "button" in subgoals and len(subgoals & {"green", "red", "blue"}) == 2
    assert all(each in env.observation_space(agent) and len(each) == 10 for agent, each in obs.items())
    parallel_api_test(env, 50)


@pytest.mark.parametrize("from_data", [True, False])
def test_each_agents_potential_shaping_telescopes(taxi_data, from_data):
    team = cgc_envs.parallel_env("TaxiAirports-v0", 2, max_cycles=5000)
    env, totals = GuidedShaping(team, cgc_envs.find_guidance(team, taxi_data if from_data else None), 0.9), []
    for seed in range(5):
        env.reset(seed=seed)
        rng, total, weight = np.random.default_rng(seed), np.zeros(2), 1.0
        while env.agents:
            _, rewards, *_, infos = env.step(dict(zip(env.agents, rng.integers(4, size=2))))
            total, weight = (
                total + weight * np.array([rewards[a] - infos[a]["task_reward"] for a in rewards]),
                weight * 0.9,
            )
        totals.append(total)
    assert (totals[0] < 0).all()
    np.testing.assert_allclose(totals, [totals[0]] * 5)


def test_keys_that_are_not_agents_pass_through_and_the_spaces_are_current():
    class Common(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            obs, infos = self.env.reset(seed=seed, options=options)
            return obs | {"common": 7}, infos

        def step(self, actions):
            obs, *rest = self.env.step(actions)
            return obs | {"common": 8}, *rest

    taxi = cgc_envs.parallel_env("cgc/TaxiAirports-v0")
    env = RewardMachineTask(NoisyLabels(Common(taxi), 0.1), cgc_envs.task_machine("cgc/TaxiAirports-v0"))
    assert env.reset()[0]["common"] == 7
    obs, rewards, *_ = env.step({"agent_0": 0, "agent_1": 1})
    assert obs["common"] == 8 and rewards.keys() == {"agent_0", "agent_1"}
    assert obs["agent_0"] in env.observation_spaces["agent_0"] != taxi.observation_spaces["agent_0"]


def test_agents_that_come_and_go():
    machine = cgc_envs.RewardMachine.from_text("initial a\na -> b : new\nb -> a : new")
    env = Labels(generated_agents_parallel_v0.parallel_env(), lambda obs, *_: {"new": obs is None}, ["new"])
    env = RewardMachineObservation(env, machine)
    met = set(env.reset(seed=0)[0])
    at_first = len(met)
    for _ in range(60):
        obs, *_, infos = env.step(dict.fromkeys(env.agents, 0))
        for agent, seen in obs.items():
            assert infos[agent]["labels"] == (agent not in met) and seen.shape == env.observation_space(agent).shape
        met |= set(obs)
    assert len(met) > at_first
