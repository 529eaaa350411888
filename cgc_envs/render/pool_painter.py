"""Frames of a square pool in which round things lie anywhere."""

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.render.canvas import pygame
from cgc_envs.render.painter import BOARD_HEIGHT, BORDER, whole_blocks
from cgc_envs.render.palette import BALLS, POOL
from cgc_envs.render.panel import Panel
from cgc_envs.render.scene import Scene
from cgc_envs.render.sprites import BODY_SHARE, draw_sprite
from cgc_envs.render.style import Style


class PoolPainter:
    """Draws scenes whose cells are places in the pool.

    :param side: The pool's, in the units of those places.
    :param radius: That of each thing in it.
    :param title: The panel's heading.
    :param style: The theme, the scale, and whether there is a panel.
    """

    def __init__(self, side: float, radius: float, title: str, style: Style) -> None:
        pool = max(1, style.pixels(BOARD_HEIGHT))
        self._panel = Panel(title, BALLS, style) if style.panel else None
        self._scale, height = pool / side, whole_blocks(pool + style.pixels(BORDER))
        self._board_width, self._margin = height, (height - pool) // 2
        width = whole_blocks(height + (self._panel.width if self._panel else 0))
        self._empty = np.full((height, width, 3), style.colours.background, np.uint8)
        self._empty[:, height:] = style.colours.panel
        self._empty[self._margin : self._margin + pool, self._margin : self._margin + pool] = POOL
        size = max(1, round(2 * radius * self._scale / BODY_SHARE))
        self._sprites = Memo[tuple[str, str], pygame.Surface](lambda key: _on_water(draw_sprite(*key, size)))

    def paint(self, scene: Scene) -> Array:
        frame = self._empty.copy()
        surface = pygame.image.frombuffer(frame.data, frame.shape[1::-1], "RGB")
        things = [(sprite.cell, sprite.kind, sprite.text) for sprite in scene.sprites]
        for (row, column), kind, text in [*things, (scene.agents[0], "agent", "0")]:
            sprite, centre = self._sprites[kind, text], [self._margin + at * self._scale for at in (column, row)]
            surface.blit(sprite, sprite.get_rect(center=centre))
        if self._panel:
            self._panel.paint(scene, frame[:, self._board_width : self._board_width + self._panel.width])
        return frame


def _on_water(sprite: pygame.Surface) -> pygame.Surface:
    """The sprite with its soft edge blended into the pool's colour. Copying pixels is far quicker than blending."""
    opaque = pygame.image.frombytes(bytes(POOL) * sprite.get_width() * sprite.get_height(), sprite.get_size(), "RGB")
    opaque.blit(sprite, (0, 0))
    opaque.set_colorkey(POOL, pygame.RLEACCEL)
    return opaque
