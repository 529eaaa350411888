"""One moment of an episode, as every kind of rendering needs it."""

from typing import NamedTuple

from cgc_envs.guidance.follower import Caption
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Sprite


class Scene(NamedTuple):
    agents: tuple[Cell, ...]
    sprites: tuple[Sprite, ...]
    rooms_in_view: frozenset[str] = frozenset()
    labels: tuple[str, ...] = ()
    caption: Caption = Caption()
    step: int = 0
