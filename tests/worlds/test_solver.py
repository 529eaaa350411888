import random
from collections import defaultdict

import pytest

import cgc_envs
from cgc_envs import Grid, World
from cgc_envs.tabular import beliefs
from cgc_envs.tabular.solver import solve_tables
from cgc_envs.tabular.tables import compile_world
from cgc_envs.worlds.office import THINGS, Office


@pytest.mark.parametrize(
    ("id", "arguments", "best", "informed"),
    [
        ("LockedDoors-v0", {}, 63.8276, 58.9713),
        ("LockedDoors-v0", {"slip": 0}, 59.0938, 54.6206),
        ("LockedDoors-v0", {"slip": 0.75}, 6839.2828, 6839.2828),  # all actions are alike, so knowing is no help
        ("TaxiAirports-v0", {}, 5.6925, 5.0925),
        ("LetterWorld-v0", {}, 10, 10),
        ("Office-v0", {"task": "coffee"}, 15, 15),
        ("Office-v0", {"task": "mail"}, 29, 29),
        ("Office-v0", {}, 29, 29),
        ("Office-v0", {"task": "patrol"}, 30, 30),
        ("TwoKeys-v0", {}, 66.1844, 63.3460),
        ("Warehouse-v0", {}, 33.9853, 24.6676),
        ("Cookie-v0", {}, None, None),
        ("Office-v0", {"slip": 0.1}, None, None),  # a slip onto a plant can never be ruled out
    ],
)
def test_reference_values(id, arguments, best, informed):
    solution = cgc_envs.solve(id, **arguments)
    assert (solution.best_steps, solution.full_information_steps) == pytest.approx((best, informed), abs=5e-5)


def test_returns():
    letters = cgc_envs.solve("LetterWorld-v0")
    assert (letters.best_return, letters.max_return) == pytest.approx((0.1, 0.1))
    cookie = cgc_envs.solve("Cookie-v0")
    assert (cookie.max_return, cookie.max_success_rate) == pytest.approx((109.8821, 0), abs=5e-5)


def test_the_step_limit_decides_the_chance_of_success():
    assert [cgc_envs.solve("Office-v0", max_episode_steps=limit).max_success_rate for limit in (28, 29)] == [0, 1]


def test_the_chance_of_success_on_a_slippery_office_matches_plain_value_iteration():
    slip, cells = 0.1, list(Office.grid.rooms)
    chance = defaultdict(float)  # of success, by (cell, has the coffee)

    def arriving(cell, has_coffee):
        thing = THINGS.get(cell)
        if thing == "plant" or (thing == "office" and has_coffee):
            return float(thing == "office")
        return chance[cell, has_coffee or thing == "coffee"]

    for _ in range(400):
        for cell in cells:
            for has_coffee in (True, False):
                ways = [arriving(target, has_coffee) for target in Office.grid.neighbours[cell]]
                chance[cell, has_coffee] = (1 - slip) * max(ways) + slip / 3 * (sum(ways) - max(ways))
    solution = cgc_envs.solve("Office-v0", task="coffee", slip=slip)
    assert 0.5 < solution.max_success_rate == solution.max_return < 1
    assert solution.max_success_rate == pytest.approx(chance[Office.start, False], abs=1e-6)


class Dice(World):
    """Random rules, with a hidden number that shows on one cell, and that rewards hint at. It lasts four steps."""

    grid = Grid.open(1, 3)
    start = (0, 0)
    propositions = ()
    observation_sizes = (3, 4)
    n_actions = 2

    def __init__(self, seed):
        self.seed, self.slip = seed, [0, 0.2][seed % 2]

    def initial(self):
        return {(0, 0): 0.5, (1, 0): 0.3, (2, 0): 0.2}

    def move(self, cell, shared, action):
        draw = random.Random(f"{self.seed} {cell} {shared} {action}")
        number, clock = shared
        for chance in (0.25, 0.75):
            done = clock == 3 or draw.random() < 0.3
            reward = draw.choice([1.0, 1.0, 0.0] if done else [0.0, -0.5])
            yield chance, (0, draw.randrange(3)), (draw.choice([number, 0]), clock + 1), reward, done

    def observe(self, cell, shared):
        return cell[1], shared[0] if cell[1] == 2 else 3

    def label(self, before, after):
        return ()


def best_over_histories(world, weights, steps, gain):
    """Tries every action after every history, on the rules themselves."""
    totals = [0.0] * world.n_actions
    for chosen in range(world.n_actions if steps else 0):
        seen = defaultdict(lambda: defaultdict(float))
        for (cell, shared), weight in weights.items():
            for action, share in ((chosen, 1 - world.slip), (1 - chosen, world.slip)):
                for chance, *state, reward, done in world.move(cell, shared, action) if share else ():
                    totals[chosen] += weight * share * chance * gain(reward, done)
                    if not done:
                        seen[world.observe(*state), reward][tuple(state)] += weight * share * chance
        totals[chosen] += sum(best_over_histories(world, group, steps - 1, gain) for group in seen.values())
    return max(totals)


@pytest.mark.parametrize("seed", range(8))
def test_values_within_a_step_limit_match_a_search_over_histories(seed):
    world = Dice(seed)
    start = {(world.start, shared): chance for shared, chance in world.initial().items()}
    solution = solve_tables(compile_world(world), None, 3)
    assert solution.max_return == pytest.approx(best_over_histories(world, start, 3, lambda reward, done: reward))
    success = best_over_histories(world, start, 3, lambda reward, done: done and reward > 0)
    assert solution.max_success_rate == pytest.approx(success)


def test_too_many_beliefs_are_refused(monkeypatch):
    monkeypatch.setattr(beliefs, "MAX_BELIEFS", 20_000)
    with pytest.raises(cgc_envs.InputError, match="more than 20,000 beliefs"):
        cgc_envs.solve("Warehouse-v0")


def test_a_map_with_too_many_states_is_refused_before_any_belief_is_followed(monkeypatch):
    monkeypatch.setattr(beliefs, "MAX_BELIEFS", 100)
    monkeypatch.delattr(beliefs, "_step")
    with pytest.raises(cgc_envs.InputError, match="more than 100 beliefs"):
        cgc_envs.solve("TwoKeys-v0")
