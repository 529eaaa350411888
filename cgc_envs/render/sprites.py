"""The shapes of things, drawn large on a 100 × 100 grid and then scaled down smoothly."""

import math
from collections.abc import Callable

from cgc_envs.files import PathLike
from cgc_envs.render.canvas import load_image, pygame, write
from cgc_envs.render.palette import AGENTS, BALLS, INK, NUMBERED, WHITE, Colour, blend

BODY_SHARE = 0.8
"""How much of its square an agent or a ball fills."""
WOOD, LEAF, RED = (140, 96, 60), (46, 140, 70), (214, 40, 48)
PINE, STEEL = (222, 178, 116), (215, 220, 228)
MATERIALS = {"a": WOOD, "d": LEAF, "f": (90, 100, 120), "g": (200, 140, 0), "h": (226, 50, 150)}
WORKSHOPS = {"b": (40, 110, 230), "c": (0, 140, 140), "e": RED}


class Pen:
    """Draws outlined shapes, with `scale` pixels to each unit of the grid."""

    def __init__(self, scale: int) -> None:
        self.scale = scale
        self.surface = pygame.Surface((100 * self.scale, 100 * self.scale), pygame.SRCALPHA)

    def disc(self, colour: Colour, x: float, y: float, radius: float, outline: float = 3) -> None:
        for shade, size in ((INK, radius + outline), (colour, radius)):
            pygame.draw.circle(self.surface, shade, (x * self.scale, y * self.scale), size * self.scale)

    def box(self, colour: Colour, x: int, y: int, width: int, height: int, corner: int = 4, outline: int = 3) -> None:
        for shade, margin in ((INK, outline), (colour, 0)):
            rect = [self.scale * value for value in (x - margin, y - margin, width + 2 * margin, height + 2 * margin)]
            pygame.draw.rect(self.surface, shade, rect, border_radius=(corner + margin) * self.scale)

    def shape(self, colour: Colour, *coordinates: int) -> None:
        points = [(x * self.scale, y * self.scale) for x, y in zip(coordinates[::2], coordinates[1::2])]
        pygame.draw.polygon(self.surface, colour, points)

    def text(self, text: str, x: int, y: int, size: int, colour: Colour = INK) -> None:
        letters = write(text, size * self.scale, colour)
        self.surface.blit(letters, letters.get_rect(center=(x * self.scale, y * self.scale)))

    def image(self, path: PathLike) -> None:
        picture = load_image(path, self.surface.get_width())
        self.surface.blit(picture, picture.get_rect(center=self.surface.get_rect().center))


def _tint(text: str) -> Colour:
    return NUMBERED.get(text, NUMBERED["1"])


def _agent(pen: Pen, text: str) -> None:
    pen.disc(AGENTS[int(text) % len(AGENTS)], 50, 50, 36, 4)
    for x in (37, 63):
        pen.disc(WHITE, x, 44, 10, 0)
        pen.disc(INK, x, 46, 5, 0)
    pen.box(WHITE, 40, 65, 20, 5, 2, 0)


def _key(pen: Pen, text: str) -> None:
    for x, y, width, height in ((66, 52, 7, 16), (81, 52, 7, 20), (44, 44, 46, 12)):
        pen.box(_tint(text), x, y, width, height, 2)
    pen.disc(_tint(text), 29, 50, 22)
    if text:
        pen.text(text, 29, 52, 52)
    else:
        pen.disc(INK, 27, 50, 6, 0)


def _door(pen: Pen, text: str) -> None:
    pen.box(WOOD, 4, 4, 92, 92, 6)
    for x in (33, 64):
        pen.box(blend(WOOD, INK, 0.35), x, 4, 3, 92, 0, 0)
    pen.disc((226, 200, 140), 82, 52, 5, 2)


def _open_door(pen: Pen, text: str) -> None:
    for x in (2, 88):
        pen.box(_tint(text) if text else WOOD, x, 4, 10, 92, 2, 2)


def _lock(pen: Pen, text: str) -> None:
    pen.box((215, 220, 228), 32, 16, 36, 44, 17)
    pen.box(WOOD, 43, 27, 14, 26, 7)
    pen.box(_tint(text), 24, 44, 52, 42, 6)
    pen.text(text or "•", 50, 67, 52)


def _apple(pen: Pen, text: str) -> None:
    pen.box(WOOD, 47, 12, 6, 22, 2, 2)
    for outline in (3, 0):
        for x in (39, 61):
            pen.disc(RED, x, 58, 27, outline)
    pen.shape(LEAF, 54, 26, 62, 10, 82, 8, 74, 24)
    pen.disc(blend(RED, WHITE, 0.6), 31, 48, 6, 0)


def _button(pen: Pen, text: str, colour: Colour = RED) -> None:
    pen.box((120, 126, 142), 12, 12, 76, 76, 14)
    pen.disc(colour, 50, 50, 25)
    pen.disc(blend(colour, WHITE, 0.5), 42, 41, 6, 0)


def _cookie(pen: Pen, text: str) -> None:
    pen.disc((214, 160, 92), 50, 50, 34)
    for x, y in ((38, 35), (62, 40), (46, 56), (32, 60), (62, 66)):
        pen.disc((84, 52, 36), x, y, 5, 0)


def _flag(pen: Pen, text: str) -> None:
    pen.shape(RED, 32, 12, 86, 33, 32, 54)
    pen.box(WHITE, 26, 10, 6, 78, 2)


def _plant(pen: Pen, text: str) -> None:
    for x, y in ((32, 42), (68, 42), (50, 28)):
        pen.disc(LEAF, x, y, 17)
    pen.box((196, 104, 66), 33, 58, 34, 30, 5)


def _coffee(pen: Pen, text: str) -> None:
    pen.disc(WHITE, 71, 55, 14)
    pen.disc(INK, 73, 55, 6, 0)
    pen.box(WHITE, 20, 30, 48, 52, 10)
    pen.box((104, 64, 40), 25, 35, 38, 12, 5, 0)


def _mail(pen: Pen, text: str) -> None:
    pen.box(WHITE, 14, 26, 72, 50)
    pen.shape(INK, 14, 28, 50, 60, 86, 28)
    pen.shape((226, 232, 244), 18, 27, 50, 55, 82, 27)
    pen.disc(RED, 50, 55, 6, 0)


def _office(pen: Pen, text: str) -> None:
    pen.box((120, 126, 142), 44, 56, 12, 18, 0)
    pen.box((110, 180, 250), 20, 18, 60, 40, 4, 5)
    pen.box(WOOD, 10, 74, 80, 12, 2)


def _airport(pen: Pen, text: str) -> None:
    pen.shape(WHITE, 50, 8, 56, 18, 56, 38, 90, 58, 90, 66, 56, 56, 55, 76, 66, 86, 66, 91, 50, 87,
              34, 91, 34, 86, 45, 76, 44, 56, 10, 66, 10, 58, 44, 38, 44, 18)  # fmt: skip
    pen.text(text, 14, 16, 30)


def _traveller(pen: Pen, text: str) -> None:
    x = 20 if text == "1" else 80  # side by side, as both may wait at one airport
    pen.box(_tint(text), x - 13, 62, 26, 32, 9, 2)
    pen.disc((250, 214, 180), x, 52, 10, 2)
    pen.text(text, x, 80, 32)


def _pallet(pen: Pen, text: str) -> None:
    for x in (12, 44, 76):
        pen.box(WOOD, x, 84, 12, 8, 0, 2)
    pen.box(PINE, 8, 78, 84, 6, 1, 2)


def _sign(pen: Pen, text: str) -> None:
    pen.text(text, 50, 53, 64, (84, 90, 108))


def _crate(pen: Pen, text: str) -> None:
    pen.box(WOOD, 20, 16, 60, 58, 2)
    pen.box(PINE, 28, 24, 44, 42, 0, 0)
    pen.shape(WOOD, 28, 60, 66, 23, 72, 29, 34, 66)


def _barrel(pen: Pen, text: str) -> None:
    pen.box(RED, 27, 12, 46, 62, 9)
    for y in (28, 53):
        pen.box(STEEL, 25, y, 50, 5, 2, 2)


def _tyre(pen: Pen, text: str) -> None:
    pen.disc((62, 66, 78), 50, 44, 30)
    pen.disc(STEEL, 50, 44, 15)
    pen.disc(INK, 50, 44, 4, 0)


def _craft(pen: Pen, text: str) -> None:
    """Craft's cells are tiny, so its things fill them: workshops are square, and materials round."""
    if text in WORKSHOPS:
        pen.box(WORKSHOPS[text], 0, 0, 100, 100, 10, 0)
    else:
        pen.disc(MATERIALS.get(text, INK), 50, 50, 50, 0)
    pen.text(text, 50, 50, 130, WHITE)


def _ball(pen: Pen, text: str) -> None:
    pen.disc(BALLS.get(text, WHITE), 50, 50, 37)
    pen.text(text[:1].upper(), 50, 53, 64)


def _gate(pen: Pen, text: str) -> None:
    for x in (10, 42, 74):
        pen.box(BALLS.get(text, STEEL), x, 6, 16, 88, 3, 2)


def _goal(pen: Pen, text: str) -> None:
    """In the colour of the agent with this number."""
    pen.shape(AGENTS[int(text) % len(AGENTS)], 32, 12, 86, 33, 32, 54)
    pen.box(WHITE, 26, 10, 6, 78, 2)
    pen.text(text, 62, 76, 48)


def _letter(pen: Pen, text: str) -> None:
    pen.box({"A": (255, 196, 20), "B": (134, 203, 146)}.get(text, (132, 174, 235)), 14, 14, 72, 72, 14)
    pen.text(text[:2], 50, 53, 76)


SHAPES: dict[str, Callable[[Pen, str], None]] = {
    "agent": _agent, "key": _key, "door": _door, "open door": _open_door, "lock": _lock, "apple": _apple,
    "button": _button, "pressed": lambda pen, text: _button(pen, text, (70, 190, 100)), "cookie": _cookie,
    "flag": _flag, "plant": _plant, "coffee": _coffee, "mail": _mail, "office": _office, "airport": _airport,
    "traveller": _traveller, "pallet": _pallet, "sign": _sign, "crate": _crate, "barrel": _barrel, "tyre": _tyre,
    "craft": _craft, "ball": _ball, "gate": _gate, "goal": _goal,
    "switch": lambda pen, text: _button(pen, text, BALLS.get(text, RED)),
}  # fmt: skip


def draw_sprite(kind: str, text: str, size: int, image: PathLike | None = None) -> pygame.Surface:
    """A square of `size` pixels. `Sprite` explains the other arguments."""
    pen = Pen(max(2, math.ceil(size / 64)))
    if image is not None:
        pen.image(image)
        pen.text(text, 50, 52, 52)
    elif kind in SHAPES:
        SHAPES[kind](pen, text)
    else:
        _letter(pen, text or kind)
    return pygame.transform.smoothscale(pen.surface, (size, size))
