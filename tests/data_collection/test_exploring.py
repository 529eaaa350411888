import dataclasses
import itertools

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import InputError, explore
from cgc_envs.wrappers import Labels, NoisyLabels, RewardMachineTask

DOORS = "cgc/LockedDoors-v0"
DOORS_STEPS = ["got_key1", "got_key2", "opened_door1", "opened_door2", "ate_apple"]
ROOMS = ["green", "red", "blue"]
SHIFTS = [(-1, 0), (0, 1), (1, 0), (0, -1)]


class OpenGrid(gym.Env):
    """It never ends, and never pays."""

    def __init__(self, size):
        self.size, self.observation_space = size, gym.spaces.MultiDiscrete([size, size])
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.cell = np.full(2, self.size // 2)
        return self.cell, {}

    def step(self, action):
        self.cell = np.clip(self.cell + SHIFTS[action], 0, self.size - 1)
        return self.cell, 0, False, False, {}


def open_grid(size, **arguments):
    return Labels(OpenGrid(size), lambda o, a, cell, i: ["corner"] if not cell.any() else [], ["corner"], **arguments)


def steps_in_places(data, steps, places):
    return {pair for pair in itertools.product(steps, places) if any(set(pair) <= held for held in data.label_sets)}


def moves_in(data, positions):
    has_next = np.delete(np.arange(len(positions) - 1), data.starts[1:-1] - 1)
    return {(*positions[row].tolist(), int(data.actions[row + 1])) for row in has_next}


@pytest.mark.parametrize(
    ("map", "miss", "false_alarm"),
    [
        (None, 0, 0),
        (None, 0.3, 0),
        (None, 0, 0.02),
        (None, 0.3, 0.02),
        ("ring", 0, 0),
        ("chain", 0, 0),
        ("tower", 0, 0),
    ],
)
def test_every_step_of_locked_doors_is_seen_in_every_room(data_folder, map, miss, false_alarm):
    layouts = data_folder / "blue_apple.csv" if map == "chain" else None
    env = gym.make(DOORS, map=map and data_folder / f"{map}.map", layouts=layouts)
    data = explore(NoisyLabels(env, miss, false_alarm), seed=100)
    assert len(steps_in_places(data, DOORS_STEPS, ROOMS)) == 15
    assert data.steps < 17_000 and (data.rewards > 0).sum() >= 95


def test_the_posterior_from_its_log_is_right():
    env = gym.make("cgc/TaxiAirports-v0")
    posterior = cgc_envs.find_guidance(env, explore(env, 20_000, seed=100)).posterior
    for traveller, truth in [("traveller1", [0.5, 0.35, 0.15]), ("traveller2", [0.15, 0.25, 0.6])]:
        assert [posterior[traveller][f"airport{number}"] for number in (1, 2, 3)] == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize(("layout", "miss", "rooms"), [("four-rooms", 0.3, "abcd"), ("house", 0, "abcdef")])
def test_steps_that_need_an_action_are_found_in_every_room(examples, layout, miss, rooms):
    data = explore(gym.make("MinigridFetch-v0", layout=layout, miss=miss), seed=100)
    assert len(steps_in_places(data, ["got_key", "got_ball"], [f"room_{room}" for room in rooms])) == 2 * len(rooms)
    assert data.steps < 20_000 and data.positions.shape[1] == 3


def test_warehouse_gets_many_short_complete_episodes():
    data = explore(gym.make("cgc/Warehouse-v0"), seed=100)
    assert (data.rewards > 0).sum() >= 480 and data.steps < 30_000


@pytest.mark.parametrize(("task", "slip"), [("mail", 0), ("coffee-and-mail", 0), ("patrol", 0), ("patrol", 0.1)])
def test_office_is_mapped_in_spite_of_its_plants(task, slip):
    data = explore(gym.make("cgc/Office-v0", task=task, slip=slip), seed=100)
    assert len(moves_in(data, data.observations[""][:, :2])) == 4 * (9 * 12 - 6)
    assert data.steps < (8000 if slip else 3500)


def test_a_world_that_never_ends_is_mapped_with_little_waste():
    data = explore(open_grid(39), seed=100)
    assert len(moves_in(data, data.observations[""])) == 39 * 39 * 4 and data.steps < 12_000


def test_it_says_when_the_cap_left_the_map_unfinished(monkeypatch):
    monkeypatch.setattr("cgc_envs.exploring.logger.DEFAULT_CAP", 500)
    with pytest.warns(UserWarning, match="map unfinished"):
        assert explore(open_grid(39), seed=0).steps == 500


def test_past_its_usual_cap_it_goes_on_while_it_finds_new_cells(monkeypatch):
    monkeypatch.setattr("cgc_envs.exploring.logger.USUAL_CAP", 1000)
    data = explore(RewardMachineTask(open_grid(39), "F corner"), seed=0)
    assert data.has_any(["corner"]).any() and len(moves_in(data, data.observations[""][:, :2])) > 0.95 * 39 * 39 * 4


def test_it_names_the_labels_of_the_task_that_it_never_saw(monkeypatch, floor):
    monkeypatch.setattr("cgc_envs.exploring.logger.USUAL_CAP", 5000)
    with pytest.warns(UserWarning, match="without having seen g"):
        assert explore(RewardMachineTask(floor("a@.#g"), "F(a & F g)"), seed=0).steps >= 5000


def test_where_most_moves_slip_it_still_finds_the_goal():
    env = Labels(gym.make("FrozenLake8x8-v1"), lambda obs, action, cell, info: {"goal": cell == 63}, ["goal"])
    assert len(np.unique(explore(env, 12_000, seed=100).observations[""])) == 64


def test_a_clock_in_the_observation_does_not_keep_it_mapping():
    class Clocked(gym.ObservationWrapper):
        observation_space, time = gym.spaces.MultiDiscrete([5, 5, 1000]), 0

        def observation(self, obs):
            self.time += 1
            return np.append(obs, self.time % 1000)

    env = Labels(Clocked(OpenGrid(5)), lambda *_: [], ["corner"], lambda obs, info: obs[:2])
    assert explore(env, seed=0).steps < 4000


def test_a_continuous_world_is_covered(examples):
    data = explore(gym.make("PointMass-v0"), seed=100)
    squares = np.unique(np.minimum((data.observations[""][:, :2] + 1) // 0.125, 15), axis=0)
    assert len(squares) >= 16 * 16 - 4 and data.steps < 7500  # the middle of the pit cannot be reached


@pytest.mark.parametrize("steps", [1, 7, 4321])
@pytest.mark.parametrize("id", [DOORS, "cgc/LetterWorld-v0", "cgc/Cookie-v0", "PointMass-v0"])
def test_it_takes_exactly_the_steps_asked_for(examples, id, steps):
    env, taken = gym.make(id), []
    data = explore(gym.wrappers.TransformReward(env, lambda reward: taken.append(reward) or reward), steps, seed=0)
    assert data.steps == len(taken) == steps and np.diff(data.starts).min() > 1


def test_a_seed_fixes_the_log():
    first, again, other = (dataclasses.asdict(explore(gym.make(DOORS), 2000, seed)) for seed in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["actions"][:500], other["actions"][:500])


@pytest.mark.parametrize(
    ("space", "to_shift"),
    [
        (gym.spaces.Discrete(4, start=-2), lambda action: action + 2),
        (gym.spaces.MultiDiscrete([2, 2]), lambda action: 2 * action[0] + action[1]),
        (gym.spaces.MultiBinary(2), lambda action: 2 * action[0] + action[1]),
        (gym.spaces.Box(-1, 1, (4,)), np.argmax),
        (gym.spaces.Dict(go=gym.spaces.Discrete(4)), lambda action: action["go"]),
    ],
)
def test_any_action_space(space, to_shift):
    def checked(action):
        assert action in space
        return to_shift(action)

    data = explore(gym.wrappers.TransformAction(open_grid(5), checked, space), 1500, seed=0)
    assert len(np.unique(data.observations[""], axis=0)) == 25


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (lambda: gym.make("CartPole-v1"), {}, "reports no labels"),
        (lambda: Labels(gym.make("CartPole-v1"), lambda *_: [], ["up"]), {}, r"Labels\(\.\.\., position="),
        (lambda: gym.make_vec(DOORS, 2), {}, "single environment"),
        (lambda: open_grid(3, position=lambda obs, info: [np.nan]), {}, "position must be"),
        (lambda: gym.make(DOORS), {"steps": 0}, "steps must be"),
        (lambda: gym.make(DOORS), {"seed": -1}, "seed must be"),
    ],
)
def test_refusals(make, arguments, message):
    with pytest.raises(InputError, match=message):
        explore(make(), **arguments)


@pytest.mark.parametrize("seed", [1, 3, 6])
def test_a_slow_start_does_not_end_the_search(seed):
    assert (explore(gym.make("cgc/LockedDoors-v0"), seed=seed).rewards > 0).sum() >= 90
