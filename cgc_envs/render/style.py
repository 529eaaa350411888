"""How frames look."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from cgc_envs.errors import InputError, check_choice
from cgc_envs.render.palette import INK, Colour

MIN_SCALE, MAX_SCALE = 0.1, 10


class Theme(NamedTuple):
    """The colours that are not a room's or a thing's own."""

    background: Colour
    wall: Colour
    panel: Colour
    chip: Colour
    """Behind a label that is no room."""
    text: Colour
    faint: Colour


THEMES = {
    "dark": Theme((22, 25, 35), (44, 49, 66), (30, 34, 47), (44, 49, 66), (236, 239, 244), (140, 149, 171)),
    "light": Theme((255, 255, 255), (128, 135, 152), (245, 246, 249), (218, 222, 231), INK, (104, 112, 132)),
}


@dataclass(frozen=True)
class Style:
    """The arguments of `set_style`, checked."""

    theme: str = "dark"
    scale: float = 1
    panel: bool = True

    def __post_init__(self) -> None:
        check_choice("theme", self.theme, THEMES)
        if not isinstance(self.scale, Real) or not MIN_SCALE <= float(self.scale) <= MAX_SCALE:
            raise InputError(f"scale must be a number from {MIN_SCALE} to {MAX_SCALE}, not {self.scale!r}")
        if self.panel not in (True, False):
            raise InputError(f"panel must be True or False, not {self.panel!r}")

    @property
    def colours(self) -> Theme:
        return THEMES[self.theme]

    def pixels(self, length: float) -> int:
        """What a length at scale 1 becomes."""
        return round(length * self.scale)


DEFAULT_STYLE = Style()
