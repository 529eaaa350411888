"""Guidance from the map and the machine alone."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import InputError, RewardMachine, explore, find_guidance
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineTask


def steps_by_the_reward(env, seed=0):
    """Takes whichever action the shaping pays best. It finds that out by trying each in a replay of the episode."""
    actions = []

    def reward_of(action):
        env.reset(seed=seed)
        return [env.step(each) for each in [*actions, action]][-1][1:3]

    while len(actions) < 100:
        actions.append(max(range(env.action_space.n), key=reward_of))
        env.reset(seed=seed)
        if (last := [env.step(action) for action in actions][-1])[2]:
            return len(actions) if last[4]["is_success"] else None
    return None


@pytest.mark.parametrize(
    ("id", "task"),
    [
        *(("Office", task) for task in ("coffee", "mail", "coffee-and-mail", "patrol")),
        ("Craft", "t10"),
        ("Craft", "t6"),
    ],
)
def test_following_the_reward_is_optimal(id, task):
    env = gym.make(f"cgc/{id}-v0", task=task)
    guide, best = find_guidance(env, explore(env, seed=0)), cgc_envs.solve(f"{id}-v0", task=task).best_steps
    assert guide.machine == cgc_envs.task_machine(f"{id}-v0", task=task)
    assert steps_by_the_reward(GuidedShaping(env, guide)) == guide.expected_travel()["branching"] == round(best)


def test_a_counting_task():
    env = gym.make("cgc/LetterWorld-v0")
    shaped = GuidedShaping(env, find_guidance(env, explore(env, seed=0)))
    lengths = [steps_by_the_reward(shaped, seed) for seed in range(6)]
    assert min(lengths) == 6 and max(lengths) < 20


def lake(task):
    def label(obs, action, cell, info):
        return {3: ["corner"], 15: ["goal"]}.get(cell, [])

    labelled = Labels(gym.make("FrozenLake-v1", is_slippery=False), label, ["corner", "goal", "never"])
    return RewardMachineTask(labelled, RewardMachine.from_ltl(task))


def test_an_outside_environment_whose_holes_have_no_label(tmp_path):
    env = lake("F(corner & F goal)")
    guide = find_guidance(env, explore(env, seed=0))
    guide.save(tmp_path / "guide.npz")
    for each in (guide, cgc_envs.load_guide(tmp_path / "guide.npz"), pickle.loads(pickle.dumps(guide))):
        assert steps_by_the_reward(GuidedShaping(env, each)) == 8


def test_data_that_shows_no_way_through_the_task_is_refused():
    env = lake("F(corner & F never)")
    with pytest.raises(InputError, match="no way to complete the task, as it never shows never"):
        find_guidance(env, explore(env, seed=0))


def test_a_world_that_hides_something_unnamed_is_refused():
    env = gym.make("cgc/TwoKeys-v0")
    with pytest.raises(InputError, match="needs a problem"):
        find_guidance(env, cgc_envs.collect(env, 1, seed=0))


def test_the_potential_is_the_discounted_distance():
    env = gym.make("cgc/Office-v0", task="coffee")
    guide, (obs, info) = find_guidance(env, explore(env, seed=0)), env.reset()
    assert guide.potentials([guide.machine.initial], 0.9)[0, guide.positions.locate(obs, info)] == pytest.approx(
        0.9**15
    )


def test_a_guide_from_another_outside_map_is_refused_at_run_time():
    def corridor(rooms):
        def label(obs, action, cell, info):
            return [rooms[cell // 2 % 2], *["got_cake"] * (cell == 15)]

        env = gym.make("FrozenLake-v1", desc=["SFFF", "FFFF", "FFFF", "FFFG"], is_slippery=False)
        return Labels(env, label, ["left", "right", "got_cake"])

    problem = cgc_envs.Problem.from_dict({"task": ["got_cake"], "things": {"cake": {"steps": ["got_cake"]}}})
    logged = corridor(["left", "right"])
    env = GuidedShaping(corridor(["right", "left"]), find_guidance(logged, explore(logged, seed=0), problem=problem))
    env.reset(seed=0)
    with pytest.raises(InputError, match="another map"):
        [env.step(action) for action in (2, 2, 2, 1, 3, 0, 0)]


def test_a_log_without_positions_is_too_sparse_unless_a_map_comes_with_it(doors_data):
    env = gym.make("cgc/LockedDoors-v0")
    labels_only = cgc_envs.Episodes(doors_data.label_sets, doors_data.labels, doors_data.starts)
    with pytest.raises(InputError, match="no positions"):
        GuidedShaping(env, find_guidance(env, labels_only))
    explored = explore(env, seed=0)
    guide = find_guidance(env, labels_only, map_data=explored)
    assert guide.data_steps == doors_data.steps + explored.steps
    np.testing.assert_allclose(guide.expected_travel()["branching"], 63.8, atol=2)


def test_a_guide_for_another_task_is_refused_but_another_spelling_of_it_is_not():
    env = gym.make("cgc/Office-v0", task="coffee")
    guide = find_guidance(env, explore(env, seed=0))
    GuidedShaping(gym.make("cgc/Office-v0", task="F(coffee & X F office) & G !plant"), guide)
    with pytest.raises(InputError, match="another task: coffee, office finishes"):
        GuidedShaping(gym.make("cgc/Office-v0", task="mail"), guide)


def test_normalised_positions_are_refused(examples):
    env = gym.make("PointMass-v0")
    guide = find_guidance(env, explore(env, seed=0))
    with pytest.raises(InputError, match="NormalizeObservation keeps changing"):
        GuidedShaping(gym.wrappers.NormalizeObservation(env), guide)


class Ring(gym.Env):
    """Eight cells. A bone lies on cell 2 or on cell 6, or on both. Only the first that is found is taken."""

    observation_space, action_space = gym.spaces.Discrete(8), gym.spaces.Discrete(2)

    def __init__(self, is_hidden, slip):
        self.is_hidden, self.slip = is_hidden, slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.bones = 0, [self.np_random.choice([2, 6], p=[0.8, 0.2])] if self.is_hidden else [2, 6]
        return 0, {"found": False}

    def step(self, action):
        turns = self.np_random.random() < self.slip
        self.cell = (self.cell + (1 if action != turns else -1)) % 8
        if found := self.cell in self.bones:
            self.bones = []
        return self.cell, 0.0, False, False, {"found": found}


def ring(is_hidden, slip):
    def label(obs, action, cell, info):
        return {"bone": info["found"], "home": cell == 0}

    labelled = Labels(gym.wrappers.TimeLimit(Ring(is_hidden, slip), 30), label, ["bone", "home"])
    return RewardMachineTask(labelled, "F(bone & F home)")


@pytest.mark.parametrize("slip", [0, 0.3])
@pytest.mark.parametrize("log", [explore, lambda env, seed: cgc_envs.collect(env, 200, seed)])
def test_a_hidden_thing_with_no_problem_is_refused_and_two_fixed_ones_are_not(log, slip):
    env = ring(True, slip)
    data = log(env, seed=0)
    with pytest.raises(InputError, match="'bone' seems to depend on something hidden"):
        find_guidance(env, data)
    declared = cgc_envs.Problem.from_dict({"task": "F(bone & F home)", "fixed": ["bone"]})
    assert find_guidance(env, data, problem=declared).has_subgoals
    env = ring(False, slip)
    assert find_guidance(env, log(env, seed=0)).has_subgoals
