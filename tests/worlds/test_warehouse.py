import runpy
from pathlib import Path

import gymnasium as gym
import pytest

import cgc_envs
from cgc_envs import Action
from cgc_envs.worlds.warehouse import Stock, Warehouse

SEARCHERS = runpy.run_path(Path(__file__).parents[2] / "scripts" / "warehouse_searchers.py")


def walk(world, shared, cell, actions):
    for action in actions:
        before = world.observe(cell, shared)
        [(_, cell, shared, reward, done)] = world.move(cell, shared, action)
        yield set(world.label(before, world.observe(cell, shared))), reward, done


def test_things_show_only_in_their_bay_and_are_fetched_in_order():
    world, stock = Warehouse(bays=4), Stock(("bay2", "bay1", "bay3"))
    up, down, right = [Action.UP], [Action.DOWN], [Action.RIGHT]
    steps = list(walk(world, stock, (4, 1), up * 3 + down * 6 + up * 6 + down * 3 + right * 2 + up * 3))
    assert [labels for labels, _, _ in steps[:3]] == [{"aisle"}, {"bay1", "sees_barrel"}, {"bay1", "sees_barrel"}]
    fetches = [(number, labels) for number, (labels, _, _) in enumerate(steps) if "got" in str(labels)]
    assert fetches == [(8, {"bay2", "got_crate"}), (14, {"bay1", "got_barrel"}), (22, {"bay3", "got_tyre"})]
    assert [step[1:] for step in steps] == [(0, False)] * 22 + [(1, True)]


@pytest.mark.parametrize("bays", range(4, 17))
def test_every_size_has_reachable_bays_and_three_layouts_for_each(bays):
    world = Warehouse(bays, layout_seed=bays)
    assert world.grid.reachable(world.start) == set(world.grid.rooms)
    assert len(world.layouts) == 3 * bays and all(len(set(layout)) == 3 for layout in world.layouts)
    assert world.layouts == Warehouse(bays, layout_seed=bays).layouts != Warehouse(bays).layouts


@pytest.mark.parametrize("bays", [4, 5, 7])
def test_the_solver_agrees_with_a_search_from_bay_to_bay(bays):
    world = Warehouse(bays, layout_seed=1)
    informed, marginals, ignorant = (
        SEARCHERS["searcher_steps"](world, prior) for prior in SEARCHERS["priors"](world).values()
    )
    assert cgc_envs.solve("Warehouse-v0", bays=bays, layout_seed=1).best_steps == pytest.approx(informed)
    assert informed < min(marginals, ignorant)


@pytest.mark.parametrize("arguments", [{"bays": 3}, {"bays": 17}, {"bays": "12"}, {"layout_seed": -1}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(cgc_envs.InputError, match=next(iter(arguments))):
        gym.make("cgc/Warehouse-v0", **arguments)
