"""The guide notices when what it assumes is false, and names the cause."""

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import Problem, explore, find_guidance
from cgc_envs.errors import NoGuidanceError
from cgc_envs.wrappers import Labels, NoisyLabels, RewardMachineTask
from scripts.experiments.generated_worlds import WORLDS, judge


@pytest.fixture(autouse=True)
def forgets_ids():
    yield
    for kind in WORLDS:
        gym.registry.pop(f"generated/{kind}-v0", None)


@pytest.mark.parametrize("seed", range(12))
def test_follow_is_as_good_as_the_solver_on_a_generated_world(seed):
    verdict, _, figures = judge("sound", seed)
    assert verdict == "met", figures


@pytest.mark.parametrize("seed", range(6))
def test_a_generated_world_that_breaks_an_assumption_is_noticed_or_solved(seed):
    verdict, _, figures = judge("broken", seed)
    assert verdict == "met" or ("the map changes" if seed % 3 == 0 else "'a' seems to depend") in figures


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_wall_that_moves_unseen(floor, slip):
    env = RewardMachineTask(floor("...?... @..#..g ...#... ...#... ...?...", slip, shows=()), "F g")
    with pytest.raises(NoGuidanceError, match=r"the map changes between episodes.*--guide task"):
        find_guidance(env, explore(env, seed=0))


def test_a_key_that_neither_the_observation_nor_the_task_tells_of(floor):
    env = RewardMachineTask(floor("k....@.D.g", shows=()), "F g")
    with pytest.raises(NoGuidanceError, match=r"from \(0, 6\) does depends on whether 'k' has held"):
        find_guidance(env, explore(env, seed=0))


def test_labels_that_are_missed_at_random_are_no_fault(floor):
    env = RewardMachineTask(NoisyLabels(floor("a... ..@. ...b"), miss={"*": 0.3}), "F(a & F b)")
    assert cgc_envs.follow(env, find_guidance(env, explore(env, seed=0)), 20, seed=0)["success_rate"] == 1


def test_hidden_things_that_the_problem_leaves_out():
    env = gym.make("cgc/LockedDoors-v0")
    order = Problem.from_dict({"task": ["button", "got_key1", "got_key2", "ate_apple"]})
    with pytest.raises(NoGuidanceError, match=r"something hidden.*a thing's `steps`"):
        find_guidance(env, explore(env, seed=0), problem=order)


def minigrid_of(name):
    import minigrid  # noqa: F401

    env = gym.make(f"MiniGrid-{name}-v0")
    world = env.unwrapped

    def label(obs, action, next_obs, info):
        has_key = next_obs["image"][3, 6, 0] == 5
        got_key = obs is not None and has_key and obs["image"][3, 6, 0] != 5
        return {"got_key": bool(got_key), "left": bool(world.agent_pos[0] < 3), "right": bool(world.agent_pos[0] >= 3)}

    return Labels(env, label, ["got_key", "left", "right"], lambda *_: (*map(int, world.agent_pos), world.agent_dir))


@pytest.mark.parametrize("things", [{}, {"key": {"steps": ["got_key"]}}])
def test_stock_minigrid_draws_a_new_map_for_each_episode(things):
    env = minigrid_of("DoorKey-8x8")
    with pytest.raises(NoGuidanceError, match="the map changes"):
        find_guidance(env, explore(env, seed=0), problem=Problem.from_dict({"task": ["got_key"], "things": things}))


@pytest.mark.parametrize("seed", [0, 1])  # a searcher leads on one, and a mapper on the other
def test_where_the_map_changes_the_explorer_is_no_worse_than_a_random_agent(seed):
    env = minigrid_of("KeyCorridorS3R3")
    random, explored = cgc_envs.collect(env, 50, seed=0), explore(env, 50 * 270, seed=seed)
    keys = [len(np.unique(data.episode_of[data.has_any(["got_key"])])) for data in (random, explored)]
    assert 0 < keys[0] <= keys[1]


class Field(gym.Env):
    """A point in a square. A spot lies in one corner or the opposite one, or in both."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, is_hidden):
        self.is_hidden = is_hidden

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(2, np.float32)
        self.spots = [self.np_random.choice([-0.6, 0.6])] if self.is_hidden else [-0.6, 0.6]
        return self.place, {"on_spot": False}

    def step(self, action):
        self.place = np.clip(self.place + 0.1 * action, -1, 1)
        on_spot = any(np.linalg.norm(self.place - spot) < 0.25 for spot in self.spots)
        return self.place, 0.0, False, False, {"on_spot": on_spot}


def field(is_hidden):
    env = Labels(gym.wrappers.TimeLimit(Field(is_hidden), 100), lambda o, a, n, info: {"g": info["on_spot"]}, ["g"])
    return RewardMachineTask(env, "F g")


def test_a_zone_that_moves_in_a_continuous_world_and_two_that_do_not():
    with pytest.raises(NoGuidanceError, match="'g' seems to depend on something hidden"):
        find_guidance(field(True), explore(field(True), seed=0))
    assert find_guidance(field(False), explore(field(False), seed=0)).expected_travel()["branching"] < 10


def test_a_position_of_too_many_entries():
    rows = np.random.default_rng(0).random((500, 4))
    data = cgc_envs.Episodes([frozenset(), frozenset("g")], np.arange(500) // 499, np.array([0, 500]), positions=rows)
    with pytest.raises(NoGuidanceError, match="4 continuous entries"):
        find_guidance(Problem.from_dict({"task": ["g"]}), data)
