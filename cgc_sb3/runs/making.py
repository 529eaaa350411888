"""`make_agent`: the SB3 model that `cgc train` would use, on the user's own environment."""

import inspect
import os
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_count
from cgc_envs.files import PathLike
from cgc_envs.guidance.shaping import Shaping
from cgc_envs.lookup import find_attribute, has_teammates, layers, own_attribute
from cgc_sb3.agents.log_replay import fill_buffer
from cgc_sb3.environments import is_ours
from cgc_sb3.runs.algorithms import learner_class
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.sb3_learner import Sb3Learner, use_one_thread
from cgc_sb3.runs.settings import tuned_for


def make_agent(algo: str, env: Any, data: Episodes | PathLike | None = None, **settings: Any) -> Any:
    """The SB3 model, with the policy and the settings that `cgc train` would use for this environment and its shaping.

    With fewer copies of the environment than `cgc train` steps together, it learns as often per step as that would.
    It tells `progress` shaping the model's discount, which sets what failing costs.
    On the CPU it limits torch to one thread, on which small networks train several times faster.

    :param algo: One of SB3's kind from `cgc list`, such as "dqn", "ddqn", "ppo" or "sac".
    :param env: A Gymnasium environment or an SB3 `VecEnv`, usually under `GuidedShaping`.
    :param data: A log of this environment, or its file, for an off-policy learner to start from.
    :param settings: Changes: any that `cgc train --set` takes, and any other argument of the model, such as `seed`.
    """
    learner = learner_class(algo)
    if not issubclass(learner, Sb3Learner) or not learner.stands_alone:
        raise InputError(f"{algo} is no plain SB3 model: use cgc_sb3.train, or its own class")
    if not isinstance(env, gym.Env | VecEnv):
        raise InputError(f"make_agent needs a Gymnasium environment or an SB3 VecEnv, not a {type(env).__name__}")
    if not isinstance(env.action_space, learner.action_spaces):
        kinds = " or ".join(space.__name__ for space in learner.action_spaces)
        raise InputError(f"{algo} needs {kinds} actions, but these are {type(env.action_space).__name__}")
    if any(isinstance(layer, SubprocVecEnv) for layer in layers(env)):
        raise InputError("make_agent cannot see the shaping in other processes: use DummyVecEnv or make_vec_env")
    if not isinstance(data, Episodes | str | os.PathLike | None):
        raise InputError(f"data must be a log or its file, not a {type(data).__name__}: a guide goes in GuidedShaping")
    if settings.get("seed") is not None:
        check_count("seed", settings["seed"], low=0)
    if "n_envs" in settings:
        raise InputError("n_envs follows from the environment: pass a VecEnv, as from cgc_sb3.make_vec_env")
    tuned = _tuned_settings(algo, learner, env)
    steps = tuned.pop("steps", learner.default_steps)
    tuned.pop("weakness", None)
    values = learner.Hyperparameters.parse(tuned).for_copies(getattr(env, "num_envs", 1))
    own = inspect.signature(learner.model_class).parameters
    # A schedule or a tuple is SB3's to read, as is any argument that is no hyperparameter.
    passed = {
        name: value
        for name, value in settings.items()
        if name in own and (name not in type(values).model_fields or callable(value) or isinstance(value, tuple))
    }
    values = values.changed({name: value for name, value in settings.items() if name not in passed})
    arguments = learner.model_arguments(values, env, steps)
    arguments["policy_kwargs"] |= passed.pop("policy_kwargs", None) or {}
    arguments = {"device": "cpu"} | arguments | passed
    if arguments["device"] == "cpu":
        use_one_thread()
    for shaping in _shapings_in(env):
        if shaping.mode == "progress":  # a failure priced for a longer horizon would drown the small rewards
            shaping.set_gamma(values.gamma)
    model = learner.new_model(values, env, arguments)
    if data is not None:
        fill_buffer(model, data if isinstance(data, Episodes) else Episodes.load(data), settings.get("seed"))
    return model


def _shapings_in(env: Any) -> list[Shaping]:
    shaping = find_attribute(env, "shaping")
    if shaping is None:
        return []
    return env.get_attr("shaping") if isinstance(env, VecEnv) else [shaping]


def _tuned_settings(algo: str, learner: type[Learner], env: Any) -> dict[str, Any]:
    """What `cgc train` would look up, were it given this environment's guide and shaping."""
    specs = [spec for layer in layers(env) if (spec := own_attribute(layer, "spec")) is not None]
    spec = next((spec for spec in specs if is_ours(spec.id)), None)
    guide, shaping = find_attribute(env, "guide"), find_attribute(env, "shaping")
    guide_name = "task" if find_attribute(env, "machine") else "none"
    if getattr(guide, "has_subgoals", False):
        guide_name = getattr(guide, "kind", "branching")
    task = spec and spec.kwargs.get("task")
    case = {
        "algo": [algo, learner.family],
        "guide": [guide_name],
        "shaping": [getattr(shaping, "mode", "none")],
        "task": task if isinstance(task, list) else [task],
        "team": [has_teammates(env)],
        "hidden": [hasattr(guide, "posterior")],
        "continuous": [guide is not None and guide.positions.is_binned],
    }
    tuned = tuned_for(spec.id if spec else "").settings(case)
    if getattr(shaping, "mode", "progress") != "progress":  # such a shaping holds for its own discount alone
        tuned["gamma"] = shaping.gamma
    return tuned
