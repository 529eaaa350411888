"""Office, from Toro Icarte et al.'s work on reward machines."""

from cgc_envs.machines.builder import MachineBuilder
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Grid
from cgc_envs.tabular.world import Sprite
from cgc_envs.worlds.labelled_floor import LabelledFloor

THINGS = {
    (7, 1): "a",
    (1, 1): "b",
    (1, 10): "c",
    (7, 10): "d",
    (4, 7): "mail",
    (4, 4): "office",
    **dict.fromkeys([(6, 8), (2, 3)], "coffee"),
    **dict.fromkeys([(7, 4), (7, 7), (1, 4), (1, 7), (4, 1), (4, 10)], "plant"),
}
WALLS = [
    *(((row, column), (row, column + 1)) for column in (2, 5, 8) for row in range(9) if row not in (1, 7)),
    *(((2, column), (3, column)) for column in range(12) if column not in (1, 4, 7, 10)),
    *(((5, column), (6, column)) for column in range(12) if column not in (1, 10)),
]
# Each task's moves, as "from label to".
TASKS = {
    "coffee-and-mail": "start coffee coffee, start mail mail, coffee mail both, mail coffee both, both office done",
    "coffee": "start coffee coffee, coffee office done",
    "mail": "start mail mail, mail office done",
    "patrol": "start a a, a b b, b c c, c d done",
}


class Office(LabelledFloor):
    """Run errands in an office without stepping on a plant.

    :Actions: up, right, down, left.
    :Observations: row, column; then the machine's state.
    :Rewards: 1 for finishing the task, which `task=` chooses from coffee-and-mail, coffee, mail and patrol.
    :Episode end: the finished task, a plant, or 1,000 steps.

    :param slip: the chance that another action happens.
    """

    grid = Grid.open(9, 12, WALLS)
    start = (7, 2)
    propositions = ("a", "b", "c", "d", "mail", "coffee", "office", "plant")
    observation_sizes = (9, 12)
    labels = THINGS

    def __init__(self, slip: float = 0.0) -> None:
        self.slip = slip

    def tasks(self) -> dict[str, RewardMachine]:
        return {name: _errand([move.split() for move in moves.split(",")]) for name, moves in TASKS.items()}

    def sprites(self, shared: None) -> list[Sprite]:
        return [Sprite(cell, name, name if len(name) == 1 else "") for cell, name in THINGS.items()]


def _errand(moves: list[list[str]]) -> RewardMachine:
    builder = MachineBuilder("start", accepting=["done"], failing=["trampled"])
    for state in dict.fromkeys(source for source, _, _ in moves):
        builder.edge(state, "trampled", "plant")
    for source, label, target in moves:
        builder.edge(source, target, label, reward=float(target == "done"))
    return builder.build()
