import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy

import cgc_sb3
from cgc_envs import InputError
from cgc_envs.render.style import Style
from cgc_envs.wrappers import Labels
from cgc_sb3.experiments.curves import find_curves
from cgc_sb3.runs.agent import restore_learner
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.watching import episode_frames

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"n_envs": 2, "net_arch": [8], "batch_size": 8}
OBSERVATIONS = {
    "box": spaces.Box(0, 1, (2,)),
    "discrete": spaces.Discrete(3),
    "tuple": spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]),
    "image": spaces.Box(0, 255, (36, 36, 3), np.uint8),
    "dict": spaces.Dict({"view": spaces.Box(0, 255, (7, 7, 3), np.uint8), "heading": spaces.Discrete(4)}),
}


class Countdown(gym.Env):
    """It rings after `length` steps, whatever the agent does, and ends a step later."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, observation="box", continuous=False, length=2, render_mode=None):
        self.observation_space, self.length, self.render_mode = OBSERVATIONS[observation], length, render_mode
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return self.observation_space.sample(), 2.0, self.steps > self.length, False, {}

    def render(self):
        return np.full((40, 50, 3), 77, np.uint8)


def labelled(**arguments):
    env = Countdown(**arguments)
    return Labels(env, lambda *_: {"ring": env.steps == env.length}, ["ring"])


class Pair(pettingzoo.ParallelEnv):
    metadata, possible_agents, render_mode = {}, ["a", "b"], None

    def observation_space(self, agent):
        return OBSERVATIONS["box"]

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents
        return {agent: np.zeros(2, np.float32) for agent in "ab"}, {agent: {} for agent in "ab"}

    def step(self, actions):
        obs, infos = self.reset()
        self.agents = []
        return obs, dict.fromkeys("ab", 3.0), dict.fromkeys("ab", True), dict.fromkeys("ab", False), infos


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(gym.registry, "Countdown-v0", gym.envs.registration.EnvSpec("Countdown-v0", labelled))


def train(algo, out="run", env="Countdown-v0", steps=8, values=None, **options):
    own = {"n_steps": 4} if "ppo" in algo else {"learning_starts": 2}
    return cgc_sb3.train(env, out, algo=algo, steps=steps, hyperparameters=SMALL | own | (values or {}), **options)


@pytest.mark.parametrize("task", [None, "F ring"])
@pytest.mark.parametrize(
    ("observation", "algo"),
    [
        ("box", "td3"),
        ("discrete", "ddqn"),
        ("tuple", "ppo"),
        ("image", "dqn"),
        ("dict", "sac"),
        ("dict", "recurrent-ppo"),
    ],
)
def test_every_kind_of_space_trains_resumes_and_is_scored(observation, algo, task):
    env_args = {"observation": observation, "continuous": algo in ("sac", "td3", "ppo")}
    train(algo, env_args=env_args, task=task, counterfactual=task is not None and "ppo" not in algo)
    assert cgc_sb3.train(None, "run", resume=True, steps=16, task=task).steps == 16
    result = cgc_sb3.evaluate("run", 3)
    expected = (1.0, 2, 1) if task else (None, 3, 6)
    assert (result["success_rate"], result["mean_steps"], result["mean_return"]) == expected
    assert cgc_sb3.evaluate("run", 3, env_args={"length": 5})["mean_steps"] == expected[1] + 3


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_a_checkpoint_restores_all_that_an_actor_critic_has_learned(algo):
    options = {"task": "F ring", "counterfactual": True, "shaping": "potential", "env_args": {"continuous": True}}
    saved, folder = train(algo, values={"tau": 0.25}, **options), RunFolder("run")
    learner = restore_learner(folder, folder.settings(), folder.checkpoint())
    restored = learner.state()
    assert restored.keys() == saved.learner.keys() >= {"actor.optimizer/0/exp_avg", "critic.optimizer/0/exp_avg"}
    assert all(np.array_equal(restored[name], array) for name, array in saved.learner.items())
    assert learner.model.tau == 0.25 and learner.model.replay_buffer.size() == 4
    assert algo == "td3" or learner.model.log_ent_coef.item() != 0


def test_a_function_stands_for_its_own_run_alone():
    for length in (1, 4):
        train("dqn", f"run{length}", lambda length=length: Countdown(length=length))
    assert [cgc_sb3.evaluate(run, 1)["mean_steps"] for run in ("run1", "run4")] == [2, 5]
    del gym.registry[RunFolder("run1").settings().env]  # as in another process
    with pytest.raises(InputError, match="trained on the function 'lambda'"):
        cgc_sb3.evaluate("run1")
    agent, env = cgc_sb3.load_agent("run1", env=Countdown)
    assert evaluate_policy(agent, env, 1, warn=False)[0] == 6
    assert cgc_sb3.make_vec_env(Countdown, 3, length=9).reset().shape == (3, 2)


def test_a_pettingzoo_environment_trains_as_a_team(monkeypatch):
    monkeypatch.setitem(pettingzoo.parallel_registry, "Pair-v0", pettingzoo.EnvSpec("Pair-v0", Pair))
    assert train("ppo", env="Pair-v0").steps == 8 and RunFolder("run").settings().agents == 2
    assert cgc_sb3.evaluate("run", 2)["mean_return"] == 3
    with pytest.raises(InputError, match="not for a team of 3"):
        train("ppo", "other", "Pair-v0", agents=3)


def test_watching_puts_the_panel_beside_the_environment_s_own_frame():
    train("dqn", task="F ring")
    first, second, *_, last = episode_frames("run", 1, 0, 10, str)
    assert (first[:, :400] == 77).all() and np.array_equal(first[:, :400], last[:, :400])
    assert np.array_equal(first[44:], second[44:]) and not np.array_equal(first[44:], last[44:])  # below the step
    assert next(episode_frames("run", 1, 0, 10, str, style=Style(scale=2, panel=False))).shape == (80, 100, 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train Countdown-v0 --algo sac", "sac needs Box actions, but these are Discrete"),
        ("train Pendulum-v1 --algo q", "q needs Discrete actions"),
        ("train CartPole-v1 --algo q", "whole numbers"),
        ("train CartPole-v1 --task F(ring)", "reports no labels"),
        ("train CartPole-v1 --env-arg sutton_barto_rewart=1", "did you mean 'sutton_barto_reward'"),
        ("train CartPole-v1 --guide branching", "needs a --problem or a --task"),
        ("train CartPole-v1 --counterfactual", "needs a machine"),
        ("train CartPole-v1 --set max_grad_nrom=1", "did you mean 'max_grad_norm'"),
        ("train CartPole-v1 --set tau=high", "tau must be a valid number"),
        ("train Countdown-v0 --task F(rang)", "rang"),
        ("train Countdown-v0 --task F(ring) --counterfactual --set n_steps=3", "n-step returns"),
        ("train Countdown-v0 --task F(ring) --task F(ring)", "given twice"),
        ("train this:Countdown-v0", "unknown environment ID"),
        ("train Mine-v0", "pass --import"),
        ("train Mine-v0 --import mine.py", "cannot import mine.py: no such file"),
        ("train Mine-v0 --import no_such_module", "No module named"),
        ("solve CartPole-v1", "only a World can be solved"),
    ],
)
def test_mistakes(cgc, tmp_path, line, message):
    status, _, err = cgc(*line.split())
    assert status == 2 and message in err and not list(tmp_path.iterdir())


def test_a_run_names_its_module_and_never_imports_it(cgc, write, tmp_path):
    source = """
import gymnasium as gym, pathlib
pathlib.Path("imported").touch()
gym.register("Marked-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=3)
"""
    write("marked_env.py", source)
    assert cgc(*["train", "Marked-v0", "--import", "marked_env", "--steps", "4", "--out", "run"])[0] == 0
    assert json.loads(cgc(*["eval", "run", "--episodes", "2", "--json"])[1])["mean_steps"] == 3
    write("run/marked_env.py", source)
    script = """
from cgc_sb3.cli import main
print([main(line.split()) for line in ("eval .", "watch .", "train --resume --out .", "plot .")])
"""
    environment = os.environ | {"PYTHONPATH": str(EXAMPLES.parent)}
    done = subprocess.run([sys.executable, "-c", script], cwd="run", env=environment, capture_output=True, text=True)
    assert done.stdout.endswith("[2, 2, 2, 0]\n") and done.stderr.count("pass --import marked_env") == 3
    assert not (tmp_path / "run" / "imported").exists()


def test_a_problem_file_guides_another_library_s_environment(cgc):
    example = "--import", EXAMPLES / "minigrid_fetch.py"
    problem = "--problem", EXAMPLES / "minigrid_fetch.toml"
    status, _, err = cgc(
        "train", "MinigridFetch-v0", *example, *problem, "--data-steps", 4000, "--steps", 8, "--out", "run"
    )
    assert status == 0, err
    assert [thing.name for thing in RunFolder("run").guide().problem.things] == ["key", "ball"]
    assert cgc("train", "--resume", "--out", "run", *problem)[0] == 0
    assert cgc_sb3.load_agent("run").env.observation_space.shape == (5,)


def test_an_edited_file_is_not_resumed_or_pooled_with_the_old_one(cgc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = (
        "import gymnasium as gym\ngym.register('Edited-v0', gym.spec('CartPole-v1').entry_point, max_episode_steps=9)"
    )
    train = ["train", "Edited-v0", "--import", "edited_pole.py", "--steps", 32, "--out"]
    (tmp_path / "edited_pole.py").write_text(code)
    assert cgc(*train, "before")[0] == 0
    del gym.registry["Edited-v0"]
    (tmp_path / "edited_pole.py").write_text(code.replace("=9", "=8"))
    status, _, message = cgc(*train, "before", "--resume")
    assert status == 2 and "edited_pole.py has changed" in message
    assert cgc(*train, "after", "--seed", 1)[0] == 0
    del gym.registry["Edited-v0"]
    assert len(find_curves([tmp_path / "before", tmp_path / "after"])) == 2


def test_a_file_that_another_imports_is_not_taken_for_changed(cgc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "import gymnasium as gym\ngym.register('Inner-v0', gym.spec('CartPole-v1').entry_point, max_episode_steps=9)"
    (tmp_path / "inner_pole.py").write_text(code)
    (tmp_path / "outer_pole.py").write_text("import inner_pole")
    assert cgc("train", "Inner-v0", "--import", "inner_pole.py", "--steps", 32, "--out", "run")[0] == 0
    del gym.registry["Inner-v0"], sys.modules["inner_pole"]
    assert cgc("train", "--import", "outer_pole.py", "--resume", "--out", "run")[0] == 0
    del gym.registry["Inner-v0"]
