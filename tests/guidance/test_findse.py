import itertools
import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import cgc_envs
from cgc_envs import InputError, MachineBuilder, Problem, RewardMachine, Thing, find_guidance
from cgc_envs.guidance.inference.layouts import Mixture
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.planning import findse

DOORS, TAXI = "cgc/LockedDoors-v0", "cgc/TaxiAirports-v0"
NO_DATA = cgc_envs.Episodes([frozenset("a")], np.zeros(1, int), np.array([0, 1]))


def test_locked_doors(doors_guide):
    assert doors_guide.sequence in (["green", "blue", "red"], ["blue", "green", "red"])
    assert doors_guide.probability == pytest.approx(0.449, abs=0.04)
    truth = [[0.272, 0.674, 0.053], [0.511, 0.312, 0.177], [0.089, 0.118, 0.793]]
    np.testing.assert_allclose(doors_guide.posterior.mixture.marginals[:, :-1], truth, atol=0.04)


def test_it_follows_the_data_and_not_the_environment(data_folder):
    data = cgc_envs.collect(gym.make(DOORS, layouts=data_folder / "blue_apple.csv"), 1500, seed=0)
    guide = find_guidance(gym.make(DOORS), data)
    assert guide.sequence == ["red", "green", "blue"] or guide.sequence == ["green", "red", "blue"]
    assert guide.probability == pytest.approx(0.5, abs=0.05)


def test_taxi_and_other_data_changes_its_sequence_and_potential(taxi_data):
    guide = find_guidance(gym.make(TAXI), taxi_data, "linear")
    assert (guide.sequence, guide.probability) == (["airport1", "airport3"], pytest.approx(0.3, abs=0.02))
    data = cgc_envs.collect(gym.make(TAXI, traveller1=[0.1, 0.1, 0.8], traveller2=[0.1, 0.8, 0.1]), seed=0)
    other = find_guidance(gym.make(TAXI), data, "linear")
    assert other.sequence == ["airport3", "airport2"]
    rewards = []
    for each in (guide, other):
        env = cgc_envs.wrappers.GuidedShaping(gym.make(TAXI), each, 0.9)
        env.reset(seed=0)
        rewards.append(env.step(0)[1])
    assert rewards[0] == pytest.approx(0) and rewards[1] < -0.05  # up is the way to airport 1 only


def test_algorithm_1_gives_the_product_of_marginals(doors_data, doors_guide):
    guide = find_guidance(gym.make(DOORS), doors_data, "linear", "sampled")
    assert guide.routes[0].layout == doors_guide.routes[0].layout and guide.sequence[-1] == "red"
    assert guide.probability == pytest.approx(0.273, abs=0.05)


@st.composite
def problems(draw):
    """Small tasks with alternatives, cycles, a fixed label, and a thing that has two steps."""
    labels, states = ["x1", "x2", "y1", "z1", "fixed"], ["s0", "s1", "s2", "s3", "done"]
    builder = MachineBuilder("s0", accepting=["done"], states=states, propositions=labels)
    for number, source in enumerate(states[:-1]):
        for label in draw(st.lists(st.sampled_from(labels), min_size=1, max_size=3, unique=True)):
            builder.edge(source, draw(st.sampled_from([*states[: number + 3], states[number + 1]])), label)
    things = Thing("x", ("x1", "x2")), Thing("y", ("y1",)), Thing("z", ("z1",))
    return Problem(builder.build(), things, ("a", "b", "c"))


def brute_force(problem, joint):
    """Try every word without a repeated state, and every place for each of its things."""
    best, paths = 0, [(["s0"], set())]
    for states, things in paths:
        if states[-1] == "done":
            best = max(best, joint.sum(axis=tuple({0, 1, 2} - things)).max())
        for edge in problem.task.edges[states[-1]]:
            if edge.target not in states:
                paths.append(([*states, edge.target], things | {"xyz".find(edge.formula[0])} - {-1}))
    return best


def finder(problem, mixture):
    return findse.FindSE(
        problem,
        Posterior(problem, Mixture(mixture.weights, np.pad(mixture.tables, [(0, 0), (0, 0), (0, 1)]))),
        SimpleNamespace(steps=lambda source, target: 1.0),
        {},
    )


@given(problems(), st.integers(0, 10**6), st.booleans())
def test_exact_findse_equals_brute_force(problem, seed, as_joint):
    rng = np.random.default_rng(seed)
    layouts = np.eye(3)[list(itertools.product(range(3), repeat=3))]
    tables = layouts if as_joint else rng.dirichlet([0.5] * 3, (4, 3))
    mixture = Mixture(rng.dirichlet([0.4] * len(tables)), tables)
    joint = np.einsum("k,ka,kb,kc->abc", mixture.weights, *tables.transpose(1, 0, 2))
    assume(best := brute_force(problem, joint))
    routes = finder(problem, mixture).exact().routes
    assert routes[0].probability == pytest.approx(best)
    assert all(one.probability >= other.probability - 1e-9 for one, other in itertools.pairwise(routes))
    state = problem.initial
    for move in routes[0].moves:
        state = problem.advance(state, move.labels)
    assert state == "done"


@pytest.mark.parametrize("seed", range(5))
def test_theorem_2(seed):
    """With independent things, Algorithm 1 converges to the exact answer."""
    problem = gym.make(DOORS).get_wrapper_attr("problem")
    tables = np.random.default_rng(seed).permuted([[0.6, 0.3, 0.1], [0.5, 0.3, 0.2], [0.7, 0.2, 0.1]], axis=1)
    search = finder(problem, Mixture(np.ones(1), tables[None]))
    exact, sampled = search.exact().routes[0], search.sampled(seed=seed).routes[0]
    assert (sampled.layout, sampled.probability) == (exact.layout, pytest.approx(exact.probability))


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(findse, "MAX_SEARCH_NODES", 10)
    problem = gym.make(DOORS).get_wrapper_attr("problem")
    routes, note = finder(problem, Mixture(np.ones(1), np.full((1, 3, 3), 1 / 3))).exact()
    assert routes[0].probability == pytest.approx(1 / 27) and "finished greedily" in note


def test_a_fixed_label_inside_the_task_takes_its_place_in_the_sequence(make_problem, write):
    rows = "".join(f"{e},dock\n{e},a sees_x\n{e},dock stamp\n{e},b sees_y sign\n" for e in range(30))
    log = write("log.csv", "episode,labels\n" + rows)
    guide = find_guidance(make_problem("xy", "ab", ["got_x", "stamp", "sign", "got_y"]), log)
    assert guide.sequence == ["a", "stamp", "b"] and guide.probability > 0.95
    with pytest.raises(InputError, match=r"never shows.*did you mean 'stamp'"):
        find_guidance(make_problem("xy", "ab", ["got_x", "stmap", "got_y"]), log)


def test_a_task_that_cannot_be_completed(make_problem):
    task = RewardMachine.from_text("initial s\naccepting done\ns -> s : got_x")
    with pytest.raises(InputError, match="cannot be completed"):
        find_guidance(make_problem("x", "ab", task), NO_DATA)


def test_twelve_things_in_twelve_places(make_problem, make_log):
    things, places = [f"t{n}" for n in range(12)], [f"p{n}" for n in range(12)]
    rng = np.random.default_rng(0)
    layouts = {tuple(rng.choice(places, 12).tolist()): chance for chance in (0.4, 0.25, 0.2, 0.15)}
    log = make_log(things, layouts, lambda rng, found: rng.permutation(places)[:8].tolist(), 1500)
    guide = find_guidance(make_problem(things, places), log)
    assert tuple(guide.routes[0].layout.values()) == next(iter(layouts))
    assert math.isclose(guide.probability, 0.4, abs_tol=0.05) and "approximation" in guide.posterior.method
