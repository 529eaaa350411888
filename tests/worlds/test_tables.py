import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs.envs.registry import world_ids, world_of
from cgc_envs.tabular import tables
from cgc_envs.worlds.locked_doors import LockedDoors


class Costly(LockedDoors):
    def __init__(self, cost=0.0):
        super().__init__(slip=0)
        self.cost = cost

    def move(self, cell, shared, action):
        return [(p, *state, reward - self.cost, done) for p, *state, reward, done in super().move(cell, shared, action)]


class Signed(Costly):
    def signature(self):
        return super().signature(), self.cost


@pytest.mark.parametrize("world", [Costly, Signed])
def test_a_subclass_gets_the_tables_of_its_own_rules_and_arguments(world, monkeypatch):
    monkeypatch.setattr(gym.envs.registration, "registry", dict(gym.registry))
    cgc_envs.register_world("mine/Costly-v0", world, 100)
    for cost in (0.01, 0.5):
        env = gym.make("mine/Costly-v0", cost=cost)
        env.reset(seed=0)
        assert env.step(cgc_envs.Action.LEFT)[1] == -cost


def test_equal_signatures_share_their_tables():
    assert tables.compile_world(Signed(0.1)).rewards is tables.compile_world(Signed(0.1)).rewards


def as_seen(compiled):
    observed = (compiled.observations[compiled.observation_of], compiled.resting_labels[compiled.observation_of])
    outcomes = ("first", "cumulative", "next_states", "labels", "rewards", "endings")
    return [*observed, len(compiled.observations), *(getattr(compiled, name) for name in outcomes)]


@pytest.mark.parametrize(
    ("id", "arguments"),
    [*((id, {}) for id in world_ids() if id.startswith("cgc/")), ("LockedDoors-v0", {"map": "chain.map"})],
)
def test_landmarks_change_nothing(id, arguments, data_folder, monkeypatch):
    monkeypatch.chdir(data_folder)
    world = world_of(id, **arguments)[0]
    quick = tables.compile_world(world)
    monkeypatch.setattr(tables, "_defines", lambda world, promise: False)
    np.testing.assert_equal(as_seen(quick), as_seen(tables.compile_world(world)))


def test_the_rules_are_not_run_on_bare_floor(monkeypatch):
    asked, move = set(), LockedDoors.move
    monkeypatch.setattr(LockedDoors, "signature", lambda self: None)
    monkeypatch.setattr(LockedDoors, "move", lambda self, cell, *rest: asked.add(cell) or move(self, cell, *rest))
    tables.compile_world(LockedDoors())
    assert (11, 9) in asked and (8, 2) not in asked  # beside the button, and in the hall
