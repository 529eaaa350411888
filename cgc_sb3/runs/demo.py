"""The main job, from data to a watched episode."""

from collections.abc import Callable
from pathlib import Path

import gymnasium as gym

import cgc_envs
from cgc_envs.guidance.report import describe, summarise
from cgc_envs.render.video import write_video
from cgc_sb3.experiments.plots import plot
from cgc_sb3.runs.defaults import DEFAULT_DATA, default_data
from cgc_sb3.runs.evaluation import evaluate
from cgc_sb3.runs.folder import check_unused
from cgc_sb3.runs.settings import seed_for
from cgc_sb3.runs.training import train
from cgc_sb3.runs.watching import episode_frames

ENV = "cgc/LockedDoors-v0"


def run_demo(out: Path, seed: int, say: Callable[[str], object]) -> dict[str, object]:
    """Collect, plan, train, evaluate and film, in the folder `out`. `say` gets the commentary."""
    check_unused(out, "choose another folder with --out")
    env = gym.make(ENV)
    say(f"1. Logging {DEFAULT_DATA} in {ENV}.\n")
    data = default_data(env, seed_for("data", seed))
    summary = summarise(cgc_envs.find_guidance(env, data))
    say(f"2. {describe(summary)}\n\n3. Training Double DQN on the plan's subgoals.")
    train(ENV, out, algo="ddqn", data=data, seed=seed, progress_bar=True)
    result, solution = evaluate(out, seed=seed, last=True), cgc_envs.solve(ENV)
    say(
        f"\n4. After {data.steps + result['train_steps']:,} steps in all ({data.steps:,} of them logged), "
        f"on {result['episodes']:,} new episodes:\n"
        f"   success {result['success_rate']:.3f}, {result['mean_steps']:.1f} steps an episode. "
        f"The exact optimum is {solution.best_steps:.1f} steps.\n"
    )
    write_video(out / "episode.gif", episode_frames(out, 1, seed, 300, str, last=True))
    pictures = [out / "learning_curve.png", out / "learning_curve.svg"]
    plot([out], pictures, out / "learning_curve.csv", optimum=solution.max_success_rate)
    say(f"5. Wrote {out / 'episode.gif'} and {out / 'learning_curve.png'}. See more with: cgc watch {out}")
    return {**summary, **result, "best_steps": solution.best_steps}
