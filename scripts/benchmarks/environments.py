"""Stepping and rendering, through each interface."""

import gc
import tempfile
import tracemalloc
from pathlib import Path

import envpool
import gymnasium as gym
import minigrid  # noqa: F401 (registers its IDs)
import numpy as np
import pycrm_letter_world
from mpe2 import simple_spread_v4
from stable_baselines3.common.env_util import make_vec_env as sb3_vec_env
from timing import compare, per_second, rates, report, timed

import cgc_envs
from cgc_envs.envs.registry import world_ids
from cgc_envs.worlds.locked_doors_files import DEFAULT_MAP
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineObservation, RewardMachineTask, SubgoalObservation
from cgc_sb3 import make_vec_env

DOORS, WATER, MINIGRID = "cgc/LockedDoors-v0", "cgc/Water-v0", "MiniGrid-DoorKey-8x8-v0"
RNG = np.random.default_rng(0)


def stepping(env, render=False):
    actions = RNG.integers(env.action_space.n, size=200 if render else 5000).tolist()
    env.reset(seed=0)

    def work():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
            if render:
                env.render()
        return len(actions)

    return work


def batch_stepping(env, size, n_actions):
    batches = list(RNG.integers(n_actions, size=(100, size)))
    env.reset()

    def work():
        for actions in batches:
            env.step(actions)
        return size * len(batches)

    return work


def team_stepping(env):
    env.reset(seed=0)
    joint = [dict(zip(env.agents, row)) for row in RNG.integers(4, size=(500, len(env.agents))).tolist()]

    def work():
        for actions in joint:
            env.step(actions)
            if not env.agents:
                env.reset()
        return len(joint)

    return work


def named(id, env):
    space = getattr(env, "single_observation_space", env.observation_space)
    return f"{id.removeprefix('cgc/').removesuffix('-v0')} ({space.shape[0]} numbers)"


def guide_for(env):
    """From data where that can guide the world, and otherwise from its machine."""
    takes_data = env.get_wrapper_attr("problem") is not None or not env.unwrapped.world.hides_state
    return cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0) if takes_data else None)


def single():
    peer = stepping(gym.make(MINIGRID))
    for id in world_ids():
        env = gym.make(id)
        compare(f"`gym.make`, {named(id, env)}", stepping(env), "Minigrid (148 numbers)", peer, "≥ 20×")
    for id in world_ids():
        env = gym.make(id)
        guide = guide_for(env)
        env = GuidedShaping(SubgoalObservation(env, guide), guide, None if guide.has_subgoals else 0.99)
        compare(f"With subgoal and shaping, {named(id, env)}", stepping(env), "Minigrid", peer, "≥ 5×")
    letters = stepping(gym.make("cgc/LetterWorld-v0"))
    compare("`gym.make`, LetterWorld", letters, "pycrm", stepping(pycrm_letter_world.make()), "≥ 10×")


def outside():
    def labelled():
        return Labels(gym.make("CartPole-v1"), lambda o, a, obs, i: ["left"] if obs[0] < 0 else [], ["left"])

    machine = cgc_envs.MachineBuilder("a").edge("a", "b", "left", 1).edge("b", "a", "not left").build()
    envs = (
        gym.make("CartPole-v1"),
        labelled(),
        RewardMachineObservation(labelled(), machine),
        RewardMachineTask(labelled(), machine),
    )
    bare, labels, shown, task = (1e6 / rate for rate in rates(*map(stepping, envs), rounds=6))
    report("Added to a CartPole step by `Labels`, with its function", f"{labels - bare:.2f} µs")
    report(
        "Added by `RewardMachineObservation`; by `RewardMachineTask`",
        f"{shown - labels:.2f} µs; {task - labels:.2f} µs",
        goal="≤ 2 µs",
    )


def vector():
    for size, goal in ((16, 4), (256, 15), (4096, 25)):
        peer = batch_stepping(envpool.make_gymnasium("Taxi-v3", num_envs=size, num_threads=1), size, 6)
        for id in world_ids():
            env = gym.make_vec(id, size)
            compare(
                f"`make_vec` of {size}, {named(id, env)}",
                batch_stepping(env, size, 4),
                "EnvPool Taxi (1 number)",
                peer,
                f"≥ {goal}×",
                seconds=0.15,
            )


def sb3():
    guide = guide_for(gym.make(DOORS))
    for size in (16, 256):
        peer = batch_stepping(sb3_vec_env("Taxi-v4", size), size, 6)
        ours = batch_stepping(make_vec_env(DOORS, size, guide, "progress"), size, 4)
        compare(f"SB3 `VecEnv` of {size}, LockedDoors guided", ours, "DummyVecEnv Taxi", peer)


def teams():
    peer = team_stepping(simple_spread_v4.parallel_env(N=3))
    compare(
        "PettingZoo, 3 agents, joint steps",
        team_stepping(cgc_envs.parallel_env(DOORS, 3)),
        "MPE2 simple_spread",
        peer,
        "≥ 20×",
    )
    costs = [1e6 / rate for rate in rates(*(team_stepping(cgc_envs.parallel_env(DOORS, n)) for n in (1, 2, 4, 8)))]
    report("A joint step of 1, 2, 4 and 8 agents", ", ".join(f"{cost:.1f}" for cost in costs) + " µs", goal="linear")


def batched_teams():
    peer = team_stepping(simple_spread_v4.parallel_env(N=3))
    guide = guide_for(gym.make(DOORS))
    for name, env, goal in (
        ("LockedDoors", make_vec_env(DOORS, 256, n_agents=3).env, "≥ 1,000×"),
        ("Buttons", make_vec_env("Buttons-v0", 256).env, "≥ 1,000×"),
        ("Rendezvous", make_vec_env("Rendezvous-v0", 256, n_agents=3).env, "≥ 1,000×"),
        ("LockedDoors, guided", make_vec_env(DOORS, 256, guide, "progress", n_agents=3).env, ""),
        ("Buttons, as SB3's `VecEnv`", make_vec_env("Buttons-v0", 256), ""),
    ):
        compare(f"256 teams of three, joint steps, {name}", teams_stepping(env), "MPE2", peer, goal)


def teams_stepping(env):
    """Teams never reset themselves, but SB3's adapter resets them."""
    batches = list(RNG.integers(4, size=(200, env.num_envs)))
    env.reset()

    def work():
        for actions in batches:
            step = env.step(actions)
            if len(step) == 5 and (ended := step[2] | step[3]).any():
                env.reset(options={"reset_mask": ended})
        return len(batches) * env.num_envs // 3

    return work


def water():
    peer = stepping(gym.make(MINIGRID))
    taxi = batch_stepping(envpool.make_gymnasium("Taxi-v3", num_envs=256, num_threads=1), 256, 6)
    for task in ("t1", "t9"):
        compare(f"`gym.make`, Water {task}", stepping(gym.make(WATER, task=task)), "Minigrid", peer, "≥ 5×")
        envs = gym.make_vec(WATER, 256, task=task)
        compare(f"`make_vec` of 256, Water {task}", batch_stepping(envs, 256, 5), "EnvPool Taxi", taxi, "≥ 5×")


def rendering():
    for id in (*world_ids(), WATER):
        env = gym.make(id, render_mode="rgb_array")
        env.reset()
        height, width, _ = env.render().shape
        tile = round((height * width) ** 0.5 / 8)
        peer = stepping(gym.make(MINIGRID, render_mode="rgb_array", tile_size=tile), render=True)
        compare(
            f"`rgb_array`, {id[4:-3]}, {width}×{height}",
            stepping(env, render=True),
            f"Minigrid {8 * tile}²",
            peer,
            "≥ 3×",
        )


def large_maps():
    """The default map, with a hall added below it."""
    tiles, rooms = (part.split() for part in DEFAULT_MAP.read_text().split("\n\n"))
    for factor in (1, 10, 100):
        extra = round(94 * (factor - 1) / 17)
        grids = [
            [*grid[:-1], *["#" + floor * 17 + "#"] * extra, grid[-1]] for grid, floor in ((tiles, "."), (rooms, "h"))
        ]
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in "ab"]
            for padding, path in enumerate(paths, 2):  # different text, so that neither is served from the cache
                path.write_text("\n\n".join(map("\n".join, grids)) + "\n" * padding)
            gc.collect()  # with all the peers loaded, a collection that fell due here would take a second
            seconds, env = timed(gym.make, DOORS, map=paths[0])
            tracemalloc.start()
            gym.make(DOORS, map=paths[1])
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            refusal = timed(refuses_to_solve, paths[0])[0] if factor == 100 else None
        report(
            f"A map of {len(env.unwrapped.tables.cells):,} cells: build, peak memory, steps",
            f"{seconds:.2f} s, {peak:.0f} MB, {per_second(rates(stepping(env))[0])}",
            goal="linear",
        )
    report("`solve` refusing the last of those", f"{refusal:.2f} s", goal="≤ 3 s")


def refuses_to_solve(path):
    try:
        cgc_envs.solve(DOORS, map=path)
    except cgc_envs.InputError:
        return
    raise AssertionError("the map was solved")


BENCHMARKS = (single, outside, vector, sb3, teams, batched_teams, water, rendering, large_maps)
