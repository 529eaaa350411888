"""Progress shaping cannot be farmed."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph

import cgc_envs
from cgc_envs.guidance.follower import UNDER_WAY, UNKNOWN_ACTION, MachineFollower
from cgc_envs.guidance.inference.problem import Site
from cgc_envs.guidance.shaping import STEP_COST, Shaping
from cgc_envs.wrappers import GuidedShaping, NoisyLabels, SubgoalObservation

DOORS = "cgc/LockedDoors-v0"


def best_step_on_a_loop(tables, shaping):
    """Searches every (world state, plan state) that can be reached. A loop pays only if one of its steps does."""
    follower, first = shaping.follower, tables.first.tolist()
    cells = shaping.guide.positions.locate_batch(tables.observations, {}, len(tables.observations))
    cells, resting = cells[tables.observation_of].tolist(), tables.resting_labels[tables.observation_of].tolist()
    outcomes = list(
        zip(*(each.tolist() for each in (tables.next_states, tables.labels, tables.rewards, tables.endings)))
    )
    nodes = [(state, follower.start(resting[state], cells[state])) for state in tables.start_states.tolist()]
    numbers, steps = {node: number for number, node in enumerate(nodes)}, []
    for number, (state, plan) in enumerate(nodes):
        possible = set(outcomes[first[state * 4] : first[state * 4 + 4]])
        for action, (target, labels, reward, ending) in itertools.product([0, UNKNOWN_ACTION], possible):
            following, added = shaping.steps[plan, labels, cells[state], action, cells[target], ending > 0, reward]
            # Past this, a counting machine's states only repeat the pattern.
            is_far = isinstance(following, int) and follower.table.counters[following].sum() > 8
            if not ending and not is_far and follower.aim(following).outcome == UNDER_WAY:
                if numbers.setdefault((target, following), len(nodes)) == len(nodes):
                    nodes.append((target, following))
                steps.append((number, numbers[target, following], reward + added))
    sources, targets, rewards = map(np.array, zip(*steps))
    graph = sparse.csr_array((np.ones(len(steps)), (sources, targets)), (len(nodes), len(nodes)))
    loop_of = csgraph.connected_components(graph, connection="strong")[1]
    return rewards[loop_of[sources] == loop_of[targets]].max()


@pytest.mark.parametrize(
    ("id", "arguments", "by_machine"),
    [
        ("LockedDoors", {}, True),
        pytest.param("LockedDoors", {}, False, marks=pytest.mark.learning),
        pytest.param("Warehouse", {"bays": 4}, False, marks=pytest.mark.learning),
        ("Warehouse", {"bays": 4}, True),
        ("TaxiAirports", {}, False),
        ("TaxiAirports", {}, True),
        ("Office", {}, True),
        ("LetterWorld", {}, True),
        ("Craft", {"task": "t6"}, True),
    ],
)
def test_no_loop_of_a_built_in_world_pays(id, arguments, by_machine):
    env = gym.make(f"cgc/{id}-v0", **arguments)
    guide, tables = cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0)), env.unwrapped.tables
    follower = MachineFollower(guide, tables.propositions) if by_machine else guide.follower(tables.propositions)
    assert best_step_on_a_loop(tables, Shaping(follower, "progress")) <= 0


def test_that_search_finds_a_step_that_pays(taxi_data, monkeypatch):
    monkeypatch.setattr("cgc_envs.guidance.shaping.STEP_COST", -0.1)
    env = gym.make("cgc/TaxiAirports-v0")
    follower = MachineFollower(cgc_envs.find_guidance(env, taxi_data), env.unwrapped.tables.propositions)
    assert best_step_on_a_loop(env.unwrapped.tables, Shaping(follower, "progress")) > 0


@pytest.fixture(scope="module")
def noisy_guide():
    env = NoisyLabels(gym.make(DOORS), miss=0.3, false_alarm=0.02)
    return cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 0.5), st.lists(st.integers(0, 3), min_size=1, max_size=8))
def test_no_step_but_the_last_pays_under_noise(noisy_guide, seed, miss, false_alarm, loop):
    noisy = NoisyLabels(gym.make(DOORS, slip=0), miss, false_alarm)
    env = GuidedShaping(SubgoalObservation(noisy, noisy_guide), noisy_guide)
    env.reset(seed=seed)
    into_the_red_room = [2] * 4 + [0] * 6
    for action in into_the_red_room + loop * 15:
        _, reward, terminated, _, info = env.step(action)
        assert -2 * STEP_COST <= reward - info["task_reward"] <= 0
        if terminated:
            break


@pytest.mark.parametrize("gamma", [None, 0.5, 0.9, 0.999])
def test_failing_costs_more_than_stepping_back_for_ever_and_finishing_pays(gamma):
    env = gym.make("cgc/Office-v0", task="coffee")
    env = GuidedShaping(env, cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0)), gamma, "progress")
    env.reset()
    assert [env.step(1)[1] for _ in range(2)][-1] < -2 * STEP_COST / (1 - (gamma or 0.99))
    env.reset()
    assert [env.step("URDL".index(move))[1] for move in "DDU"] == [-0.6, -0.3, 0]
    env.reset()
    rewards = [env.step("URDL".index(move))[1] for move in "ULURUULUURRDRDD"]
    assert rewards == [0] * 14 + [1]


def test_turning_to_and_fro_costs_also_inside_the_place_to_be_looked_at(examples):
    """With a field of view, an agent can be in a room and not yet have looked at it."""
    env = gym.make("MinigridFetch-v0")
    guide = cgc_envs.find_guidance(env, cgc_envs.explore(env, 8000, seed=1), problem=examples / "minigrid_fetch.toml")
    follower = guide.follower(env.get_wrapper_attr("propositions"))
    shaping, labels = Shaping(follower, "progress"), follower.propositions.mask(["room_a"])
    east, south = (guide.positions.locate(None, {"position": (6, 3, heading)}) for heading in (0, 1))  # its doorway
    state = follower.start(labels, east)
    for cell in (south, east) * 30:  # until there is no more news
        state = follower.move(state, labels, cell)
    state = follower.assign(state, guide.paths.numbers[Site(None, "room_a")])
    there = shaping.steps[state, labels, east, UNKNOWN_ACTION, south, False, 0.0]
    back = shaping.steps[there.state, labels, south, UNKNOWN_ACTION, east, False, 0.0]
    assert back.state == state and there.added + back.added == pytest.approx(-2 * STEP_COST)
