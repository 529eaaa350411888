"""The floor plan of Cookie and 2-Keys, from Toro Icarte et al., 2019 (LRM)."""

from collections.abc import Container

from cgc_envs.tabular.grid import Grid

ROOMS = {"n": "north", "s": "south", "e": "east", "h": "hall"}
START = (8, 2)
SPOTS = {"north": ((1, 1), (1, 3)), "south": ((15, 1), (15, 3))}
PLAN = """
###############
#nnn###########
#nnn###########
#nnn###########
##n############
##h############
##h#####e|e|ee#
##h#####e|e|ee#
##hhhhheeeeeee#
##h#####e|e|ee#
##h#####e|e|ee#
##h############
##s############
#sss###########
#sss###########
#sss###########
###############
"""


def floor_plan(inner_walls: bool) -> Grid:
    return Grid.from_text(PLAN, ROOMS if inner_walls else {**ROOMS, "|": "east"})


def filled_spots(room: str, filled: Container[object]) -> tuple[bool, ...]:
    """Whether the room's left and right spots hold something."""
    return tuple(spot in filled for spot in SPOTS[room]) if room in SPOTS else (False, False)
