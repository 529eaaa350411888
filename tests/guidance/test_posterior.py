import itertools
import json
import re
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import Episodes, InputError, Problem, find_guidance
from cgc_envs.arrays import distinct_rows
from cgc_envs.guidance.inference.infer import Inference, infer
from cgc_envs.guidance.inference.layouts import beliefs
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.report import describe, summarise

ROOT = Path(__file__).parents[2]
study = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/experiments/interval_coverage.py")))
PLACES = "abc"
# The likeliest place of x is a, and of y is also a, but they are never there together.
CORRELATED = {"ab": 0.3, "ac": 0.15, "ba": 0.2, "ca": 0.2, "cc": 0.1, "bb": 0.05}


def favours_a(rng, found):
    return [place for place, chance in zip(PLACES, (0.95, 0.3, 0.3)) if rng.random() < chance]


def stops_at_first_find(rng, found):
    for place in rng.permutation(list(PLACES)):
        yield str(place)
        if found and rng.random() < 0.8:
            return


def never_visits_c(rng, found):
    return "ab"


@pytest.mark.parametrize("logger", [favours_a, stops_at_first_find, never_visits_c])
def test_the_posterior_is_right_under_a_biased_logger(make_problem, make_log, logger):
    guide = find_guidance(make_problem("xy", PLACES), make_log("xy", CORRELATED, logger, 8000))
    for layout in itertools.product(PLACES, repeat=2):
        truth = CORRELATED.get("".join(layout), 0)
        assert guide.posterior.probability(dict(zip("xy", layout))) == pytest.approx(truth, abs=0.025)
    assert guide.sequence == ["a", "b"]
    widest = max(high - low for row in guide.posterior.intervals.values() for low, high in row.values())
    assert widest > 0.2 if logger is never_visits_c else widest < 0.1  # what is not seen may be absent, or missed


def test_the_product_of_marginals_picks_a_sequence_that_never_works(make_problem, make_log):
    log = make_log("xy", CORRELATED, never_visits_c)
    assert find_guidance(make_problem("xy", PLACES), log, method="sampled").sequence == ["a"]


@pytest.mark.parametrize("things", ["xy", "uvwxy"])
def test_what_the_log_cannot_tell_gets_a_wide_interval(make_problem, make_log, things):
    layouts = {"a" * len(things): 0.4, "b" * len(things): 0.55, "c" * len(things): 0.05}
    posterior = find_guidance(
        make_problem(things, PLACES), make_log(things, layouts, lambda *_: "a"), "linear"
    ).posterior
    (a_low, a_high), *others = posterior.intervals["x"].values()
    assert 0.35 < a_low < 0.4 < a_high
    assert all(low < 0.05 and high > 0.5 for low, high in others)


def test_the_first_stop_of_a_logger_that_always_stops(make_problem, make_log):
    def visits(rng, found):
        return itertools.takewhile(lambda _: not found, PLACES)

    posterior = find_guidance(
        make_problem("x", PLACES), make_log("x", {"a": 0.2, "b": 0.3, "c": 0.5}, visits)
    ).posterior
    assert list(posterior["x"].values()) == pytest.approx([0.2, 0.3, 0.5], abs=0.025)


def test_a_thing_with_no_seen_label_counts_only_while_the_task_allows_it(taxi_data, make_problem):
    problem = make_problem(["traveller1", "traveller2"], ["airport1", "airport2", "airport3"], seen=False)
    posterior = find_guidance(problem, taxi_data).posterior
    np.testing.assert_allclose(posterior.mixture.marginals[:, :-1], [[0.5, 0.35, 0.15], [0.15, 0.25, 0.6]], atol=0.025)


def test_a_thing_never_seen_gets_a_warning_and_the_prior(make_problem, make_log):
    with pytest.warns(UserWarning, match="never shows y"):
        guide = find_guidance(make_problem("xy", PLACES), make_log("x", {"a": 1}, lambda *_: PLACES, 100))
    assert list(guide.posterior["y"].values()) == pytest.approx([1 / 3] * 3) and guide.posterior["x"]["a"] > 0.99


@pytest.mark.parametrize("id", ["cgc/LockedDoors-v0", "cgc/TaxiAirports-v0"])
def test_places_are_found_in_the_data(id, doors_data, taxi_data):
    problem = gym.make(id).get_wrapper_attr("problem")
    unplaced = cgc_envs.Problem(problem.task, problem.things, start=problem.start)
    guide = find_guidance(unplaced, doors_data if "Doors" in id else taxi_data, "linear")
    assert set(guide.problem.places) >= set(problem.places) and "Places found" in guide.notes[0]


@pytest.mark.parametrize("seen", [True, False])
def test_weather_and_luggage_are_not_places(make_problem, write, seen):
    rng, rows = np.random.default_rng(0), ["episode,labels"]
    for episode in range(400):
        home, carrying = rng.choice(list(PLACES)), False
        for place in rng.permutation([*PLACES, "yard"]):
            here = [["indoors", place], ["yard"]][place == "yard"] + [rng.choice(["rain", "sun"])]
            if place == home:
                rows += [f"{episode},{' '.join([*here, 'sees_x'])}"] * seen
                here, carrying = [*here, "got_x"], True
            rows.append(f"{episode},{' '.join(here + ['carrying'] * carrying)}")
    assert find_guidance(make_problem("x", [], seen=seen), write("log.csv", "\n".join(rows))).problem.places == (
        *PLACES,
        "yard",
    )


def test_a_step_that_does_not_wait_for_the_task_is_not_counted_one_sidedly(make_problem, write):
    log = write("log.csv", "\n".join(["episode,labels", *(f"{e},\n{e},a" + " got_y" * (e < 30) for e in range(100))]))
    with pytest.warns(UserWarning, match="never shows x"):
        assert find_guidance(make_problem("xy", "ab", seen=False), log).posterior["y"]["a"] == pytest.approx(
            0.3, abs=0.01
        )


def test_places_that_are_found_match_in_any_letter_case(make_problem, write):
    log = write("log.csv", "episode,labels\n1,North sees_x\n2,north sees_x\n3,NORTH\n3,east sees_x")
    assert find_guidance(make_problem("x", []), log).problem.places == ("east", "north")


def with_noise(data, names, miss, false_alarm):
    rng, numbers = np.random.default_rng(0), {}
    rows = [set(data.label_sets[number]) for number in data.labels]
    for name in names:
        for row, draw in zip(rows, rng.random(len(rows))):
            if draw < (miss if name in row else false_alarm):
                row ^= {name}
    labels = np.array([numbers.setdefault(frozenset(row), len(numbers)) for row in rows])
    return replace(data, label_sets=list(numbers), labels=labels)


def infer_case(case, seed=0):
    return infer(study.problem_of(case), study.simulate(case, seed))


@pytest.fixture(scope="module")
def doors():
    env = gym.make("cgc/LockedDoors-v0")
    data = cgc_envs.collect(env, 60, seed=0)
    return env.get_wrapper_attr("problem"), data, distinct_rows(data.observations[""][:, :2])[1]


def test_exact_sensors_are_found_to_be_exact(doors):
    found = infer(*doors)
    assert found.sensors.is_exact and not found.facts and "nowhere" not in found.posterior["apple"]
    assert found.sensors.chances(0, 1).tolist() == [[0, 1, 0, 0]] * 3 and not found.sensors.chances(None, None).any()
    problem, data, cells = doors
    in_red = np.unique(cells[data.has_any(["red"])])
    assert np.flatnonzero(found.sensors.in_view(problem.places.index("red"))[0]).tolist() == in_red.tolist()


@pytest.mark.parametrize(("miss", "false_alarm"), [(0.001, 0), (0.1, 0), (0.3, 0), (0, 0.02), (0.3, 0.02)])
def test_noisy_sensors_are_learned_and_barely_change_the_posterior(doors, miss, false_alarm):
    problem, data, cells = doors
    found = infer(problem, with_noise(data, [thing.seen for thing in problem.things], miss, false_alarm), cells)
    np.testing.assert_allclose(found.posterior.mixture.marginals, infer(*doors).posterior.mixture.marginals, atol=0.02)
    chances = found.sensors.chances(None, 1)
    np.testing.assert_allclose(chances[:, 1], 1 - miss, atol=0.04)
    np.testing.assert_allclose(chances[:, [0, 2, 3]], false_alarm, atol=0.005)
    assert not found.sensors.is_exact and "Sightings of apple: missed on" in found.facts[0]
    assert miss < 0.1 or found.sensors.repeat < 0.1


def test_a_field_of_view_and_sightings_from_next_door(examples):
    data = cgc_envs.explore(gym.make("MinigridFetch-v0"), 6000, seed=0)
    poses, cells = distinct_rows(data.positions.astype(int))
    found = infer(Problem.load(ROOT / "examples/minigrid_fetch.toml"), data, cells)
    assert found.problem.places == ("room_a", "room_b", "room_c", "room_d") and "nowhere" not in found.posterior["key"]
    assert max(found.posterior["key"], key=found.posterior["key"].get) == "room_b"
    key_in_b = dict(zip(map(tuple, poses.tolist()), found.sensors.in_view(1)[0]))  # it lies at (11, 1)
    assert key_in_b[7, 3, 0] > 0.9 and key_in_b[7, 3, 2] < 0.1  # facing it, and facing away
    assert key_in_b[5, 3, 0] > 0.8  # through the doorway of room_a
    assert found.sensors.repeat > 0.9 and found.sensors.rates["key"]["false_alarm"] < 0.005


def test_looks_that_repeat_each_other_are_not_fresh_evidence(make_problem, write):
    """Each visit to a place misses the thing with chance 0.4, however long it lasts."""
    rng, rows = np.random.default_rng(0), ["episode,labels"]
    for episode in range(600):
        home = rng.choice(["a", "b"], p=[0.7, 0.3])
        for place in rng.choice(["a", "b"], 3):
            rows += [f"{episode},{place}" + " sees_x" * int(place == home and rng.random() > 0.4)] * rng.geometric(0.04)
    found = infer(make_problem("x", "ab"), Episodes.load(write("log.csv", "\n".join(rows))))
    assert found.posterior["x"] == pytest.approx({"a": 0.7, "b": 0.3}, abs=0.06)
    assert found.sensors.repeat > 0.95 and found.sensors.rates["x"]["miss"] == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize("miss", [0, 0.2])
def test_a_thing_that_is_sometimes_absent(miss):
    found = infer_case(study.Case(study.ABSENT, 3, 6, 2000, [0.5, 0.35, 0.15], miss=miss))
    assert list(found.posterior["t0"].values()) == pytest.approx([0.35, 0.245, 0.105, 0.3], abs=0.03)
    assert "nowhere" not in found.posterior["t1"] and any("t0 is in none" in fact for fact in found.facts)


def test_a_step_that_is_not_always_taken():
    found = infer_case(study.Case(study.PLAIN, 3, 8, 2000, [0.2, 0.2, 0.6], miss=0.4, has_seen=False))
    assert list(found.posterior["t0"].values()) == pytest.approx([0.5, 0.35, 0.15], abs=0.03)
    assert found.sensors.rates["t0"]["miss"] == pytest.approx(0.4, abs=0.05) and not found.sensors.table.any()


def test_absent_or_missed_is_left_open_where_no_place_is_visited_twice():
    posterior = infer_case(study.Case(study.PLAIN, 3, 3, 2000, revisits=False, miss=0.2)).posterior
    low, high = posterior.intervals["t0"]["nowhere"]
    assert low < 0.005 and high > 0.2 and posterior.intervals["t0"]["p0"][1] > 0.5


def test_rare_stray_labels_are_borne_and_common_ones_stop_the_job(make_problem, write):
    def log(n_stray, stray):
        rows = [f"{e},a sees_x got_x\n{e},{stray if 10 <= e < 10 + n_stray else 'b'}" for e in range(100)]
        return Episodes.load(write("log.csv", "\n".join(["episode,labels", *rows])))

    for stray in ("b got_x", "got_x", "a b"):
        assert infer(make_problem("x", PLACES), log(5, stray)).posterior["x"]["a"] > 0.95
    with pytest.raises(InputError, match=r"line 23: a step of x happens away from its earlier step. 6 of 100"):
        infer(make_problem("x", PLACES), log(6, "b got_x"))
    with pytest.raises(InputError, match="names none of the places"):
        infer(make_problem("x", PLACES), log(6, "got_x"))


def test_a_warehouse_keeps_its_layouts_and_independent_things_stay_independent():
    case = study.Case(study.skewed(4, 16, 30), 16, 40, episodes=300)
    posterior = infer_case(case).posterior
    for places in list(case.layouts)[:10]:
        layout = {f"t{thing}": f"p{place}" for thing, place in enumerate(places)}
        assert posterior.probability(layout) == pytest.approx(study.truth(case, layout), rel=0.5)
    rows = np.random.default_rng(0).dirichlet(np.ones(12), 3)
    assert infer_case(study.Case(study.independent(*rows), 12, 25, 300)).posterior.method.endswith("independent things")


def test_the_compact_mixture_is_close_and_rules_nothing_out():
    posterior = infer_case(study.Case(study.skewed(4, 4, 40), 4, 6)).posterior
    assert len(posterior.mixture.weights) == 256 and len(posterior.compact.weights) == 128
    np.testing.assert_allclose(posterior.compact.marginals, posterior.mixture.marginals, atol=2e-4)
    assert posterior.compact.tables[-1].min() > 0 and posterior.compact.weights.sum() == pytest.approx(1)


def test_evidence_about_one_thing_moves_the_others(make_problem, make_log):
    problem = make_problem("xy", PLACES)
    posterior = infer(problem, Episodes.load(make_log("xy", CORRELATED, lambda *_: PLACES))).posterior
    x_is_in_a = np.array([[1, 0, 0, 0], [1, 1, 1, 1]])
    np.testing.assert_allclose(
        beliefs(posterior.mixture, x_is_in_a[:, None])[:, 0], [[1, 0, 0, 0], [0, 2 / 3, 1 / 3, 0]], atol=0.03
    )
    assert Posterior.uniform(problem)["y"] == pytest.approx(dict.fromkeys(problem.places, 1 / 3))


def test_an_inference_survives_as_arrays():
    found = infer_case(study.Case(study.ABSENT, 3, 5, miss=0.2))
    header, arrays = found.to_arrays()
    loaded = Inference.from_arrays(found.problem, json.loads(json.dumps(header)), arrays)
    assert (loaded.posterior, loaded.posterior.intervals) == (found.posterior, found.posterior.intervals)
    assert loaded.sensors.summary() == found.sensors.summary()
    np.testing.assert_equal(loaded.sensors.chances(None, 0), found.sensors.chances(None, 0))


@pytest.mark.parametrize(
    ("name", "widest"),
    [
        ("2×3, biased logger that stops at a sighting", 0.3),
        ("2×3, absent 30% and 20% missed", 0.3),
        ("3×4, near-equal routes", 0.2),
        ("5×8, 30 layouts", 0.2),
    ],
)
def test_intervals_cover_the_truth(name, widest):
    results = study.study(study.CASES[name], range(10))
    held, width = np.concatenate(list(results.values())).mean(axis=0)
    assert held >= 0.95 and width < widest and results["route", 0][:, 0].mean() >= 0.9


def test_the_report_tells_of_sensors_and_absence():
    case = study.Case(study.ABSENT, 3, 6, miss=0.2)
    summary = summarise(find_guidance(study.problem_of(case), study.simulate(case, 0)))
    assert json.loads(json.dumps(summary))["sensors"]["things"]["t0"]["miss"] == pytest.approx(0.2, abs=0.07)
    text = describe(summary)
    assert (
        re.search(r"t0 .* nowhere 0\.[23]", text) and "Sightings of t0: missed on" in text and "no missed" not in text
    )
