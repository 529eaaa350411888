"""The guide's best policy is the task's own, and so is that of the reward which it shapes."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import InputError, RewardMachine, explore, find_guidance, follow
from cgc_envs.guidance.model.slips import fit_slips, outcome_chances
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineTask
from cgc_sb3 import QLearning

CLIFF = "......... ......... ......... @xxxxxxxg"
GAPS = "...?... @..#..g ...#... ...#... ...?..."


def machine(*edges):
    return RewardMachine.from_text("\n".join(["initial u", "accepting done", *edges]))


def office(task):
    return lambda floor: gym.make("cgc/Office-v0", task=task)


def on(plan, task, **arguments):
    return lambda floor: RewardMachineTask(floor(plan, **arguments), task)


# How to make the environment, and its best return and steps.
CASES = {
    "two endings": (office(machine("u -> done : d; reward 0.1", "u -> done : mail; reward 10")), 10, 16),
    "a bonus": (
        office(machine("u -> v : mail; reward 2", "u -> done : office; reward 1", "v -> done : office; reward 1")),
        3,
        25,
    ),
    "a cost a step": (
        office(machine("failing dead", "default -2", "u -> dead : plant", "u -> done : mail; reward 1000")),
        962,
        20,
    ),
    "a state with no way on": (office("(!plant U office) | F(a & b)"), 1, 15),
    "a toll to avoid": (
        on("....... .#####. @mmmmmg", machine("u -> done : g; reward 1", "u -> u : m; reward -0.2")),
        1,
        10,
    ),
    "a toll to pay": (on("@.m.g", machine("u -> done : g; reward 10", "u -> u : m; reward -5")), 5, 4),
    "a task that pays nothing": (on("@...g", machine("u -> done : g")), 0, 4),
    "a key that is shown": (on("k....@.D.g", "F g"), 1, 14),
    "a key that only the task knows of": (on("k....@.D.g", "F(k & F g)", shows=()), 1, 14),
    "a cell that is barred only at first": (on("a.@c.b", "(!c U a) & F b"), 1, 7),
}


@pytest.mark.parametrize("name", CASES)
def test_the_guide_and_a_short_sighted_learner_earn_the_best_return(name, floor):
    make, best_return, best_steps = CASES[name]
    env = make(floor)
    data = explore(env, seed=0)
    guide = find_guidance(env, data)
    result = follow(env, guide, 3, seed=0)
    assert (result["mean_return"], result["mean_steps"]) == pytest.approx((best_return, best_steps))
    assert guide.expected_travel()["branching"] == pytest.approx(best_steps)
    agent = QLearning(GuidedShaping(env, guide), gamma=0.5, initial_value=0.0, seed=0).learn_from(data).learn(6000)
    obs, _ = env.reset()
    rewards = []
    for _ in range(best_steps):
        obs, reward, terminated, *_ = env.step(int(agent.predict(obs)[0]))
        rewards.append(reward)
    assert terminated and sum(rewards) == pytest.approx(best_return)


def test_an_ending_that_pays_less_is_as_bad_as_failing(floor):
    env = RewardMachineTask(floor("a@...b"), machine("u -> done : a; reward 5", "u -> done : b; reward 10"))
    shaped = GuidedShaping(env, find_guidance(env, explore(env, seed=0)))
    shaped.reset()
    _, reward, terminated, _, info = shaped.step(3)
    assert terminated and info["task_reward"] == 5 and reward < -0.3 / (1 - 0.99)


def test_it_reads_which_gap_is_shut(floor):
    env = RewardMachineTask(floor(GAPS), "F g")
    result = follow(env, find_guidance(env, explore(env, seed=0)), 200, seed=0)
    assert result["success_rate"] == 1 and result["mean_steps"] == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(("plan", "task"), [(CLIFF, "F g & G !x"), (CLIFF.replace("x", "L"), "F g")])
def test_it_keeps_away_from_a_cliff(plan, task, floor):
    env = RewardMachineTask(floor(plan, slip=0.2), task)
    guide = find_guidance(env, explore(env, seed=0))
    result = follow(env, guide, 200, seed=0)
    assert result["success_rate"] >= 0.97
    assert guide.expected_travel()["branching"] == pytest.approx(result["mean_steps"], rel=0.25)


def test_an_actions_regret_has_no_noise_where_moves_slip(floor):
    env = RewardMachineTask(floor("..... ..@.g .....", slip=0.2), "F g")
    shaped = GuidedShaping(env, find_guidance(env, explore(env, seed=0)))
    outcomes = set()
    for seed in range(40):
        shaped.reset(seed=seed)
        obs, reward, *_ = shaped.step(1)
        outcomes.add((tuple(obs), reward))
    assert len(outcomes) == 3 and {reward for _, reward in outcomes} == {0}


def test_a_risk_that_was_never_met_is_learned_from_slips_elsewhere():
    """Cell 0's action 0 never fell in 20 tries. Its action 1 leads over the edge. Elsewhere a tenth of moves slip."""
    counts = np.array([[20.0, 0], [0, 1], *[[90, 10], [10, 90]] * 3])
    cells, is_idle = np.arange(4).repeat(2), np.zeros(8, bool)
    chances = outcome_chances(fit_slips(counts, cells, is_idle), cells, is_idle)
    assert chances[1, 0] == pytest.approx(0.1, abs=0.01)


def test_the_worlds_own_rewards_count_where_it_pays():
    """The task only says where to go. The cliff costs 100, and puts the walker back."""
    env = Labels(gym.make("CliffWalking-v1", is_slippery=True), lambda o, a, cell, i: {"g": cell == 47}, ["g"])
    guide = find_guidance(env, explore(env, seed=0), problem=cgc_envs.Problem.from_dict({"task": ["g"]}))
    result = follow(env, guide, 50, seed=0)
    assert result["mean_return"] == -result["mean_steps"] > -80


def test_a_gap_in_a_log_is_no_move(floor):
    env = RewardMachineTask(floor("@...... ######. g......"), "F g")
    data = cgc_envs.collect(env, 300, seed=0)
    rows = np.arange(len(data.labels))
    kept = (rows % 50 != 7) | np.isin(rows, data.starts) | data.has_any(["g"])
    starts = np.cumsum([0, *kept])[data.starts]
    lossy = cgc_envs.Episodes(data.label_sets, data.labels[kept], starts, positions=data.positions[kept])
    assert find_guidance(env, dataclasses.replace(lossy, times=rows[kept])).expected_travel()["branching"] == 14
    assert find_guidance(env, lossy).expected_travel()["branching"] < 14  # nothing tells of the gaps


def test_a_task_that_is_not_worth_doing_is_refused(floor):
    env = RewardMachineTask(floor("@.m.g"), machine("u -> done : g; reward 1", "u -> u : m; reward -5"))
    with pytest.raises(InputError, match="earns less than standing still"):
        find_guidance(env, explore(env, seed=0))


class Plane(gym.Env):
    """A square with a wall of no thickness at x = 0.52, which is open only above y = 0.8. A step is 0.07 long."""

    observation_space = gym.spaces.Box(-1, 1, (4,))  # the position, and the last step
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0.1, 0.2, 2)
        return np.float32([*self.place, 0, 0]), {}

    def step(self, action):
        shift = 0.07 * np.array([(-1, 0), (0, 1), (1, 0), (0, -1)][action]) + self.np_random.normal(0, 0.005, 2)
        before, target = self.place, np.clip(self.place + shift, 0, 1)
        if (before[0] < 0.52) == (target[0] < 0.52) or min(before[1], target[1]) > 0.8:
            self.place = target
        return np.float32([*self.place, *(self.place - before)]), 0.0, False, False, {}


@pytest.mark.parametrize("entries", [2, 4], ids=["position", "with velocity"])
def test_no_way_leads_through_a_thin_wall(entries, tmp_path):
    def label(obs, action, place, info):
        return {"g": bool(place[0] > 0.8 and place[1] < 0.25)}

    env = Labels(gym.wrappers.TimeLimit(Plane(), 200), label, ["g"], lambda obs, info: obs[:entries])
    env = RewardMachineTask(env, "F g")
    find_guidance(env, explore(env, seed=0)).save(tmp_path / "guide.npz")
    guide = cgc_envs.load_guide(tmp_path / "guide.npz")
    assert guide.expected_travel()["branching"] == pytest.approx(29, rel=0.15)
    assert follow(env, guide, 30, seed=0)["success_rate"] >= 0.9
