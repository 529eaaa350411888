"""Random floor plans."""

import random

from cgc_envs.tabular.grid import Cell, Grid


def random_grid(rng: random.Random, smallest: int = 4, largest: int = 9) -> Grid:
    """A connected floor, with some cells walled up and some thin walls."""
    shape = rng.randint(smallest, largest), rng.randint(smallest + 1, largest + 1)
    cells = [(row, column) for row in range(shape[0]) for column in range(shape[1])]
    while True:
        solid_share = rng.choice([0.0, 0.1, 0.2])
        thin_share = rng.choice([0.0, 0.1, 0.2])
        floor = [cell for cell in cells if rng.random() >= solid_share]
        pairs = [((row, column), other) for row, column in floor for other in ((row + 1, column), (row, column + 1))]
        thin_walls = [pair for pair in pairs if rng.random() < thin_share]
        grid = Grid(shape, dict.fromkeys(floor, "floor"), thin_walls)
        reached = grid.reachable(rng.choice(floor))
        if len(reached) >= 0.7 * len(cells):
            return Grid(shape, dict.fromkeys(reached, "floor"), thin_walls)


def shortest_way(grid: Grid, start: Cell, end: Cell) -> list[Cell]:
    """The cells between two others, on a shortest walk."""
    came_from = {start: start}
    queue = [start]
    for cell in queue:
        for target in grid.neighbours[cell]:
            if target not in came_from:
                came_from[target] = cell
                queue.append(target)
    way = [came_from[end]]
    while way[-1] != start:
        way.append(came_from[way[-1]])
    return way[:-1]
