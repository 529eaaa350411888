"""Floor plans."""

from collections.abc import Container, Iterable, Mapping
from enum import IntEnum
from typing import Self

Cell = tuple[int, int]


class Action(IntEnum):
    """The four moves."""

    UP = 0
    RIGHT = 1
    DOWN = 2
    LEFT = 3


OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))


class Grid:
    """The cells that can be stood on, each in a named room, with optional thin walls between them.

    :param shape: the number of rows and of columns.
    :param rooms: the room of each (row, column) that is floor. All other cells are walls.
    :param thin_walls: pairs of neighbouring cells between which nobody can pass.
    """

    def __init__(
        self, shape: tuple[int, int], rooms: Mapping[Cell, str], thin_walls: Iterable[tuple[Cell, Cell]] = ()
    ) -> None:
        self.shape = shape
        self.rooms = dict(sorted(rooms.items()))
        self.thin_walls = {pair for one, other in thin_walls for pair in ((one, other), (other, one))}
        self.neighbours = {cell: tuple(self._towards(cell, *by) for by in OFFSETS) for cell in self.rooms}
        """Where each action leads from a cell; a blocked move leads to the cell itself."""

    @classmethod
    def open(cls, rows: int, columns: int, thin_walls: Iterable[tuple[Cell, Cell]] = ()) -> Self:
        """A rectangle of floor.

        :param rows: its height.
        :param columns: its width.
        :param thin_walls: pairs of neighbouring cells between which nobody can pass.
        """
        cells = ((row, column) for row in range(rows) for column in range(columns))
        return cls((rows, columns), dict.fromkeys(cells, "floor"), thin_walls)

    @classmethod
    def from_text(cls, text: str, names: Mapping[str, str]) -> Self:
        """A floor plan drawn in letters.

        :param text: a line for each row and a character for each cell, with no spaces.
        :param names: the room that each letter stands for. Any other character is a wall.
        """
        lines = text.split()
        rooms = {
            (row, column): names[letter]
            for row, line in enumerate(lines)
            for column, letter in enumerate(line)
            if letter in names
        }
        return cls((len(lines), len(lines[0])), rooms)

    def _towards(self, cell: Cell, down: int, right: int) -> Cell:
        target = (cell[0] + down, cell[1] + right)
        return target if target in self.rooms and (cell, target) not in self.thin_walls else cell

    def reachable(self, start: Cell, blocked: Container[Cell] = ()) -> set[Cell]:
        """The cells that can be walked to.

        :param start: where the walk begins.
        :param blocked: cells that it may not enter.
        """
        queue, seen = [start], {start}
        for cell in queue:
            for target in self.neighbours[cell]:
                if target not in seen and target not in blocked:
                    seen.add(target)
                    queue.append(target)
        return seen
