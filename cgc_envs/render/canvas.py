"""The little of pygame that drawing needs. It starts neither a screen nor audio."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # the greeting would spoil --json

import numpy as np
import pygame
from PIL import Image, ImageOps

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike
from cgc_envs.render.palette import Colour

__all__ = ["load_image", "pixels", "pygame", "write"]


def write(text: str, size: int, colour: Colour) -> pygame.Surface:
    # No font is kept: anyone's pygame.quit() would leave it dangling. Callers cache the pixels.
    pygame.font.init()
    return pygame.font.Font(None, size).render(text, True, colour)


def load_image(path: PathLike, size: int) -> pygame.Surface:
    """An image file, upright and in proportion, with `size` pixels along its longer side."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"the sprite {path} cannot be read as an image: {error}") from error
    if image.mode == "I;16":  # converting would clip 16-bit grey to white
        image = image.point(lambda level: level / 256)
    is_pixel_art = max(image.size) <= 32
    resampling = Image.Resampling.NEAREST if is_pixel_art else Image.Resampling.LANCZOS
    image = ImageOps.contain(image.convert("RGBA"), (size, size), resampling)
    return pygame.image.frombytes(image.tobytes(), image.size, "RGBA")


def pixels(surface: pygame.Surface) -> Array:
    """(height, width, 3)."""
    width, height = surface.get_size()
    return np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8).reshape(height, width, 3)
