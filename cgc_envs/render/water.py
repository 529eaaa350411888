"""Drawing Water. Its scenes give places in the world's own units, from the top left."""

from typing import Any

from cgc_envs.arrays import Array
from cgc_envs.machines.propositions import Propositions
from cgc_envs.render.display import Display
from cgc_envs.render.scene import Scene
from cgc_envs.render.text import draw_text
from cgc_envs.tabular.grid import Grid
from cgc_envs.tabular.world import Sprite
from cgc_envs.worlds.water import COLOURS
from cgc_envs.worlds.water_dynamics import BALLS_PER_COLOUR, RADIUS, SIDE

TEXT_CELLS = 20


class WaterDisplay(Display):
    frames_per_second = 20

    def __init__(self, propositions: Propositions, mode: str) -> None:
        super().__init__("Water", propositions, mode)

    def move(self, bodies: Array, labels: int, fresh: bool) -> None:
        """The world has taken a step, or if `fresh` has been reset."""
        agent, *balls = ((round(SIDE - y), round(x)) for x, y in bodies[:2].T.tolist())
        sprites = (Sprite(place, "ball", COLOURS[ball // BALLS_PER_COLOUR]) for ball, place in enumerate(balls))
        self._enter(Scene((agent,), tuple(sprites)), [labels], fresh)

    def _text(self, scene: Scene) -> str:
        def cell(place: tuple[int, int]) -> tuple[int, int]:
            return int(place[0] * TEXT_CELLS / SIDE), int(place[1] * TEXT_CELLS / SIDE)

        sprites = tuple(sprite._replace(cell=cell(sprite.cell)) for sprite in scene.sprites)
        coarse = scene._replace(agents=tuple(map(cell, scene.agents)), sprites=sprites)
        return draw_text(Grid.open(TEXT_CELLS, TEXT_CELLS), coarse)

    def _new_painter(self, scene: Scene) -> Any:
        from cgc_envs.render.pool_painter import PoolPainter

        return PoolPainter(SIDE, RADIUS, self.title, self._style)
