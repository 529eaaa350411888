import itertools
from collections import Counter

import gymnasium as gym
import pytest

import cgc_envs
from cgc_envs import InputError, RewardMachine
from cgc_envs.worlds.craft import Craft, generate_map

SMALL = "XXXXXXX\nXA Xb X\nX  X  X\nXa    X\nXXXXXXX\n"
# Each task as a formula, and its best steps on map 0.
TASKS = {
    "t1": ("F(a & F b)", 24),
    "t2": ("F(a & F c)", 36),
    "t3": ("F(d & F e)", 11),
    "t4": ("F(d & F b)", 16),
    "t5": ("F(a & F e) & F(f & F e)", 30),
    "t6": ("F(a & F(b & F c)) & F(d & F c)", 54),
    "t7": ("F(a & F(c & F b)) & F(f & F b)", 50),
    "t8": ("F(a & F c) & F(f & F c)", 36),
    "t9": ("F(a & F(e & F g)) & F(f & F(e & F g))", 51),
    "t10": ("F(a & F(c & F(b & F h))) & F(f & F(b & F h))", 56),
}


@pytest.mark.parametrize("task", TASKS)
def test_a_task_means_what_its_formula_does(task):
    formula, best = TASKS[task]
    ours, theirs = cgc_envs.task_machine("Craft-v0", task=task), RewardMachine.from_ltl(formula)
    pairs = [(ours.initial, theirs.initial)]
    for (one, other), letter in ((pair, letter) for pair in pairs for letter in "abcdefgh"):
        step, twin = ours.step(one, {letter}), theirs.step(other, {letter})
        assert step[1:] == twin[1:]
        if (step[0], twin[0]) not in pairs:
            pairs.append((step[0], twin[0]))
    assert len(pairs) == len(ours.states) == len(theirs.states)
    assert cgc_envs.solve("Craft-v0", task=task).best_steps == best


@pytest.mark.parametrize(("map_seed", "best"), [(0, 56), (1, 43), (2, 58)])
def test_the_best_route_is_the_shortest_tour(map_seed, best):
    world = Craft(map_seed)
    assert (world.grid.shape, world.start) == ((41, 41), (20, 20))
    assert Counter(world.labels.values()) == dict.fromkeys("adf", 5) | dict.fromkeys("bcegh", 2)
    cells = {letter: [cell for cell in world.labels if world.labels[cell] == letter] for letter in "acfbh"}
    tours = (stops for order in ("facbh", "afcbh", "acfbh") for stops in itertools.product(*map(cells.get, order)))
    legs = (itertools.pairwise([world.start, *stops]) for stops in tours)
    shortest = min(sum(abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in tour) for tour in legs)
    assert cgc_envs.solve("Craft-v0", map_seed=map_seed).best_steps == shortest == best


def test_a_generated_map_is_in_the_format_of_files(write):
    assert Craft(map=write("five.txt", "\n".join(generate_map(5)))).labels == Craft(map_seed=5).labels


@pytest.mark.parametrize("text", [SMALL, "\ufeff\n" + SMALL.replace("\n", " \r\n\r\n  ")])
def test_a_map_may_have_any_size_and_inner_walls(text, write):
    assert cgc_envs.solve("Craft-v0", map=write("small.txt", text), task="t1").best_steps == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no start"),
        (SMALL.replace("b", "A"), "line 2: a second start"),
        (SMALL.replace("Xa ", "Xa\t"), r"line 4: unknown tile '\\t'"),
        (SMALL.replace("Xa ", "Xa"), "line 4: ragged"),
        (SMALL.replace("Xa ", " a "), "line 4: a row must begin and end with a wall"),
        (SMALL[:-8], "cut short"),
        (SMALL.replace("Xa    X", "Xa X  X"), "task t1: unknown proposition 'b'"),
    ],
)
def test_bad_maps_are_refused(text, message, write):
    with pytest.raises(InputError, match=message):
        gym.make("cgc/Craft-v0", map=write("bad.txt", text), task="t1")


def test_a_seed_beside_a_file_is_refused(write):
    with pytest.raises(InputError, match="not both"):
        gym.make("cgc/Craft-v0", map=write("small.txt", SMALL), map_seed=0)
