"""The learning goals, in full. Each is judged on evaluation episodes, over several seeds."""

import re
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy

import cgc_envs
from cgc_envs.collecting import collect_steps
from cgc_envs.machines import learning
from cgc_sb3 import evaluate, train

pytestmark = pytest.mark.learning
DOORS = "LockedDoors-v0"


@pytest.mark.parametrize(
    ("env", "options", "most_steps", "seeds", "needed"),
    [
        (DOORS, {}, 67, 10, 9),
        ("Office-v0", {}, 29 * 1.05, 10, 9),
        ("Warehouse-v0", {}, 33.985 * 1.1, 10, 9),
        (DOORS, {"algo": "dqn", "shaping": "potential", "steps": 200_000}, 70, 10, 9),
        (DOORS, {"algo": "dqrm"}, 70, 5, 4),
        (DOORS, {"algo": "ppo"}, 73, 5, 4),
        (DOORS, {"algo": "recurrent-ppo"}, 73, 5, 4),
        (DOORS, {"agents": 2}, 45, 5, 4),
        ("TaxiAirports-v0", {}, 5.6925 * 1.05, 5, 5),
        ("LetterWorld-v0", {}, 10.5, 5, 5),
        ("LetterWorld-v0", {"algo": "q", "counterfactual": True, "steps": 20_000}, 10.5, 10, 9),
        ("TwoKeys-v0", {"algo": "lrm-dqrm"}, 100, 5, 4),
        ("Craft-v0", {}, 56 * 1.05, 5, 5),
        ("Buttons-v0", {}, 17 * 1.15, 5, 5),
        ("Rendezvous-v0", {}, 16 * 1.15, 5, 5),
        ("Rendezvous-v0", {"agents": 10}, 21 * 1.15, 5, 5),
    ],
    ids=str,
)
def test_the_defaults_reach_their_goal(env, options, most_steps, seeds, needed, tmp_path):
    reached = 0
    for seed in range(seeds):
        train(env, tmp_path / str(seed), seed=seed, **options)
        result = evaluate(tmp_path / str(seed), 4000, seed, last=True)
        print(env, options, seed, result["success_rate"], result["mean_success_steps"])
        reached += result["success_rate"] >= 0.99 and result["mean_success_steps"] <= most_steps
    assert reached >= needed


@pytest.mark.parametrize("task", ["t1", "t9"])
def test_the_default_agent_learns_water(task, tmp_path):
    train("Water-v0", tmp_path / "run", task=task)
    assert evaluate(tmp_path / "run", last=True)["success_rate"] >= 0.9


@pytest.mark.parametrize(("env", "best_steps"), [(DOORS, 63.8), ("Office-v0", 29)])
def test_twenty_thousand_steps_in_all_are_enough(env, best_steps, tmp_path):
    reached = 0
    for seed in range(10):
        train(env, tmp_path / str(seed), seed=seed)
        result = evaluate(tmp_path / str(seed), 2000, last=True)
        steps = result["train_steps"] + result["observational_steps"]
        reached += steps <= 20_000 and result["mean_steps"] <= 1.05 * best_steps
    assert reached >= 9


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_readme_example():
    code = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL)[1]
    reached = 0
    for seed in range(5):
        names = {}
        exec(code.replace("seed=0", f"seed={seed}"), names)
        model, envs = names["model"], names["envs"]
        returns, lengths = map(np.array, evaluate_policy(model, envs, 500, return_episode_rewards=True))
        print(seed, names["data"].steps + model.num_timesteps, returns.mean(), lengths.mean(), flush=True)
        reached += returns.mean() >= 0.98
    assert reached >= 4


@pytest.mark.parametrize("id", ["cgc/Cookie-v0", "cgc/TwoKeys-v0"])
def test_lrm_scores_as_well_as_the_perfect_machine(id):
    reached = 0
    for seed in range(5):
        traces = learning.traces_of(*collect_steps(gym.make(id), 200_000, seed))
        learned, perfect = (
            learning.search(traces, 10, seed).score,
            learning.score_machine(traces, cgc_envs.task_machine(id)),
        )
        print(id, seed, learned, perfect)
        reached += learned <= perfect + 1e-6
    assert reached >= 4


@pytest.mark.parametrize(
    ("scripts", "said"),
    [
        (["train_dqn", "watch"], "success: True"),
        (["train_team"], r"success (1\.00|0\.9[5-9])"),
        (["train_recurrent_ppo"], r"success (1\.00|0\.9[5-9])"),
    ],
)
def test_the_scripts_learn(scripts, said, tmp_path, monkeypatch, capsys, no_waiting):
    monkeypatch.chdir(tmp_path)
    for script in scripts:
        runpy.run_path(str(Path(__file__).parents[1] / "scripts" / f"{script}.py"))
    assert re.search(said, capsys.readouterr().out)
