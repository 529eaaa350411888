"""The planner, judged by an ideal walker that goes wherever the guide's distances fall."""

import itertools
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cgc_envs
from cgc_envs import Episodes, InputError, RewardMachine, find_guidance, load_guide
from cgc_envs.guidance.follower import FINISHED, MachineFollower
from cgc_envs.guidance.planning.goals import Way
from cgc_envs.guidance.planning.plan import DONE
from cgc_envs.machines.analysis import find_faults
from cgc_envs.machines.propositions import Propositions

DOORS, TAXI = "cgc/LockedDoors-v0", "cgc/TaxiAirports-v0"


def walk(world, follower, shared, sense=int, limit=400):
    """The steps to finish from this hidden state, without slips, or None. `sense` may change each label mask."""
    guide, cell = follower.guide, world.start
    obs, mask = world.observe(cell, shared), follower.propositions.mask
    locate = lambda obs: guide.positions.locate(np.array(obs), {})  # noqa: E731
    state = follower.start(sense(mask(world.label(None, obs))), locate(obs))
    for steps in range(1, limit):
        aim = follower.aim(state)
        goal, distances = guide.paths.goals[aim.goal], np.nan_to_num(guide.paths.fields.distances[aim.field], nan=1e6)
        ahead = [locate((*target, *obs[2:])) for target in world.grid.neighbours[cell]]
        action = np.argmin([0 if goal.way is Way.ARRIVE and each in goal.cells else distances[each] for each in ahead])
        ((_, cell, shared, _, done),) = world.move(cell, shared, action)
        before, obs = obs, world.observe(cell, shared)
        state = follower.move(state, sense(mask(world.label(before, obs))), locate(obs))
        if done:
            return steps if follower.aim(state).outcome == FINISHED else None
    return None


def mean_steps(id, guide, kind=None, sense=int, repeats=1, **arguments):
    env = gym.make(id, **arguments)
    world, propositions = env.unwrapped.world, env.get_wrapper_attr("propositions")
    follower = kind(guide, propositions) if kind else guide.follower(propositions)
    layouts = [(shared, chance) for shared, chance in world.initial().items() if chance] * repeats
    return sum(chance * walk(world, follower, shared, sense) for shared, chance in layouts) / repeats


@pytest.fixture(scope="module")
def warehouse_data():
    return cgc_envs.collect(gym.make("cgc/Warehouse-v0"), 1500, seed=0)


@pytest.mark.parametrize("kind", [None, MachineFollower], ids=["belief", "machine"])
def test_the_plan_is_optimal_on_locked_doors_and_taxi(kind, doors_guide, taxi_data):
    assert mean_steps(DOORS, doors_guide, kind) == pytest.approx(59.0938, abs=0.05)
    assert mean_steps(TAXI, find_guidance(gym.make(TAXI), taxi_data), kind) == pytest.approx(5.6925, abs=0.05)


def test_expected_travel_counts_slips(doors_guide):
    travel = doors_guide.expected_travel()
    assert travel["branching"] == pytest.approx(63.83, abs=1.5) and travel["branching"] <= travel["search"]


def test_the_plan_uses_correlations_at_a_size_that_no_machine_could_hold(warehouse_data):
    env = gym.make("cgc/Warehouse-v0")
    informed, blind = (find_guidance(env, warehouse_data, prior=prior) for prior in ("data", "uniform"))
    assert mean_steps("cgc/Warehouse-v0", informed) < 1.04 * 33.985 < 0.7 * mean_steps("cgc/Warehouse-v0", blind)
    with pytest.raises(InputError, match="SubgoalObservation"):
        informed.machine  # noqa: B018


def test_a_shifted_distribution_and_layouts_that_the_data_never_showed(warehouse_data, write):
    guide = find_guidance(gym.make("cgc/Warehouse-v0", layout_seed=1), warehouse_data)
    assert mean_steps("cgc/Warehouse-v0", guide, layout_seed=1) < 110


@pytest.mark.parametrize(("miss", "false_alarm", "most"), [(0.1, 0, 63), (0.3, 0, 72), (0, 0.02, 62), (0.6, 0.05, 130)])
def test_a_guide_from_exact_data_recovers_from_errors_at_run_time(doors_guide, miss, false_alarm, most):
    rng, bits = np.random.default_rng(0), gym.make(DOORS).get_wrapper_attr("propositions").bits

    def sense(labels):
        for bit in (bit for name, bit in bits.items() if name.startswith("sees_")):
            labels ^= bit * (rng.random() < (miss if labels & bit else false_alarm))
        return labels

    assert mean_steps(DOORS, doors_guide, sense=sense, repeats=12) < most


def test_a_decoy_that_is_always_in_sight_is_given_up(doors_guide):
    bits = gym.make(DOORS).get_wrapper_attr("propositions").bits
    decoy = lambda labels: labels | bits["sees_key1"] * bool(labels & bits["blue"])  # noqa: E731
    assert mean_steps(DOORS, doors_guide, sense=decoy) < 100


def test_the_linear_plan_finishes_only_the_layout_of_its_sequence(linear_guide):
    env = gym.make(DOORS)
    world, follower = env.unwrapped.world, linear_guide.follower(env.get_wrapper_attr("propositions"))
    finished = [shared.layout for shared in world.initial() if walk(world, follower, shared, limit=100)]
    assert finished == [("red", "green", "blue")]


def test_the_subgoal_changes_only_on_news(doors_guide):
    env = gym.make(DOORS, slip=0)
    follower = doors_guide.follower(env.get_wrapper_attr("propositions"))
    obs, info = env.reset(options={"layout": {"apple": "red", "key1": "green", "key2": "blue"}})
    state, shown = follower.start(info["labels"], doors_guide.positions.locate(obs, info)), []
    for move in "DDDDUUUU" + "L" * 6 + "UU" + "DU" * 10:
        obs, *_, info = env.step("URDL".index(move))
        state = follower.move(state, info["labels"], doors_guide.positions.locate(obs, info))
        shown.append(follower.features[follower.feature(state)])
    assert set(shown[15:]) == {"got_key1@green"}


def follow_in_labels(guide, layout, seen, missed):
    """In a world where each step goes straight to the subgoal's place. The first find is missed if `missed`."""
    propositions = Propositions(guide.problem.labels)
    follower, fetched = guide.follower(propositions), 0
    state = follower.start(0, 0)
    for _ in range(200):
        place = guide.paths.goals[follower.aim(state).goal].site.place
        here = [thing for thing in range(fetched, len(layout)) if layout[thing] == place]
        if missed and fetched in here:
            here, missed = here[1:], False
        labels = [place, *(f"sees_t{thing}" for thing in here if seen), *[f"got_t{fetched}"] * (fetched in here)]
        state, fetched = follower.move(state, propositions.mask(labels), 0), fetched + (fetched in here)
        if fetched == len(layout):
            return True
    return False


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("missed", [False, True])
def test_every_layout_is_finished_also_after_a_miss_and_in_places_that_never_held_a_thing(make_problem, seen, missed):
    things, places, rng = ["t0", "t1", "t2"], list("abcd"), np.random.default_rng(0)
    rows, starts = [], [0]
    for layout in rng.choice(["a", "b"], (100, 3)).tolist():
        rows, fetched = [*rows, frozenset()], 0
        for place in rng.choice(places, 12).tolist():
            here = [thing for thing in range(fetched, 3) if layout[thing] == place]
            sightings = [f"sees_t{thing}" for thing in here if seen]
            rows += [frozenset([place, *sightings, *[f"got_t{fetched}"] * (fetched in here)]), frozenset()]
            fetched += fetched in here
        starts.append(len(rows))
    sets = list(dict.fromkeys(rows))
    data = Episodes(sets, np.array(list(map(sets.index, rows))), np.array(starts))
    guide = find_guidance(make_problem(things, [], seen=seen), data)
    assert all(follow_in_labels(guide, layout, seen, missed) for layout in itertools.product(places, repeat=3))


def test_thin_data_is_reported():
    env = gym.make(DOORS)
    with pytest.warns(UserWarning, match="too thin to show .*ate_apple in blue"):
        find_guidance(env, cgc_envs.collect(env, 20, seed=0))


@given(data=st.data())
def test_the_machine_is_total_and_tracks_the_task_under_any_labels(doors_guide, data):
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
    log = make_log("xyz", layouts, lambda rng, found: rng.permutation(list("abc")).tolist(), 1000)
    guide = find_guidance(problem, log)
    assert guide.sequence == ["a", "b"] and len(guide.routes[0].layout) == 2
    machine, subgoals = guide.machine, []
    state = first = machine.step(machine.initial, set())[0]
    for labels in ({"a", "sees_x"}, {"a", "got_x"}, {"b", "sees_z"}, {"dropped"}):
        state = machine.step(state, labels)[0]
        subgoals.append(str(guide.plan.stages[state].subgoal))
    assert subgoals == ["got_x in a", "b", "got_z in b", "got_x in a"]
    assert machine.step(first, {"alarm"})[0] in machine.failing


def test_the_potential_has_no_cliffs(doors_guide):
    """On reaching a subgoal, the expected potential is what it was before the trip, undiscounted."""
    paths, states = doors_guide.paths, doors_guide.machine.states
    potentials = dict(zip(states, doors_guide.potentials(states, 0.95)))
    for state, stage in doors_guide.plan.stages.items():
        field = paths.field(stage.subgoal)
        cell = np.nanargmax(paths.fields.steps[field])
        expected = sum(
            chance * potentials[target][paths.fields.landings[field, cell]] for chance, target in stage.arrivals
        )
        assert (
            potentials[state][cell] == pytest.approx(0.95 ** paths.fields.steps[field, cell] * expected)
            and expected > 0
        )


@pytest.mark.parametrize("name", ["doors_guide", "linear_guide"])
def test_a_guide_survives_its_file(name, request, tmp_path):
    guide = request.getfixturevalue(name)
    guide.save(tmp_path / "guide.npz")
    loaded = load_guide(tmp_path / "guide.npz")
    assert (loaded.plan, loaded.routes, loaded.problem) == (guide.plan, guide.routes, guide.problem)
    assert loaded.posterior.intervals == guide.posterior.intervals and loaded.features == guide.features
    np.testing.assert_equal(*(each.potentials(guide.machine.states, 0.9) for each in (loaded, guide)))


def test_a_guide_of_format_1_opens_acts_and_saves_again(data_folder, tmp_path):
    load_guide(data_folder / "format-1/models/taxi-guide.npz").save(tmp_path / "again.npz")
    guide = load_guide(tmp_path / "again.npz")
    assert guide.machine == RewardMachine.load(data_folder / "format-1/models/taxi-plan.rm")
    assert guide.sequence == ["airport1", "airport3"] and mean_steps(TAXI, guide) == pytest.approx(5.6925, abs=0.05)


def test_data_and_guides_from_another_map_are_refused(doors_data, doors_guide, data_folder, write):
    text = cgc_envs.worlds.locked_doors_files.DEFAULT_MAP.read_text()
    mirrored = "\n".join(line[::-1] for line in text.split("\n"))
    moved_key = text.replace("#1...2#1...2#1...2#\n#.", "#....2#1...2#1...2#\n#1")
    for other in (write("mirror.map", mirrored), write("key.map", moved_key), data_folder / "ring.map"):
        env = gym.make(DOORS, map=other)
        with pytest.raises(InputError, match="another map"):
            find_guidance(env, doors_data)
        with pytest.raises(InputError, match="another map"):
            cgc_envs.wrappers.GuidedShaping(env, doors_guide)
    same_map = gym.make(DOORS, slip=0, layouts=data_folder / "blue_apple.csv")
    assert find_guidance(same_map, doors_data).sequence == doors_guide.sequence


def test_a_few_stray_rows_leave_the_plan_a_machine_but_a_poor_sensor_does_not(tmp_path):
    env = gym.make(DOORS)
    cgc_envs.collect(env, 300, seed=0).save(tmp_path / "log.csv")
    rows = (tmp_path / "log.csv").read_text().split("\n")
    for number in [number for number, row in enumerate(rows) if ",hall," in row][::20_000]:
        rows[number] = rows[number].replace(",hall,", ",hall sees_key1,")
    (tmp_path / "log.csv").write_text("\n".join(rows))
    guide = find_guidance(env, tmp_path / "log.csv")
    assert not guide.sensors.is_exact and mean_steps(DOORS, guide, MachineFollower) < 61
    noisy = cgc_envs.wrappers.NoisyLabels(env, miss=0.1)
    with pytest.raises(InputError, match="not exact"):
        _ = find_guidance(noisy, cgc_envs.explore(noisy, seed=0)).machine


def test_a_guide_of_format_2_opens_and_leads(data_folder):
    assert mean_steps(TAXI, load_guide(data_folder / "format-2/taxi-guide.npz")) == pytest.approx(5.6925, abs=0.05)


@pytest.mark.parametrize(
    "make", [lambda **map: gym.make_vec(DOORS, 2, **map), partial(cgc_envs.parallel_env, DOORS, 2)]
)
def test_batches_and_teams_refuse_a_guide_from_another_map(make, doors_guide, data_folder):
    cgc_envs.wrappers.SubgoalObservation(make(), doors_guide)
    with pytest.raises(InputError, match="another map"):
        cgc_envs.wrappers.SubgoalObservation(make(map=data_folder / "ring.map"), doors_guide)


def test_every_edge_of_the_plan_can_fire():
    env = gym.make("cgc/TaxiAirports-v0")
    assert find_faults(cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0)).machine) == []
