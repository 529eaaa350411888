"""Judges guidance on generated worlds, against the exact solver.

python -m scripts.experiments.generated_worlds sound --first 1000 --count 200
"""

import argparse
import tempfile
import warnings
from collections import Counter

import gymnasium as gym
from joblib import Parallel, delayed

import cgc_envs
from cgc_envs.worlds.generated import STEP_LIMIT, BrokenWorld, SoundWorld

WORLDS = {"sound": SoundWorld, "broken": BrokenWorld}
EPISODES = 2000


def register(kind):
    env_id = f"generated/{kind}-v0"
    if env_id not in gym.registry:
        cgc_envs.register_world(env_id, WORLDS[kind], STEP_LIMIT)
    return env_id


def meets_the_mark(result, solution, slips):
    """The return is within 5% of the best, or 10% where moves slip. So are the steps, if the quickest way pays best."""
    tolerance = 0.1 if slips else 0.05
    if result["mean_return"] < (1 - tolerance) * solution.max_return:
        return False
    quickest_pays_best = solution.best_steps is not None and solution.best_return >= solution.max_return - 1e-9
    return not quickest_pays_best or result["mean_steps"] <= (1 + tolerance) * solution.best_steps


def play(env_id, seed, algo):
    """The score of the guide alone or of a trained agent, and the steps that the guide expected."""
    if algo == "follow":
        env = gym.make(env_id, seed=seed)
        data = cgc_envs.explore(env, seed=seed)
        guide = cgc_envs.find_guidance(env, data)
        result = cgc_envs.follow(gym.make_vec(env_id, EPISODES, seed=seed), guide, EPISODES, seed=10**6 + seed)
        return result, guide.expected_travel()["branching"]
    import cgc_sb3

    with tempfile.TemporaryDirectory() as folder:
        algo = None if algo == "default" else algo
        cgc_sb3.train(env_id, folder, algo=algo, seed=seed, guide="branching", env_args={"seed": seed})
        expected = cgc_envs.load_guide(f"{folder}/guide.npz").expected_travel()["branching"]
        return cgc_sb3.evaluate(folder, EPISODES, last=True), expected


def judge(kind, seed, algo="follow"):
    """A verdict, which is "met", "missed" or "refused"; whether the expected steps were within 25%; and the figures."""
    env_id = register(kind)
    world = WORLDS[kind](seed)
    about = f"{seed}, {getattr(world, 'fault', '') or ', '.join(world.features)}, slip {world.slip}"
    try:
        with warnings.catch_warnings(action="ignore"):
            result, expected = play(env_id, seed, algo)
    except cgc_envs.InputError as error:
        return "refused", True, f"{about}: {error}"
    try:
        solution = cgc_envs.solve(env_id, seed=seed)
    except cgc_envs.InputError:  # a label that wanders gives too many beliefs
        return "missed", True, f"{about}: not noticed, and too large to solve"
    figures = (
        f"return {result['mean_return']:.3f} of {solution.max_return:.3f}, {result['mean_steps']:.1f} steps "
        f"(expected {expected:.1f}, best {solution.best_steps}), {result['observational_steps']} logged"
    )
    verdict = "met" if meets_the_mark(result, solution, world.slip > 0) else "missed"
    return verdict, abs(expected - result["mean_steps"]) <= 0.25 * result["mean_steps"], f"{about}: {figures}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=WORLDS)
    parser.add_argument("--algo", default="follow", help='"default", or any algorithm of cgc train')
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    jobs = (delayed(judge)(arguments.kind, seed, arguments.algo) for seed in seeds)
    counts = Counter()
    for verdict, is_foreseen, line in Parallel(arguments.jobs, return_as="generator")(jobs):
        counts[verdict] += 1
        counts["with steps more than 25% from those expected"] += not is_foreseen
        is_wanted = verdict == "met" or (verdict, arguments.kind) == ("refused", "broken")
        if not is_wanted or not is_foreseen:
            print(verdict, line, flush=True)
    print(", ".join(f"{count} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
