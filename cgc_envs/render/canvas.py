"""The little of pygame that drawing needs. It starts neither a screen nor audio."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # the greeting would spoil --json

import numpy as np
import pygame

from cgc_envs.arrays import Array
from cgc_envs.render.palette import Colour

__all__ = ["pixels", "pygame", "write"]


def write(text: str, size: int, colour: Colour) -> pygame.Surface:
    # No font is kept: anyone's pygame.quit() would leave it dangling. Callers cache the pixels.
    pygame.font.init()
    return pygame.font.Font(None, size).render(text, True, colour)


def pixels(surface: pygame.Surface) -> Array:
    """(height, width, 3)."""
    width, height = surface.get_size()
    return np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8).reshape(height, width, 3)
