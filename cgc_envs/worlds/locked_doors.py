"""Locked-Doors, the paper's case study."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

from cgc_envs.errors import InputError
from cgc_envs.files import PathLike
from cgc_envs.guidance.inference.problem import Problem, Thing
from cgc_envs.machines.builder import MachineBuilder
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World
from cgc_envs.worlds.locked_doors_files import (
    DEFAULT_LAYOUTS,
    DEFAULT_MAP,
    LAYOUTS,
    PLACES,
    ROOMS,
    DoorsMap,
    Layout,
    check_layout,
    read_layouts,
)

LYING, CARRIED, USED = range(3)
FLAGS = ("has_key1", "has_key2", "sees_key1", "sees_key2", "sees_apple", "sees_lock1", "sees_lock2")
EVENTS = {"1": "got_key1", "2": "got_key2", "A": "opened_door1", "B": "opened_door2", "a": "ate_apple"}


class Rooms(NamedTuple):
    layout: Layout  # drawn at reset, but with no effect until the button is pressed
    pressed: bool = False
    keys: tuple[int, ...] = (LYING, LYING)
    eaten: bool = False

    def with_key(self, key: int, status: int) -> "Rooms":
        return self._replace(keys=(*self.keys[:key], status, *self.keys[key + 1 :]))


class LockedDoors(World[Rooms]):
    """Press the button, find two keys, open two doors and eat the apple.

    :Actions: up, right, down, left.
    :Observations: row, column, has key 1, has key 2, and whether this room shows key 1, key 2, the apple,
        lock 1 and lock 2.
    :Rewards: 1 for the apple.
    :Episode end: the apple, or 1,000 steps.
    :Reset options: `{"layout": {"apple": "red", "key1": "green", "key2": "blue"}}` fixes the draw.

    :param slip: the chance that another action happens.
    :param map: the path of a map file; docs/worlds.md gives the format.
    :param layouts: the path of a CSV file with the layouts' probabilities.
    """

    propositions = (*ROOMS.values(), "button", *FLAGS[2:], *FLAGS[:2], *EVENTS.values())

    def __init__(self, slip: float = 0.05, map: PathLike | None = None, layouts: PathLike | None = None) -> None:
        self.slip = slip
        self.map = DoorsMap(DEFAULT_MAP if map is None else map)
        self.grid, self.start = self.map.grid, self.map.start
        self.observation_sizes = (*self.grid.shape, *[2] * len(FLAGS))
        listed = read_layouts(DEFAULT_LAYOUTS if layouts is None else layouts)
        self._chances = {}
        for layout in LAYOUTS:
            if (fault := self.map.fault(layout)) is None:
                self._chances[layout] = listed.get(layout, 0.0)
            elif listed.get(layout):
                raise InputError(f"{self.map.source}: {fault}")
        self._tiles = {cell: tile for (_, tile), cell in self.map.spots.items()}

    def initial(self) -> dict[Rooms, float]:
        return {Rooms(layout): chance for layout, chance in self._chances.items()}

    def move(self, cell: Cell, shared: Rooms, action: int) -> tuple[Outcome[Rooms]]:
        target = self.grid.neighbours[cell][action]
        if (tile := self._tiles.get(target)) is None:
            return ((1.0, target, shared, 0.0, False),)
        room = self.grid.rooms[target]
        if tile == "P":
            shared = shared._replace(pressed=True)
        elif tile in "AB":
            key = "AB".index(tile)
            if room != shared.layout.apple or shared.keys[key] == LYING:
                target = cell
            else:
                shared = shared.with_key(key, USED)
        elif tile in "12" and self._lies_in(room, shared, int(tile) - 1):
            shared = shared.with_key(int(tile) - 1, CARRIED)
        elif tile == "a" and shared.pressed and room == shared.layout.apple:
            return ((1.0, target, shared._replace(eaten=True), 1.0, True),)
        return ((1.0, target, shared, 0.0, False),)

    @staticmethod
    def _lies_in(room: str, shared: Rooms, key: int) -> bool:
        return shared.pressed and shared.keys[key] == LYING and shared.layout[1 + key] == room

    def observe(self, cell: Cell, shared: Rooms) -> Observation:
        room, (key1, key2) = self.grid.rooms[cell], shared.keys
        locked_in = shared.pressed and room == shared.layout.apple
        return (
            *cell,
            *(key1 == CARRIED, key2 == CARRIED),
            *(self._lies_in(room, shared, 0), self._lies_in(room, shared, 1)),
            *(locked_in and not shared.eaten, locked_in and key1 != USED, locked_in and key2 != USED),
        )

    def label(self, before: Observation | None, after: Observation) -> list[str]:
        cell = (after[0], after[1])
        flags = list(compress(FLAGS, after[2:]))
        labels = [self.grid.rooms[cell], *flags]
        if cell == self.map.button:
            labels.append("button")
        if before is not None and before[2:] != after[2:]:
            earlier = set(compress(FLAGS, before[2:]))
            gained, lost = set(flags) - earlier, earlier - set(flags)
            labels += (f"got_key{key}" for key in "12" if f"has_key{key}" in gained)
            labels += (f"opened_door{key}" for key in "12" if f"has_key{key}" in lost)
            if "sees_apple" in lost and self._tiles.get(cell) == "a":
                labels.append("ate_apple")
        return labels

    def tasks(self) -> dict[str, RewardMachine]:
        """Every order of events that the map allows. A state is named after the tiles already dealt with."""
        rooms = [room for room in PLACES if (room, "a") in self.map.spots]
        reach = {(room, doors): self.map.within_reach(room, doors) for room in rooms for doors in ("", "A", "B", "AB")}
        builder, queue = MachineBuilder("start", accepting=["done"]), [""]
        for done in queue:
            doors = "".join(door for door in "AB" if door in done)
            for tile, event in EVENTS.items():
                allowed = [room for room in rooms if tile in "12" or tile in reach[room, doors]]
                if tile in done or not allowed or {"A": "1", "B": "2"}.get(tile, "") not in done:
                    continue
                after = "".join(sorted(done + tile))
                where = f" and ({' or '.join(allowed)})" if allowed != rooms else ""
                builder.edge(_state_name(done), _state_name(after), event + where, reward=float(tile == "a"))
                if tile != "a" and after not in queue:
                    queue.append(after)
        return {"apple": builder.build()}

    def problem(self) -> Problem:
        things = (
            Thing("apple", ("opened_door1", "opened_door2", "ate_apple"), "sees_apple"),
            Thing("key1", ("got_key1",), "sees_key1"),
            Thing("key2", ("got_key2",), "sees_key2"),
        )
        places = tuple(room for room in PLACES if room in self.grid.rooms.values())
        return Problem(self.tasks()["apple"], things, places, start="button", position=(0, 1))

    def choose(self, options: Mapping[str, Any]) -> Rooms | None:
        if (rooms := options.get("layout")) is None:
            return None
        if not isinstance(rooms, Mapping):
            raise InputError(f"a layout must map apple, key1 and key2 to rooms, not {rooms!r}")
        layout = check_layout(dict(rooms))
        if layout not in self._chances:
            raise InputError(f"{self.map.source}: {self.map.fault(layout)}")
        return Rooms(layout)

    def sprites(self, shared: Rooms) -> Iterator[Sprite]:
        yield Sprite(self.map.button, "pressed" if shared.pressed else "button")
        for cell, key in self.map.doors.items():
            locked_in = shared.pressed and self.grid.rooms[cell] == shared.layout.apple
            if locked_in and shared.keys[key] == USED:
                yield Sprite(cell, "open door", str(key + 1))
            else:
                yield Sprite(cell, "door")
                if locked_in:
                    yield Sprite(cell, "lock", str(key + 1), hidden=True)
        for key, room in enumerate(shared.layout[1:]):
            if self._lies_in(room, shared, key):
                yield Sprite(self.map.spots[room, str(key + 1)], "key", str(key + 1), hidden=True)
        if shared.pressed and not shared.eaten:
            yield Sprite(self.map.spots[shared.layout.apple, "a"], "apple", hidden=True)

    def landmarks(self) -> Iterable[Cell]:
        return self._tiles

    def signature(self) -> Hashable:
        return self.map.text, tuple(self._chances.items())


def _state_name(done: str) -> str:
    words = {"1": "key1", "2": "key2", "A": "door1", "B": "door2"}
    return "done" if "a" in done else "_".join(words[tile] for tile in done) or "start"
