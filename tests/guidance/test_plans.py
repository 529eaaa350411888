import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cgc_envs
from cgc_envs import RewardMachine, find_guidance
from cgc_envs.guidance.plan_guide import search_plan
from cgc_envs.guidance.planning.plan import DONE
from cgc_envs.guidance.planning.planners import SearchPlanner, simulate
from cgc_envs.guidance.report import summarise
from cgc_envs.guidance.store import load_guide, save_guide
from cgc_envs.tabular.grid import OFFSETS
from cgc_envs.worlds.locked_doors_files import LAYOUTS

DOORS = "cgc/LockedDoors-v0"


def follow(guide, plan, layout):
    """Steps to finish by walking to each subgoal along the atlas, or None."""
    env, machine = gym.make(DOORS, slip=0, max_episode_steps=200), plan.machine
    obs, info = env.reset(options={"layout": layout._asdict()})
    names, state = env.get_wrapper_attr("propositions").names, machine.initial
    for steps in range(1, 200):
        distances = guide.atlas.distances[guide.atlas.numbers[plan.stages[state].subgoal]]
        cells = [guide.positions.locate(obs[:2] + offset, {}) for offset in OFFSETS]
        obs, _, terminated, _, info = env.step(int(np.nanargmin(distances[cells])))
        state = machine.step(state, names(info["labels"]))[0]
        if terminated:
            return steps if state == DONE else None
    return None


def test_following_the_subgoals(doors_guide, linear_guide):
    chances = {rooms.layout: chance for rooms, chance in gym.make(DOORS).unwrapped.world.initial().items()}
    search = search_plan(doors_guide.problem, doors_guide.posterior, doors_guide.routes[0])
    steps = {
        plan.kind: [follow(doors_guide, plan, layout) for layout in LAYOUTS]
        for plan in (doors_guide.plan, search, linear_guide.plan)
    }
    assert [tuple(layout) for layout, taken in zip(LAYOUTS, steps["linear"]) if taken] == [("red", "green", "blue")]
    branching, searching = (
        np.dot(steps[kind], [chances[layout] for layout in LAYOUTS]) for kind in ("branching", "search")
    )
    assert branching == pytest.approx(59.0938, abs=0.05)  # the exact optimum without slips
    assert summarise(doors_guide)["expected_travel"] == pytest.approx(
        {"branching": branching, "search": searching}, abs=1.5
    )


def test_a_layout_that_the_data_never_showed(write):
    one = write("l.csv", "apple,key1,key2,probability\nred,green,blue,1")
    guide = find_guidance(gym.make(DOORS), cgc_envs.collect(gym.make(DOORS, layouts=one), 300, seed=0))
    state = guide.machine.initial
    for labels, subgoals in (
        ({"button"}, {"green", "blue"}),
        ({"green", "sees_apple"}, {"red", "blue"}),
        ({"blue"}, {"red"}),
        ({"red", "sees_key1", "sees_key2"}, {"got_key1", "got_key2"}),
    ):
        state = guide.machine.step(state, labels)[0]
        assert guide.plan.stages[state].subgoal.name in subgoals


def test_thin_data_is_reported():
    env = gym.make(DOORS)
    with pytest.warns(UserWarning, match="too thin to show .*ate_apple in red"):
        find_guidance(env, cgc_envs.collect(env, 30, seed=0))


@given(data=st.data())
def test_the_plan_is_total_and_tracks_the_task_under_any_labels(doors_guide, data):
    task, plan = doors_guide.problem.task, doors_guide.machine
    state, task_state = plan.initial, task.initial
    for labels in data.draw(st.lists(st.sets(st.sampled_from(doors_guide.problem.labels), max_size=5), max_size=25)):
        state, task_state = plan.step(state, labels)[0], task.step(task_state, labels)[0]
        assert task_state == ("done" if state == DONE else doors_guide.plan.stages[state].task_state)


def test_alternatives_cycles_and_failure(make_problem, make_log):
    task = RewardMachine.from_text(
        "initial s\naccepting done\nfailing lost\ns -> lost : alarm\n"
        "s -> t : got_x\nt -> s : dropped\nt -> done : got_y or got_z"
    )
    layouts = dict.fromkeys(map("".join, itertools.product("abc", repeat=3)), 0.02) | {"abb": 0.48}
    problem = make_problem("xyz", "abc", task, fixed=["dropped"])
    guide = find_guidance(
        problem, make_log("xyz", layouts, lambda rng, found: rng.permutation(list("abc")).tolist(), 1000)
    )
    assert guide.sequence == ["a", "b"] and len(guide.routes[0].layout) == 2
    assert simulate(guide.plan, SearchPlanner(problem, guide.posterior, guide.routes[0]), guide.atlas)[0] == 1
    assert (
        guide.machine.step(guide.machine.step(guide.machine.initial, set())[0], {"alarm"})[0] in guide.machine.failing
    )


def test_the_potential_has_no_cliffs(doors_guide):
    """On reaching a subgoal, the expected potential is what it was a step before, undiscounted."""
    atlas, states = doors_guide.atlas, doors_guide.machine.states
    potentials = dict(zip(states, doors_guide.potentials(states, 0.95)))
    for state, stage in doors_guide.plan.stages.items():
        site = atlas.numbers[stage.subgoal]
        cell = np.flatnonzero(atlas.distances[site] == 1)[0]
        expected = sum(chance * potentials[target][atlas.landings[site, cell]] for chance, target in stage.arrivals)
        assert potentials[state][cell] == pytest.approx(0.95 * expected) and expected > 0


def test_a_guide_survives_its_file(doors_guide, tmp_path):
    save_guide(doors_guide, tmp_path / "guide.npz")
    loaded = load_guide(tmp_path / "guide.npz")
    assert (loaded.plan, loaded.routes, loaded.problem) == (doors_guide.plan, doors_guide.routes, doors_guide.problem)
    assert summarise(loaded) == summarise(doors_guide)
    np.testing.assert_equal(*(guide.potentials(guide.machine.states, 0.9) for guide in (loaded, doors_guide)))
