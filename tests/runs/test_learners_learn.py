"""A short check that each learner learns. The goals themselves are in tests/test_learning.py."""

import gymnasium as gym
import numpy as np
import pytest

from cgc_envs.wrappers import Labels
from cgc_sb3 import evaluate, train
from cgc_sb3.runs import loop
from cgc_sb3.runs.algorithms import algorithm_files


class Line(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.place = np.zeros(1, np.float32)
        return self.place, {}

    def step(self, action):
        self.place = np.clip(self.place + 0.4 * action, -1, 1)
        return self.place, 0.0, False, False, {}


def line():
    def label(obs, action, place, info):
        return {"left": place[0] < -0.7, "right": place[0] > 0.7}

    return gym.wrappers.TimeLimit(Labels(Line(), label, ["left", "right"]), 15)


def corridor():
    return gym.wrappers.TransformAction(line(), lambda action: np.float32([2 * action - 1]), gym.spaces.Discrete(2))


SOON = {"max_episode_steps": 100}
THERE_AND_BACK = {"task": "F (left & F right)", "counterfactual": True, "steps": 3000}
BRIEF = {
    "learning_starts": 600,
    "batch_size": 64,
    "gamma": 0.9,
    "tau": 0.1,
    "learning_rate": 3e-3,
    "net_arch": [32, 32],
}
TAXI = "TaxiAirports-v0"
HASTY = {"net_arch": [64], "learning_rate": 0.005, "learning_starts": 160, "target_update_interval": 160}
SMALL_LSTM = {"net_arch": [32], "lstm_hidden_size": 16, "learning_rate": 0.005}
SHORT_SEARCH = {"max_states": 4, "trace_steps": 3000, "search_effort": 0.005, "gamma": 0.9}
# A world, the options, and the least success. Four learned states cannot remember all that Taxi-airports needs.
CASES = {
    "q": (TAXI, {"algo": "q", "steps": 20_000}, 0.95),
    "dqn": (TAXI, {"algo": "dqn", "steps": 12_000, "hyperparameters": HASTY}, 0.9),
    "ddqn": (TAXI, {"algo": "ddqn", "steps": 12_000, "hyperparameters": HASTY}, 0.9),
    "dqrm": (TAXI, {"algo": "dqrm", "steps": 16_000, "hyperparameters": HASTY}, 0.9),
    "lrm-dqrm": (TAXI, {"algo": "lrm-dqrm", "steps": 24_000, "hyperparameters": HASTY | SHORT_SEARCH}, 0.6),
    "ppo": (TAXI, {"algo": "ppo", "steps": 25_000}, 0.9),
    "recurrent-ppo": (TAXI, {"algo": "recurrent-ppo", "steps": 25_000, "hyperparameters": SMALL_LSTM}, 0.9),
    "sac": (line, {"algo": "sac", "hyperparameters": BRIEF | {"ent_coef": 0.01}, **THERE_AND_BACK}, 0.9),
    "td3": (line, {"algo": "td3", "hyperparameters": BRIEF, **THERE_AND_BACK}, 0.9),
    "hrm": ("Office-v0", {"algo": "hrm", "steps": 40_000}, 0.95),
    "deep-hrm": (
        corridor,
        {"algo": "deep-hrm", "task": "F left & F right", "steps": 6000, "hyperparameters": HASTY},
        0.9,
    ),
    "dqprm": ("Buttons-v0", {"steps": 30_000, "env_args": SOON}, 0.95),
    "iql": ("Rendezvous-v0", {"algo": "iql", "steps": 60_000, "env_args": SOON}, 0.9),
    "central-q": ("Lever-v0", {"algo": "central-q", "steps": 20_000}, 0.9),
    "roles": ("Rendezvous-v0", {"algo": "ddqn", "steps": 30_000, "env_args": SOON}, 0.9),
    "water": ("Water-v0", {"steps": 40_000, "env_args": {"max_episode_steps": 60}}, 0.7),
    "team": (TAXI, {"algo": "ddqn", "agents": 2, "steps": 8000, "hyperparameters": HASTY}, 0.9),
    "potential": (TAXI, {"algo": "ddqn", "shaping": "potential", "steps": 20_000, "hyperparameters": HASTY}, 0.8),
    "replay": ("LetterWorld-v0", {"algo": "ddqn", "counterfactual": True, "steps": 50_000}, 0.9),
}


@pytest.mark.parametrize("name", sorted({*CASES, *algorithm_files()} - {"follow"}))
def test_it_learns(name, tmp_path, monkeypatch, lever):
    monkeypatch.setattr(loop, "VALIDATIONS", 1)
    monkeypatch.setattr(loop, "VALIDATION_EPISODES", 2)
    env, options, least_success = CASES[name]
    for run, steps in (("untrained", 1), ("trained", options["steps"])):
        train(env, tmp_path / run, seed=100, **options | {"steps": steps})
    assert evaluate(tmp_path / "untrained", 50, last=True)["success_rate"] < least_success / 2
    assert evaluate(tmp_path / "trained", 200, last=True)["success_rate"] >= least_success
