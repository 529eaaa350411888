"""Water, the continuous world of Toro Icarte et al.'s work on reward machines: its arguments and its tasks."""

from functools import cache

from cgc_envs.errors import InputError, check_count
from cgc_envs.machines.machine import RewardMachine

COLOURS = ("red", "green", "blue", "yellow", "cyan", "magenta")
# Each task's chains, which may be interleaved in any order.
TASKS = {
    "t1": ["red green"],
    "t2": ["blue yellow"],
    "t3": ["cyan magenta"],
    "t4": ["red green", "blue yellow"],
    "t5": ["blue yellow", "cyan magenta"],
    "t6": ["red green", "cyan magenta"],
    "t7": ["red green", "blue yellow", "cyan magenta"],
    "t8": ["red green blue", "yellow cyan magenta"],
}
STRICT_TASKS = {"t9": "red green blue", "t10": "yellow cyan magenta"}


class Water:
    """Steer among twelve drifting balls, and touch their colours in the order that a task asks for.

    :Actions: none, up, right, down, left; or with `continuous`, a thrust from -1 to 1 to the right and upwards.
    :Observations: position, velocity, and each ball's relative position and velocity; then the machine's state.
    :Rewards: 1 for finishing the task, which `task=` chooses from t1 (the default) to t10.
    :Episode end: the finished task, a wrong touch in t9 or t10, or 600 steps.

    :param continuous: whether an action is a thrust.
    :param start_seed: fixes where everything starts. By default each reset draws that anew.
    """

    propositions = COLOURS
    pays_by_machine = True

    def __init__(self, continuous: bool = False, start_seed: int | None = None) -> None:
        if continuous not in (False, True):
            raise InputError(f"continuous must be True or False, not {continuous!r}")
        self.continuous = bool(continuous)
        self.start_seed = None if start_seed is None else check_count("start_seed", start_seed, low=0)

    def tasks(self) -> dict[str, RewardMachine]:
        return dict(_tasks())


@cache
def _tasks() -> dict[str, RewardMachine]:
    formulas = {name: " & ".join(_in_order(chain.split()) for chain in chains) for name, chains in TASKS.items()}
    formulas |= {name: _strictly(chain.split()) for name, chain in STRICT_TASKS.items()}
    return {name: RewardMachine.from_ltl(formula) for name, formula in formulas.items()}


def _in_order(chain: list[str]) -> str:
    """Such as `F(red & X F green)`."""
    first, *rest = chain
    return f"F({first} & X {_in_order(rest)})" if rest else f"F {first}"


def _strictly(chain: list[str]) -> str:
    """No touch until the first colour alone, and from the next step on the same for the rest."""
    first, *rest = chain
    no_other = " & ".join(f"!{colour}" for colour in COLOURS if colour != first)
    then = f" & X {_strictly(rest)}" if rest else ""
    return f"((!{first} & {no_other}) U ({first} & {no_other}{then}))"
