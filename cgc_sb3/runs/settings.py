"""A run's settings, and the rules for which go together."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.errors import InputError, check_choice, check_count, check_fraction
from cgc_sb3.runs.defaults import ALGORITHMS, GUIDES, SHAPINGS, default_hyperparameters

PURPOSES = ("data", "training", "validation", "evaluation")
MAX_STEPS = 10**12
MAX_SIZE = 10**8


def seed_for(purpose: str, *seeds: int) -> int:
    """Separate random streams, so that evaluation never meets the episodes that trained or chose the agent."""
    return int(np.random.SeedSequence([PURPOSES.index(purpose), *seeds]).generate_state(1)[0])


@dataclass(frozen=True)
class Settings:
    """`completed` fills in whatever is None with the best known value."""

    env: str
    algo: str = "dqn"
    steps: int | None = None
    seed: int = 0
    guide: str | None = None
    shaping: str | None = None
    counterfactual: bool = False
    agents: int | None = None
    """None for the Gymnasium environment. With a team, `steps` are joint steps."""
    env_args: dict[str, Any] = field(default_factory=dict)
    hyperparameters: dict[str, Any] = field(default_factory=dict)

    @property
    def needs_data(self) -> bool:
        return self.guide in ("linear", "branching")

    def completed(self) -> Self:
        env = full_id(self.env)
        check_choice("algorithm", self.algo, ALGORITHMS)
        check_count("seed", self.seed, low=0)
        world, task = world_of(env, **self.env_args)
        has_problem = world.problem() is not None and task is None
        guide = self.guide
        if guide is None:
            guide = (
                "none"
                if self.algo == "lrm-dqrm"
                else "branching"
                if has_problem
                else "task"
                if task or world.tasks()
                else "none"
            )
        check_choice("guide", guide, GUIDES)
        shaping = self.shaping or {"branching": "legs", "linear": "paper" if self.algo == "dqrm" else "potential"}.get(
            guide, "none"
        )
        check_choice("shaping", shaping, SHAPINGS)
        # As they will be once stored, so that a resumed run finds them unchanged.
        sequences = {name for name, value in self.env_args.items() if isinstance(value, tuple | np.ndarray)}
        env_args = self.env_args | {name: np.array(self.env_args[name]).tolist() for name in sequences}
        values = default_hyperparameters(env, self.algo, shaping)
        steps = values.pop("steps") * (2 if self.agents else 1)
        for name, value in self.hyperparameters.items():
            check_choice(f"hyperparameter of {self.algo}", name, values)
            _check_like(name, value, values[name])
        if "learning_rate" in self.hyperparameters:  # keep the shape of the decay
            values["final_learning_rate"] *= self.hyperparameters["learning_rate"] / values["learning_rate"]
        steps = check_count("steps", steps if self.steps is None else self.steps, high=MAX_STEPS)
        settings = replace(
            self,
            env=env,
            env_args=env_args,
            steps=steps,
            guide=guide,
            shaping=shaping,
            hyperparameters=values | self.hyperparameters,
        )
        settings._check_pairing(has_problem, task is not None, world.hides_state)
        return settings

    def _check_pairing(self, has_problem: bool, machine_pays: bool, hides_state: bool) -> None:
        algo, from_data = self.algo, self.needs_data
        replays = self.counterfactual and algo in ("dqn", "ddqn")
        faults = {
            f"--guide {self.guide} needs things hidden in places, which {self.env} does not have: use --guide task": (
                from_data and not has_problem
            ),
            f"--shaping {self.shaping} needs a guide": self.guide == "none" and self.shaping != "none",
            f"--shaping {self.shaping} needs subgoals, which only --guide linear and branching have": (
                not from_data and self.shaping in ("paper", "legs")
            ),
            "lrm-dqrm learns its own machine, so it takes no --guide": algo == "lrm-dqrm" and self.guide != "none",
            f"{self.env} already shows its machine, so lrm-dqrm has nothing to learn: use dqrm or q": (
                algo == "lrm-dqrm" and machine_pays
            ),
            f"{algo} needs a machine to replay steps under, so it needs a --guide": (
                (algo == "dqrm" or (algo == "q" and self.counterfactual)) and self.guide == "none" and not machine_pays
            ),
            f"{algo} is on-policy, so it cannot learn from --counterfactual experience": self.counterfactual
            and "ppo" in algo,
            f"--counterfactual replay is wrong on {self.env}, where the machine's state says something about what "
            "is hidden: use dqrm or q, which skip the impossible steps": replays and (hides_state or not machine_pays),
            "--counterfactual replay cannot recompute shaped rewards: use --shaping none, or dqrm or q": (
                replays and self.shaping != "none"
            ),
            "a team trains with dqn, ddqn, ppo or recurrent-ppo, and without --counterfactual: what a step would "
            "do under another machine state depends on the teammates": (
                self.agents is not None and (algo in ("q", "dqrm", "lrm-dqrm") or self.counterfactual)
            ),
        }
        for message, applies in faults.items():
            if applies:
                raise InputError(message)


def _check_like(name: str, value: Any, default: Any) -> None:
    if isinstance(default, list):
        if not isinstance(value, list):
            raise InputError(f"{name} must be a list such as {default}, not {value!r}")
        for size in value:
            check_count(f"each size in {name}", size, high=16_384)
    elif isinstance(default, int):
        check_count(name, value, low=0 if name == "learning_starts" else 1, high=MAX_SIZE)
    elif name not in ("initial_value", "reward_scale", "search_effort"):
        check_fraction(name, value)
    elif not isinstance(value, int | float) or not np.isfinite(value):
        raise InputError(f"{name} must be a number, not {value!r}")
