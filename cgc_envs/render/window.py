"""A window that shows frames and reads the arrow keys."""

import os

from cgc_envs.arrays import Array
from cgc_envs.render.canvas import pygame
from cgc_envs.tabular.grid import Action

ARROWS = {pygame.K_UP: Action.UP, pygame.K_RIGHT: Action.RIGHT, pygame.K_DOWN: Action.DOWN, pygame.K_LEFT: Action.LEFT}
KEYS: dict[int, Action | str] = {**ARROWS, pygame.K_SPACE: "space", pygame.K_TAB: "tab"}


class Window:
    def __init__(self, title: str, frames_per_second: int) -> None:
        pygame.display.init()  # pygame.init() would also start audio
        pygame.display.set_caption(title)
        self._clock, self._rate = pygame.time.Clock(), frames_per_second
        self.is_open = True

    @property
    def is_invisible(self) -> bool:
        """Whether SDL found no screen, and was not asked to do without one."""
        return pygame.display.get_driver() in ("dummy", "offscreen") and "SDL_VIDEODRIVER" not in os.environ

    def show(self, frame: Array, wait: bool = True) -> None:
        """Draw a frame: once the one before has had its time, or else at once."""
        if not self.is_open:
            return
        if wait:
            self._clock.tick(self._rate)
        pygame.display.init()  # another environment may have closed its window
        size = (frame.shape[1], frame.shape[0])
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        screen.blit(pygame.image.frombuffer(frame.tobytes(), size, "RGB"), (0, 0))
        pygame.display.flip()
        if wait and any(map(_asks_to_close, pygame.event.get())):
            self.close()

    def next_key(self) -> Action | str | None:
        """Wait for an arrow, "space" or "tab". None means that the window was closed."""
        pygame.key.set_repeat(220, 110)
        while True:
            event = pygame.event.wait(200)  # with a timeout, so that Ctrl-C gets through
            if _asks_to_close(event):
                return None
            if event.type == pygame.KEYDOWN and event.key in KEYS:
                return KEYS[event.key]
            pygame.display.flip()

    def poll_key(self) -> Action | str | None:
        """Wait only for the next frame, and give a key that was pressed meanwhile, or "" if none was."""
        self._clock.tick(self._rate)
        events = pygame.event.get()
        if any(map(_asks_to_close, events)):
            return None
        return next((KEYS[event.key] for event in events if event.type == pygame.KEYDOWN and event.key in KEYS), "")

    def close(self) -> None:
        self.is_open = False
        pygame.display.quit()


def _asks_to_close(event: pygame.event.Event) -> bool:
    return event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q))
