import pytest

from cgc_envs.tabular.solver import solve_tables
from cgc_envs.tabular.tables import compile_world
from cgc_envs.worlds.generated import STEP_LIMIT, BrokenWorld, HiddenWorld, SoundWorld
from cgc_envs.worlds.generated.hidden import KINDS
from cgc_envs.worlds.generated.sound import FEATURES


def test_a_seed_fixes_a_world_and_the_seeds_have_every_feature():
    worlds = [SoundWorld(seed) for seed in range(12)]
    assert SoundWorld(3).signature() == worlds[3].signature() != worlds[4].signature()
    assert {feature for world in worlds for feature in world.features} == set(FEATURES)


@pytest.mark.parametrize(("world", "hides"), [(SoundWorld(1), False), (BrokenWorld(1), True)])
def test_only_a_broken_world_hides_something(world, hides):
    solution = solve_tables(compile_world(world), world.task, STEP_LIMIT)
    assert (solution.best_steps > solution.full_information_steps + 1e-6) == hides


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_hidden_world_has_the_labels_of_its_problem(kind):
    world = HiddenWorld(1, kind)
    tables = compile_world(world)
    shown = set().union(*map(tables.propositions.names, set(tables.labels.tolist())))
    assert shown >= set(world.problem().labels)
    if kind != "misses":  # those give too many beliefs
        is_sure = solve_tables(tables, None, STEP_LIMIT).max_success_rate > 0.99
        assert is_sure == (kind not in ("absent", "wrong pick"))
