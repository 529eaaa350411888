"""A `TeamWorld` as arrays, by agent and cell or by the task's state. Nothing is tabulated over joint positions."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, check_choice, check_fraction
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.projection import Projection, event_moves, sound_projections
from cgc_envs.machines.propositions import Propositions
from cgc_envs.tabular.grid import Cell, Grid
from cgc_envs.tabular.tables import FAILURE, SUCCESS
from cgc_envs.tabular.team_world import STAY, Role, TeamWorld, agent_name

N_ACTIONS = STAY + 1
MAX_EVENTS = 62
NEVER = 1 << MAX_EVENTS
"""The event that opens a barred cell."""
NO_MOVE = -1


@dataclass(frozen=True, eq=False)
class SplitTables:
    """The task, whose state 0 is the initial one, and each agent's share of it."""

    projections: dict[str, Projection]
    next_states: Array
    """(states, events), or `NO_MOVE`."""
    rewards: Array
    """(states, events)."""
    endings: Array
    """By state: 0, `FAILURE` or `SUCCESS`."""
    own_states: Array
    """(states, agents): an index into the states of that agent's machine."""


@dataclass(frozen=True, eq=False)
class RoleTables:
    """Sets of events are masks over `events`."""

    machine: RewardMachine
    events: Propositions
    split: SplitTables
    cells: list[Cell]
    slip: float
    neighbours: Array
    """(cells, actions)."""
    starts: Array
    known: Array
    """By agent, the events that it knows of."""
    parts: Array
    """By agent, those in which it takes part."""
    in_place: Array
    """(agents, cells): the events that the agent does not hold up by standing there."""
    openers: Array
    """(agents, cells): the events that must have happened before it may enter."""
    lasting: int


def draw_move(
    neighbours: Array, openers: Array, slip: float, happened: int, agent: int, cell: int, action: int, uniform: float
) -> tuple[int, bool]:
    """An agent's next cell, and whether a shut gate stopped it. Python runs this, and numba compiles it."""
    if uniform < slip and action != STAY:
        action = (action + (1 if 2 * uniform < slip else 3)) % 4
    target = neighbours[cell, action]
    is_shut = openers[agent, target] & ~happened != 0
    return cell if is_shut else target, is_shut


def compile_roles(world: TeamWorld) -> RoleTables:
    if not isinstance(world.grid, Grid) or not all(isinstance(role, Role) for role in world.roles):
        raise InputError("a team world needs a `grid` that is a Grid, and `roles` that is a list of Role")
    machine, roles, cells = world.task(), world.roles, list(world.grid.rooms)
    events, numbers = machine.propositions, {cell: number for number, cell in enumerate(cells)}
    if len(events) > MAX_EVENTS:
        raise InputError(f"a team's task may have at most {MAX_EVENTS} events")
    known = tuple((*role.parts, *role.hears) for role in roles)
    split, parts = _split(machine, known), np.array([events.mask(role.parts) for role in roles])
    if idle := sorted(events.names(~np.bitwise_or.reduce(parts))):
        raise InputError(f"no role takes part in {idle[0]}, so nothing can make it happen")

    def numbered(places: Collection[Cell]) -> list[int]:
        if strange := [cell for cell in places if cell not in numbers]:
            raise InputError(f"a role names {strange[0]!r}, which is not a cell of the grid")
        return [numbers[cell] for cell in places]

    in_place, openers = np.repeat(~parts[:, None], len(cells), axis=1), np.zeros((len(roles), len(cells)), np.int64)
    for agent, role in enumerate(roles):
        for event, places in role.parts.items():
            in_place[agent, numbered(places)] |= events.bits[event]
        for event, places in role.gates.items():
            check_choice(f"event of {agent_name(agent)}", event, known[agent])
            openers[agent, numbered(places)] |= events.bits[event]
        openers[agent, numbered(role.barred)] = NEVER
    return RoleTables(
        machine=machine,
        events=events,
        split=split,
        cells=cells,
        slip=check_fraction("slip", world.slip),
        neighbours=np.array([numbered([*world.grid.neighbours[cell], cell]) for cell in cells]),
        starts=np.array(numbered([role.start for role in roles])),
        known=np.array(list(map(events.mask, known))),
        parts=parts,
        in_place=in_place,
        openers=openers,
        lasting=events.mask(world.lasting),
    )


@lru_cache(maxsize=4)
def _split(machine: RewardMachine, known: tuple[tuple[str, ...], ...]) -> SplitTables:
    if machine.reward_functions or machine.definition.default_reward:
        raise InputError("a team world's task pays only numbers on its edges: it takes no function and no `default`")
    projections = sound_projections(machine, {agent_name(agent): events for agent, events in enumerate(known)})
    moves, columns = event_moves(machine), {event: column for column, event in enumerate(machine.propositions)}
    numbers = {state: number for number, state in enumerate(moves)}
    next_states, rewards = np.full((len(moves), len(columns)), NO_MOVE), np.zeros((len(moves), len(columns)))
    for state, ways in moves.items():
        for event, target in ways.items():
            entry = numbers[state], columns[event]
            next_states[entry], rewards[entry] = numbers[target], machine.step(state, event)[1]
    ending_of = dict.fromkeys(machine.accepting, SUCCESS) | dict.fromkeys(machine.failing, FAILURE)
    endings = [ending_of.get(state, 0) for state in moves]
    own = [[share.machine.states.index(share.state_of[state]) for share in projections.values()] for state in moves]
    return SplitTables(projections, next_states, rewards, np.array(endings), np.array(own))
