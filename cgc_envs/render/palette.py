"""Colours."""

Colour = tuple[int, int, int]

INK, WHITE, UNKNOWN_PLACE = (32, 34, 44), (255, 255, 255), (140, 149, 171)
ROOMS = {
    "green": (134, 203, 146),
    "red": (232, 140, 134),
    "blue": (132, 174, 235),
    "yellow": (240, 214, 128),
    **dict.fromkeys(("hall", "aisle", "floor", "road"), (214, 212, 205)),
}
SPARE_ROOMS = ((134, 203, 146), (240, 190, 128), (132, 174, 235), (200, 160, 226), (128, 208, 208))
AGENTS = (
    (124, 77, 255), (0, 170, 160), (255, 112, 40), (226, 50, 150),
    (40, 120, 255), (120, 170, 20), (140, 96, 70), (90, 100, 120), (200, 30, 40), (210, 170, 0),
)  # fmt: skip
POOL = (206, 226, 240)
BALLS = {
    "red": (232, 72, 72), "green": (60, 184, 90), "blue": (72, 120, 245),
    "yellow": (250, 214, 40), "cyan": (50, 220, 226), "magenta": (236, 90, 220),
}  # fmt: skip
NUMBERED = {"1": (255, 196, 20), "2": (90, 226, 250)}
"""A key, its lock and its door share a colour."""


def room_colours(rooms: list[str]) -> dict[str, Colour]:
    unnamed = sorted(set(rooms) - ROOMS.keys())
    return ROOMS | {room: SPARE_ROOMS[number % len(SPARE_ROOMS)] for number, room in enumerate(unnamed)}


def blend(colour: Colour, other: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(colour, other))
    return red, green, blue
