"""The side panel, as horizontal strips that are each drawn once and then reused."""

from collections.abc import Callable, Iterator
from typing import Any

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import Belief
from cgc_envs.render.canvas import pixels, pygame, write
from cgc_envs.render.palette import FAINT, INK, PANEL, TEXT, WALL, Colour
from cgc_envs.render.scene import Scene
from cgc_envs.render.sprites import draw_sprite

WIDTH, MARGIN = 256, 16
LINE, LABELS_HEIGHT = 26, 108


def panel_height(n_agents: int) -> int:
    return 380 + LINE * n_agents


class Panel:
    def __init__(self, title: str, colours: dict[str, Colour]) -> None:
        self.title, self.colours = title, colours
        self._strips = Memo[tuple[Any, ...], Array](lambda key: pixels(key[0](*key[1:])), limit=500)

    def paint(self, scene: Scene, area: Array) -> None:
        top = 0
        for key in self._contents(scene):
            strip = self._strips[key][: len(area) - top]
            area[top : top + len(strip)] = strip
            top += len(strip)
        for place, digit in enumerate(reversed(str(scene.step)[-6:])):
            glyph = self._strips[_digit, digit]
            right = WIDTH - MARGIN - place * glyph.shape[1]
            area[18 : 18 + len(glyph), right - glyph.shape[1] : right] = glyph

    def _contents(self, scene: Scene) -> Iterator[tuple[Callable[..., pygame.Surface], *tuple[Any, ...]]]:
        yield _title, self.title
        if scene.caption.lines:
            yield _subgoals, scene.caption.heading, scene.caption.lines
        yield self._labels, scene.labels
        if scene.caption.belief:
            yield self._belief, scene.caption.belief

    def _labels(self, labels: tuple[str, ...]) -> pygame.Surface:
        strip, x, y = _strip(LABELS_HEIGHT, "Labels"), MARGIN, 32
        for label in labels:
            letters = write(label, 19, INK if label in self.colours else TEXT)
            if x + letters.get_width() + 14 > WIDTH - MARGIN:
                x, y = MARGIN, y + 25
            pygame.draw.rect(
                strip, self.colours.get(label, WALL), (x, y, letters.get_width() + 14, 21), border_radius=10
            )
            strip.blit(letters, (x + 7, y + 4))
            x += letters.get_width() + 19
        return strip

    def _belief(self, belief: Belief) -> pygame.Surface:
        strip = _strip(32 + 48 * len(belief), "Belief")
        for number, (thing, chances) in enumerate(belief):
            y, x = 32 + 48 * number, float(MARGIN)
            strip.blit(write(thing, 20, TEXT), (MARGIN, y))
            for place, chance in chances:
                width = chance * (WIDTH - 2 * MARGIN)
                if width >= 2:
                    bar = pygame.draw.rect(
                        strip, self.colours.get(place, FAINT), (x, y + 17, width - 1, 20), border_radius=3
                    )
                    if width > 30:
                        letters = write(f"{chance:.0%}", 18, INK)
                        strip.blit(letters, letters.get_rect(center=(bar.centerx, bar.centery + 1)))
                x += width
        return strip


def _strip(height: int, heading: str = "", width: int = WIDTH) -> pygame.Surface:
    strip = pygame.Surface((width, height))
    strip.fill(PANEL)
    strip.blit(write(heading.upper(), 17, FAINT), (MARGIN, 13))
    return strip


def _title(title: str) -> pygame.Surface:
    strip = _strip(44)
    strip.blit(write(title, 28, TEXT), (MARGIN, 16))
    return strip


def _digit(digit: str) -> pygame.Surface:
    strip = _strip(16, width=9)
    strip.blit(write(digit, 22, FAINT), (0, 1))
    return strip


def _subgoals(heading: str, lines: tuple[str, ...]) -> pygame.Surface:
    strip = _strip(32 + LINE * len(lines), heading)
    for number, line in enumerate(lines):
        strip.blit(draw_sprite("agent", str(number), 22), (MARGIN, 31 + LINE * number))
        strip.blit(write(line, 24, TEXT), (MARGIN + 30, 35 + LINE * number))
    return strip
