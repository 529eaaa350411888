import itertools

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import find_guidance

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


@pytest.mark.parametrize("things", ["xy", "stuvwxy"])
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
