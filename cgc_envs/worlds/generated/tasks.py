"""Random tasks: a formula, with costs, bonuses and other endings."""

import itertools
import random
from collections.abc import Collection

from cgc_envs.machines.builder import MachineBuilder
from cgc_envs.machines.machine import RewardMachine

FORMULAS = (
    "F a",
    "F(a & F b)",
    "F a & F b",
    "F(a & F(b & F c))",
    "F((a | b) & F c)",
    "!a U (b & F a)",
    "(!c U a) & F b",
    "F(a & F b) | F c",
    "F(a & (!b U c))",
    "F(a & F(b & F a))",
    "(!a U b) | F(a & F c)",
)
GOALS = ("a", "b", "c")
LABELS = (*GOALS, "hazard", "toll", "bonus", "exit", "key")


def random_task(rng: random.Random, features: Collection[str]) -> RewardMachine:
    """A task for a world with these features, on whose cells at most one label holds."""
    formula = f"({rng.choice(FORMULAS)})" + (" & G !hazard" if "hazards" in features else "")
    logic = RewardMachine.from_ltl(formula)
    prize = rng.choice([1.0, 1.0, 10.0, 100.0])
    step_cost = prize * rng.choice([0.002, 0.01]) if "step cost" in features else 0.0
    toll = prize * rng.choice([0.02, 0.1, 0.3])
    bonus = prize * rng.choice([0.1, 0.5, 2.0])
    exit_pay = prize * rng.choice([0.1, 0.6, 1.5])

    def name(state: str, has_bonus: bool) -> str:
        return f"{state}_rich" if has_bonus and state not in logic.terminal else state

    builder = MachineBuilder(
        logic.definition.initial, accepting=logic.accepting, failing=logic.failing, default_reward=-step_cost
    )
    open_states = [state for state in logic.states if state not in logic.terminal]
    for state, has_bonus in itertools.product(open_states, [False, True] if "bonus" in features else [False]):
        source = name(state, has_bonus)
        for label in logic.propositions:
            target, paid, _ = logic.step(state, [label])
            if target != state:
                builder.edge(source, name(str(target), has_bonus), label, prize * paid - step_cost)
        if "tolls" in features:
            builder.edge(source, source, "toll", -toll - step_cost)
        if "bonus" in features and not has_bonus:
            builder.edge(source, name(state, True), "bonus", bonus - step_cost)
        if "exit" in features:
            builder.edge(source, min(logic.accepting), "exit", exit_pay - step_cost)
    return builder.build()
