"""The map and the layout probabilities of Locked-Doors, read from files and checked."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

from cgc_envs.errors import InputError, at_line, unknown
from cgc_envs.files import MEGABYTE, PathLike, open_table, read_text
from cgc_envs.tabular.grid import Cell, Grid

DEFAULT_MAP = Path(__file__).parent / "data" / "locked_doors.map"
DEFAULT_LAYOUTS = Path(__file__).parent / "data" / "locked_doors_layouts.csv"
PLACES = ("green", "red", "blue")
ROOMS = {name[0]: name for name in (*PLACES, "yellow", "hall")}
TILES = {"@": "start", "P": "button", "1": "key 1", "2": "key 2", "A": "door 1", "B": "door 2", "a": "apple"}
MAX_FLOOR_CELLS = 30_000
SUM_TOLERANCE = 0.01


class Layout(NamedTuple):
    apple: str
    key1: str
    key2: str


LAYOUTS = tuple(Layout(*rooms) for rooms in itertools.product(PLACES, repeat=3) if rooms[0] not in rooms[1:])


class DoorsMap:
    """A grid of tiles, an empty line, and a grid of rooms."""

    def __init__(self, path: PathLike) -> None:
        self.text, self.source = read_text(path, 4 * MEGABYTE), str(path)
        tiles, rooms = self._read_grids()
        self.spots: dict[tuple[str, str], Cell] = {}
        """The cell of each (room, tile). The start and the button are under the room ""."""
        floor: dict[Cell, str] = {}
        for row, ((tile_line, tile_row), (room_line, room_row)) in enumerate(zip(tiles, rooms)):
            for column, (tile, letter) in enumerate(zip(tile_row, room_row.lower())):
                if tile == "#":
                    continue
                if tile != "." and tile not in TILES:
                    raise self._error(tile_line, f"unknown tile {tile!r}; known: # . {' '.join(TILES)}")
                if letter not in ROOMS:
                    raise self._error(
                        room_line, f"column {column + 1} needs a room ({' '.join(ROOMS)}), not {letter!r}"
                    )
                floor[row, column] = ROOMS[letter]
                if tile != ".":
                    self._place(tile, (row, column), ROOMS[letter], tile_line)
            if len(floor) > MAX_FLOOR_CELLS:
                raise self._error(0, f"more floor cells than the limit of {MAX_FLOOR_CELLS:,}")
        for tile in "@P":
            if ("", tile) not in self.spots:
                raise self._error(0, f"the map has no {TILES[tile]} ({tile})")
        self.grid = Grid((len(tiles), len(tiles[0][1])), floor)
        self.start, self.button = self.spots["", "@"], self.spots["", "P"]
        self.doors = {cell: "AB".index(tile) for (_, tile), cell in self.spots.items() if tile in "AB"}
        self._open_floor = self.grid.reachable(self.start, self.doors)
        if self.button not in self._open_floor:
            raise self._error(0, "the button cannot be reached from the start")

    def _read_grids(self) -> list[list[tuple[int, str]]]:
        lines = [(number, line.strip()) for number, line in enumerate(self.text.split("\n"), 1)]
        grids = [list(group) for filled, group in itertools.groupby(lines, lambda x: bool(x[1])) if filled]
        rows = [line for line in lines if line[1]]
        if len(grids) > 2 and len(rows) % 2 == 0:  # stray empty lines: the grids are equally tall
            grids = [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
        if len(grids) != 2:
            raise self._error(0, "expected a grid of tiles, an empty line, and a grid of rooms")
        for number, line in rows:
            if len(line) != len(rows[0][1]):
                raise self._error(number, f"ragged map: this row has {len(line)} cells, the first {len(rows[0][1])}")
        if len(grids[0]) != len(grids[1]):
            raise self._error(0, f"{len(grids[0])} rows of tiles, but {len(grids[1])} rows of rooms")
        return grids

    def _place(self, tile: str, cell: Cell, room: str, line: int) -> None:
        if tile in "@P":
            room = ""
        elif room not in PLACES:
            raise self._error(line, f"{TILES[tile]} ({tile}) must be in the green, red or blue room, not in {room}")
        if self.spots.setdefault((room, tile), cell) != cell:
            where = f" in the {room} room" if room else ""
            raise self._error(line, f"a second {TILES[tile]} ({tile}){where}")

    def _error(self, line: int, message: str) -> InputError:
        return InputError(at_line(self.source, line) + message)

    def within_reach(self, room: str, opened: str) -> set[str]:
        """Which of the room's doors and apple (A, B, a) the agent can step on, with the `opened` doors open."""
        shut = self.doors.keys() - {self.spots.get((room, door)) for door in opened}
        floor = self.grid.reachable(self.start, shut) if opened else self._open_floor
        spots = {tile: self.spots[room, tile] for tile in "ABa" if (room, tile) in self.spots}
        return {tile for tile, cell in spots.items() if not floor.isdisjoint(self.grid.neighbours[cell])}

    def fault(self, layout: Layout) -> str | None:
        """Why the layout cannot be played on this map, if it cannot."""
        needed = [(layout.key1, "1"), (layout.key2, "2"), *((layout.apple, tile) for tile in "ABa")]
        for room, tile in needed:
            if (room, tile) not in self.spots:
                return f"the {room} room has no {TILES[tile]} ({tile})"
        for room, tile in needed[:2]:
            if self.spots[room, tile] not in self._open_floor:
                return f"{TILES[tile]} in the {room} room is unreachable from the start"
        if "a" not in self.within_reach(layout.apple, "AB"):
            return f"the apple in the {layout.apple} room is unreachable, even with both doors open"
        if any(self.grid.rooms[cell] != layout.apple for cell in self.grid.neighbours[self.spots[layout.apple, "a"]]):
            return f"the apple in the {layout.apple} room touches another room, so it could be eaten unseen"
        return None


def check_layout(rooms: dict[str, object]) -> Layout:
    if sorted(rooms) != sorted(Layout._fields):
        raise InputError(f"a layout needs exactly apple, key1 and key2, not {', '.join(map(str, rooms))}")
    layout = Layout(*(str(rooms[thing]).strip().lower() for thing in Layout._fields))
    for room in layout:
        if room not in PLACES:
            raise InputError(unknown("room", room, PLACES))
    if layout not in LAYOUTS:
        raise InputError(f"a key cannot be in the apple's room ({layout.apple})")
    return layout


def read_layouts(path: PathLike) -> dict[Layout, float]:
    """The probability of each listed layout. A sum within rounding of 1 is scaled to 1."""
    chances: dict[Layout, float] = {}
    with open_table(path, (*Layout._fields, "probability"), MEGABYTE) as (names, rows, above):
        columns = [name.lower() for name in names]
        for row in rows:
            if not "".join(row).strip():
                continue
            try:
                if len(row) < len(columns) - columns.count("") or "".join(row[len(columns) :]).strip():
                    raise InputError(f"{len(row)} cells, but the header has {len(columns)}")
                cells = dict(itertools.zip_longest(columns, row, fillvalue=""))
                layout = check_layout({thing: cells[thing] for thing in Layout._fields})
                if layout in chances:
                    raise InputError(f"the layout {', '.join(layout)} is listed twice")
                chances[layout] = _read_probability(cells["probability"])
            except InputError as error:
                raise InputError(at_line(str(path), above + rows.line_num) + str(error)) from None
    total = sum(chances.values())
    if abs(total - 1) > SUM_TOLERANCE + 1e-9:
        raise InputError(f"{path}: the probabilities sum to {total:.4g}, not 1")
    return {layout: chance / total for layout, chance in chances.items()}


def _read_probability(text: str) -> float:
    # A comma can only be a decimal mark here, since no probability has thousands.
    match = re.fullmatch(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)", text.strip().replace(",", "."))
    if not match or (chance := float(match[1]) / (100 if match[2] else 1)) > 1:
        raise InputError(f"a probability must be a number from 0 to 1, not {text!r}")
    return chance
