"""Craft, from Toro Icarte et al.'s work on reward machines."""

import itertools
import random
from string import ascii_lowercase

from cgc_envs.errors import InputError, at_line, check_count
from cgc_envs.files import MEGABYTE, PathLike, read_text
from cgc_envs.machines.builder import MachineBuilder
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Grid
from cgc_envs.tabular.world import Sprite
from cgc_envs.worlds.labelled_floor import LabelledFloor

WALL, START, FLOOR = "X", "A", " "
SIZE = 41
STOCK = "adf" * 5 + "bcegh" * 2
MAX_CELLS = 100_000
# Each task's chains. A letter counts once all that come before it, in any chain, have been visited.
TASKS = {
    "t10": ("acbh", "fbh"),
    "t1": ("ab",),
    "t2": ("ac",),
    "t3": ("de",),
    "t4": ("db",),
    "t5": ("ae", "fe"),
    "t6": ("abc", "dc"),
    "t7": ("acb", "fb"),
    "t8": ("ac", "fc"),
    "t9": ("aeg", "feg"),
}


class Craft(LabelledFloor):
    """Gather materials and take them to workshops, in the order that a recipe asks for.

    :Actions: up, right, down, left.
    :Observations: row, column; then the machine's state.
    :Rewards: 1 for finishing the task, which `task=` chooses from t1 to t10 (the default).
    :Episode end: the finished task, or 1,000 steps.

    :param map_seed: chooses a generated map; 0 by default.
    :param map: the path of a map file, in place of a generated map.
    :param slip: the chance that another action happens.
    """

    def __init__(self, map_seed: int | None = None, map: PathLike | None = None, slip: float = 0.0) -> None:
        if map is not None and map_seed is not None:
            raise InputError("give either map or map_seed, not both")
        self.slip = slip
        seed = 0 if map_seed is None else check_count("map_seed", map_seed, low=0)
        rows = generate_map(seed) if map is None else read_map(map)
        tiles = {(row, column): tile for row, line in enumerate(rows) for column, tile in enumerate(line)}
        self.grid = Grid((len(rows), len(rows[0])), {cell: "floor" for cell in tiles if tiles[cell] != WALL})
        self.start = next(cell for cell in tiles if tiles[cell] == START)
        self.labels = {cell: tiles[cell] for cell in self.grid.reachable(self.start) if tiles[cell].islower()}
        # Only letters within reach are labels, so a task that needs another is refused.
        self.propositions = sorted(set(self.labels.values()))
        self.observation_sizes = self.grid.shape

    def tasks(self) -> dict[str, RewardMachine]:
        return {name: _recipe(name, chains) for name, chains in TASKS.items()}

    def sprites(self, shared: None) -> list[Sprite]:
        return [Sprite(cell, "craft", letter) for cell, letter in sorted(self.labels.items())]


def _recipe(name: str, chains: tuple[str, ...]) -> RewardMachine:
    """A state is named after the letters already visited."""
    letters = sorted(set("".join(chains)))
    builder, queue = MachineBuilder("start", accepting=["done"]), [""]
    for visited in queue:
        for letter in letters:
            needed = "".join(chain.partition(letter)[0] for chain in chains if letter in chain)
            if letter in visited or not set(needed) <= set(visited):
                continue
            after = "".join(sorted(visited + letter))
            finished = len(after) == len(letters)
            builder.edge(visited or "start", "done" if finished else after, letter, reward=float(finished))
            if not finished and after not in queue:
                queue.append(after)
    return builder.build(f"the task {name}")


def generate_map(seed: int) -> list[str]:
    """The rows of an open map with the start in the middle, and the letters of `STOCK` on random cells."""
    draw = random.Random(seed).random  # the one stream that Python keeps the same in every version
    middle = (SIZE // 2, SIZE // 2)
    inside = list(itertools.product(range(1, SIZE - 1), repeat=2))
    shuffled = sorted((cell for cell in inside if cell != middle), key=lambda _: draw())
    tiles = dict.fromkeys(inside, FLOOR) | dict(zip(shuffled, STOCK)) | {middle: START}
    return ["".join(tiles.get((row, column), WALL) for column in range(SIZE)) for row in range(SIZE)]


def read_map(path: PathLike) -> list[str]:
    """The rows of a map file, checked."""
    lines = enumerate(read_text(path, MEGABYTE).split("\n"), 1)
    rows: list[str] = []
    n_starts = 0
    for number, row in ((number, line.strip()) for number, line in lines if line.strip()):
        place = at_line(str(path), number)
        rows.append(row)
        n_starts += row.count(START)
        if strange := set(row) - {WALL, START, FLOOR, *ascii_lowercase}:
            raise InputError(f"{place}unknown tile {min(strange)!r}; known: X (wall), A (start), space, a to z")
        if row[0] != WALL or row[-1] != WALL:
            raise InputError(f"{place}a row must begin and end with a wall (X)")
        if len(row) != len(rows[0]):
            raise InputError(f"{place}ragged map: this row has {len(row)} cells, the first {len(rows[0])}")
        if n_starts > 1:
            raise InputError(f"{place}a second start (A)")
        if len(rows) * len(row) > MAX_CELLS:
            raise InputError(f"{path}: more cells than the limit of {MAX_CELLS:,}")
    if not n_starts:
        raise InputError(f"{path}: the map has no start (A)")
    if set(rows[0] + rows[-1]) != {WALL}:
        raise InputError(f"{path}: the first and the last row must be walls (X); is the file cut short?")
    return rows
