"""Frames, assembled from cached tiles."""

from pathlib import Path

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.render.canvas import pixels, pygame
from cgc_envs.render.palette import INK, blend, room_colours
from cgc_envs.render.panel import Panel
from cgc_envs.render.scene import Scene
from cgc_envs.render.sprites import draw_sprite
from cgc_envs.render.style import Style
from cgc_envs.tabular.grid import OFFSETS, Cell, Grid
from cgc_envs.tabular.world import Sprite

BOARD_HEIGHT, BOARD_WIDTH, MAX_TILE, MIN_TILE = 480, 720, 128, 4
BORDER, DIMMING = 16, 0.48
Shapes = tuple[tuple[str, str, str | Path | None], ...]


class Painter:
    """Draws scenes on one grid.

    :param grid: The world's.
    :param title: The panel's heading.
    :param n_agents: How many subgoals the panel needs room for.
    :param style: The theme, the scale, and whether there is a panel.
    """

    def __init__(self, grid: Grid, title: str, n_agents: int, style: Style) -> None:
        self.grid, self.colours, self.style = grid, room_colours(list(grid.rooms.values())), style
        self._panel = Panel(title, self.colours, style)
        rows, columns = grid.shape
        self.tile = max(1, style.pixels(max(MIN_TILE, min(MAX_TILE, BOARD_HEIGHT // rows, BOARD_WIDTH // columns))))
        height, width = rows * self.tile + style.pixels(BORDER), columns * self.tile + style.pixels(BORDER)
        panel_width = 0
        if style.panel:
            height, panel_width = max(height, self._panel.height(n_agents)), self._panel.width
        self.height, self.width = whole_blocks(height), whole_blocks(width + panel_width)
        self.board_width = self.width - panel_width
        self.top, self.left = (self.height - rows * self.tile) // 2, (self.board_width - columns * self.tile) // 2
        self._tiles = Memo(self._draw_tile)
        self._floors = Memo(self._draw_floor, limit=16)
        self._shapes = Memo(_shapes_by_cell, limit=1000)

    def paint(self, scene: Scene) -> Array:
        frame = self._floors[scene.rooms_in_view].copy()
        shapes = self._shapes[scene.sprites]
        for cell in {*shapes, *scene.agents}:
            agents = (
                tuple(number for number, at in enumerate(scene.agents) if at == cell) if cell in scene.agents else ()
            )
            self._place(frame, cell, scene.rooms_in_view, shapes.get(cell, ()), agents)
        if self.style.panel:
            self._panel.paint(scene, frame[:, self.board_width :])
        return frame

    def _place(
        self, frame: Array, cell: Cell, in_view: frozenset[str], shapes: Shapes, agents: tuple[int, ...]
    ) -> None:
        row, column = cell
        room, walls = self.grid.rooms.get(cell), self.grid.thin_walls
        sides = tuple((cell, (row + down, column + right)) in walls for down, right in OFFSETS) if walls else ()
        top, left = self.top + row * self.tile, self.left + column * self.tile
        frame[top : top + self.tile, left : left + self.tile] = self._tiles[
            room, room in in_view, sides, shapes, agents
        ]

    def _draw_floor(self, in_view: frozenset[str]) -> Array:
        frame = np.full((self.height, self.width, 3), self.style.colours.background, np.uint8)
        frame[:, self.board_width :] = self.style.colours.panel
        for row, column in np.ndindex(self.grid.shape):
            self._place(frame, (row, column), in_view, (), ())
        return frame

    def _draw_tile(self, key: tuple[str | None, bool, tuple[bool, ...], Shapes, tuple[int, ...]]) -> Array:
        room, in_view, walled_sides, shapes, agents = key
        size, theme, seam = self.tile, self.style.colours, self.style.pixels(1)
        tile = pygame.Surface((size, size))
        colour = theme.wall if room is None else self.colours[room]
        tile.fill(blend(colour, INK, 0.14) if room else colour)
        tile.fill(colour, (seam, seam, size, size))
        thickness = max(1, size // 16)
        edges = [
            (0, 0, size, thickness),
            (size - thickness, 0, size, size),
            (0, size - thickness, size, size),
            (0, 0, thickness, size),
        ]
        for edge, walled in zip(edges, walled_sides):
            if walled:
                tile.fill(theme.wall, edge)
        for kind, text, image in shapes:
            tile.blit(draw_sprite(kind, text, size, image), (0, 0))
        # Agents shrink to share a cell, or to leave what lies under them in sight.
        body = round(size * (0.62 if len(agents) > 1 else 0.72 if shapes else 1))
        for place, number in enumerate(agents):
            shift = (size - body) * (place / (len(agents) - 1) if len(agents) > 1 else 0.5)
            tile.blit(draw_sprite("agent", str(number), body), (shift, shift))
        if room is None or in_view:
            return pixels(tile)
        return np.asarray(pixels(tile) * (1 - DIMMING) + np.array(theme.background) * DIMMING, np.uint8)


def whole_blocks(length: int) -> int:
    """The next multiple of 16, which video encoders need."""
    return -(-length // 16) * 16


def _shapes_by_cell(sprites: tuple[Sprite, ...]) -> dict[Cell, Shapes]:
    shapes: dict[Cell, Shapes] = {}
    for sprite in sprites:
        shapes[sprite.cell] = (*shapes.get(sprite.cell, ()), (sprite.kind, sprite.text, sprite.image))
    return shapes
