"""Agents, runs and experiments. Everything loads on first use, since torch is slow to import."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cgc_sb3.agents.deep_hrm import DeepHRM
    from cgc_sb3.agents.double_dqn import DoubleDQN
    from cgc_sb3.agents.dqprm import DQPRM
    from cgc_sb3.agents.dqrm import DQRM
    from cgc_sb3.agents.hrm import HRM
    from cgc_sb3.agents.replay import CounterfactualReplayBuffer, relabeller_of
    from cgc_sb3.agents.tabular import QLearning
    from cgc_sb3.runs.agent import load_agent
    from cgc_sb3.runs.evaluation import evaluate
    from cgc_sb3.runs.making import make_agent
    from cgc_sb3.runs.training import train
    from cgc_sb3.vec_env import make_vec_env, team_vec_env

_HOMES = {
    "CounterfactualReplayBuffer": "agents.replay",
    "DQPRM": "agents.dqprm",
    "DeepHRM": "agents.deep_hrm",
    "HRM": "agents.hrm",
    "DQRM": "agents.dqrm",
    "DoubleDQN": "agents.double_dqn",
    "QLearning": "agents.tabular",
    "evaluate": "runs.evaluation",
    "load_agent": "runs.agent",
    "make_agent": "runs.making",
    "make_vec_env": "vec_env",
    "relabeller_of": "agents.replay",
    "team_vec_env": "vec_env",
    "train": "runs.training",
}
__all__ = [
    "DQPRM", "DQRM", "HRM", "CounterfactualReplayBuffer", "DeepHRM", "DoubleDQN", "QLearning", "evaluate", "load_agent",
    "make_agent", "make_vec_env", "relabeller_of", "team_vec_env", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cgc_sb3' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cgc_sb3.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
