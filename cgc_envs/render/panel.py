"""The side panel, as horizontal strips that are each drawn once and then reused."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import Belief
from cgc_envs.render.canvas import pixels, pygame, write
from cgc_envs.render.palette import INK, UNKNOWN_PLACE, Colour
from cgc_envs.render.scene import Scene
from cgc_envs.render.sprites import draw_sprite
from cgc_envs.render.style import DEFAULT_STYLE, Style

WIDTH, MARGIN = 256, 16
LINE, LABELS_HEIGHT, MIN_FONT = 26, 108, 13


class Strip:
    """A piece of the panel. Its methods take lengths at scale 1."""

    def __init__(self, style: Style, height: int, heading: str = "", width: int = WIDTH) -> None:
        self._style = style
        self.surface = pygame.Surface(self._scaled(width, height))
        self.surface.fill(style.colours.panel)
        self.text(heading.upper(), 17, style.colours.faint, MARGIN, 13)

    def _scaled(self, *lengths: float) -> list[int]:
        return [self._style.pixels(length) for length in lengths]

    def text_width(self, text: str, size: int) -> float:
        return write(text, self._style.pixels(size), INK).get_width() / self._style.scale

    def text(self, text: str, size: int, colour: Colour, x: float, y: float) -> None:
        self.surface.blit(write(text, self._style.pixels(size), colour), self._scaled(x, y))

    def fitting_size(self, text: str, size: int, room: float) -> int:
        """The largest size up to `size` at which the text fits, if a legible one does."""
        while size > MIN_FONT and self.text_width(text, size) > room:
            size -= 1
        return size

    def bar(self, colour: Colour, x: float, y: float, width: float, height: float, corner: int) -> None:
        pygame.draw.rect(self.surface, colour, self._scaled(x, y, width, height), 0, self._style.pixels(corner))

    def agent(self, number: int, x: float, y: float) -> None:
        self.surface.blit(draw_sprite("agent", str(number), self._style.pixels(22)), self._scaled(x, y))


class Panel:
    """Shows a scene's step, subgoals, labels and belief.

    :param title: Its heading.
    :param colours: Those of the rooms, by name.
    :param style: Its theme and scale.
    """

    def __init__(self, title: str, colours: dict[str, Colour], style: Style = DEFAULT_STYLE) -> None:
        self.title, self.colours, self.style = title, colours, style
        self.width = style.pixels(WIDTH)
        self._strips = Memo[tuple[Any, ...], Array](lambda key: pixels(key[0](*key[1:]).surface), limit=500)

    def height(self, n_agents: int) -> int:
        """The least that a frame should have, in pixels."""
        return self.style.pixels(380 + LINE * n_agents)

    def draw(self, scene: Scene, height: int) -> Array:
        """The panel as an image of its own."""
        area = np.full((height, self.width, 3), self.style.colours.panel, np.uint8)
        self.paint(scene, area)
        return area

    def paint(self, scene: Scene, area: Array) -> None:
        """Draw on an area that has the panel's width and colour."""
        top = 0
        for key in self._contents(scene):
            strip = self._strips[key][: len(area) - top]
            area[top : top + len(strip)] = strip
            top += len(strip)
        top, right = self.style.pixels(18), self.style.pixels(WIDTH - MARGIN)
        for digit in reversed(str(scene.step)[-6:]):
            glyph = self._strips[self._digit, digit]
            area[top : top + len(glyph), right - glyph.shape[1] : right] = glyph
            right -= glyph.shape[1]

    def _contents(self, scene: Scene) -> Iterator[tuple[Callable[..., Strip], *tuple[Any, ...]]]:
        yield (self._title,)
        if scene.caption.lines:
            yield self._subgoals, scene.caption.heading, scene.caption.lines
        yield self._labels, scene.labels
        if scene.caption.belief:
            yield self._belief, scene.caption.belief

    def _title(self) -> Strip:
        strip = Strip(self.style, 44)
        size = strip.fitting_size(self.title, 28, WIDTH - 2 * MARGIN - 40)  # the step's number goes beside it
        strip.text(self.title, size, self.style.colours.text, MARGIN, 16)
        return strip

    def _digit(self, digit: str) -> Strip:
        strip = Strip(self.style, 16, width=9)
        strip.text(digit, 22, self.style.colours.faint, 0, 1)
        return strip

    def _subgoals(self, heading: str, lines: tuple[str, ...]) -> Strip:
        strip = Strip(self.style, 32 + LINE * len(lines), heading)
        for number, line in enumerate(lines):
            strip.agent(number, MARGIN, 31 + LINE * number)
            size = strip.fitting_size(line, 24, WIDTH - MARGIN - 36)
            strip.text(line, size, self.style.colours.text, MARGIN + 30, 35 + LINE * number)
        return strip

    def _labels(self, labels: tuple[str, ...]) -> Strip:
        strip, x, y = Strip(self.style, LABELS_HEIGHT, "Labels"), float(MARGIN), 32
        for label in labels:
            width = strip.text_width(label, 19) + 14
            if x + width > WIDTH - MARGIN:
                x, y = MARGIN, y + 25
            strip.bar(self.colours.get(label, self.style.colours.chip), x, y, width, 21, corner=10)
            strip.text(label, 19, INK if label in self.colours else self.style.colours.text, x + 7, y + 4)
            x += width + 5
        return strip

    def _belief(self, belief: Belief) -> Strip:
        strip = Strip(self.style, 32 + 48 * len(belief), "Belief")
        for number, (thing, chances) in enumerate(belief):
            y, x = 32 + 48 * number, float(MARGIN)
            strip.text(thing, 20, self.style.colours.text, MARGIN, y)
            for place, chance in chances:
                width, share = chance * (WIDTH - 2 * MARGIN), f"{chance:.0%}"
                if width >= 2:
                    strip.bar(self.colours.get(place, UNKNOWN_PLACE), x, y + 17, width - 1, 20, corner=3)
                if width > 30:
                    strip.text(share, 18, INK, x + (width - 1 - strip.text_width(share, 18)) / 2, y + 22)
                x += width
        return strip
