"""What an environment holds in order to render. pygame loads only when a picture is first needed."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError
from cgc_envs.lookup import find_attribute
from cgc_envs.machines.propositions import Propositions
from cgc_envs.render.scene import Scene
from cgc_envs.render.style import DEFAULT_STYLE, Style
from cgc_envs.render.text import draw_text
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Sprite
from cgc_envs.wrappers.board import Board

if TYPE_CHECKING:
    from cgc_envs.render.window import Window

RENDER_MODES = ("human", "rgb_array", "ansi")
FRAMES_PER_SECOND = 8


class Display(ABC):
    """Draws one copy of a world, and beside it what the wrappers have posted on its `board`.

    :param title: The world's name.
    :param propositions: The names of its labels.
    :param mode: One of `RENDER_MODES`.
    """

    frames_per_second = FRAMES_PER_SECOND

    def __init__(self, title: str, propositions: Propositions, mode: str) -> None:
        self.title, self.propositions, self.mode = title, propositions, mode
        self.reveals = True
        """Whether things in rooms out of view are drawn dimly, or not at all."""
        self.board = Board(self._show_when_complete)
        self._posts_awaited = 0
        self._scene: Scene | None = None
        self._style = DEFAULT_STYLE
        self._painter: Any = None
        self._window: Window | None = None

    @abstractmethod
    def _text(self, scene: Scene) -> str: ...

    @abstractmethod
    def _new_painter(self, scene: Scene) -> Any:
        """Something whose `paint(scene)` gives a frame. This is where pygame loads."""

    def restyle(self, style: Style) -> None:
        self._style, self._painter = style, None

    def _enter(self, scene: Scene, labels: Sequence[int], fresh: bool) -> None:
        """The world has taken a step, or if `fresh` has been reset. `labels` are by agent."""
        self._scene = scene._replace(step=0 if fresh or self._scene is None else self._scene.step + 1)
        # The wrappers have yet to see this step. A window waits for as many posts as the step before had.
        self._posts_awaited = 1 if fresh else self.board.n_posts
        self.board.clear(new_episode=fresh)
        self.board.post_labels(self.propositions, labels)

    def _show_when_complete(self) -> None:
        if self.mode == "human" and self.board.n_posts >= self._posts_awaited:
            self.render(wait=self.board.n_posts == self._posts_awaited)

    @property
    def scene(self) -> Scene:
        """The latest step, as far as the wrappers have read it."""
        if self._scene is None:
            raise gym.error.ResetNeeded("there is nothing to render yet: call reset() first")
        return self._scene._replace(labels=self.board.labels, caption=self.board.caption)

    def render(self, wait: bool = True) -> Any:
        """Text, a frame, or None after showing the frame in a window, which keeps to its rate if it may `wait`."""
        scene = self.scene
        if self.mode == "ansi":
            return self._text(scene)
        if self._painter is None:
            self._painter = self._new_painter(scene)
        frame = self._painter.paint(scene)
        if self.mode == "rgb_array":
            return frame
        if self._window is None:
            from cgc_envs.render.window import Window

            self._window = Window(self.title, self.frames_per_second)
        self._window.show(frame, wait)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_painter": None, "_window": None}  # pygame's objects do not pickle


class GridDisplay(Display):
    """A `Display` for a world that has a `grid` and `sprites`."""

    def __init__(self, world: Any, propositions: Propositions, mode: str) -> None:
        super().__init__(type(world).__name__, propositions, mode)
        self.world, self._sprites = world, Memo(self._list_sprites)

    def _list_sprites(self, key: tuple[Hashable, frozenset[str] | None]) -> tuple[Sprite, ...]:
        shared, rooms = key
        sprites = self.world.sprites(shared)
        return tuple(s for s in sprites if rooms is None or not s.hidden or self.world.grid.rooms[s.cell] in rooms)

    def update(self, cells: Sequence[Cell], shared: Hashable, labels: Sequence[int], fresh: bool) -> None:
        """The world has taken a step, or if `fresh` has been reset. `cells` and `labels` are by agent."""
        rooms = frozenset(map(self.world.grid.rooms.__getitem__, cells))
        self._enter(Scene(tuple(cells), self._sprites[shared, None if self.reveals else rooms], rooms), labels, fresh)

    def _text(self, scene: Scene) -> str:
        return draw_text(self.world.grid, scene)

    def _new_painter(self, scene: Scene) -> Any:
        from cgc_envs.render.painter import Painter

        return Painter(self.world.grid, self.title, len(scene.agents), self._style)


def set_style(env: Any, theme: str = "dark", scale: float = 1, panel: bool = True) -> None:
    """Choose how a world's frames look from now on.

    :param env: A world with a render mode: single, vector or team, under any wrappers.
    :param theme: `dark`, or `light` for print.
    :param scale: A multiple of the usual size, from 0.1 to 10. Frames are drawn at that size, not stretched to it.
    :param panel: Whether to show the side panel.
    """
    style, displays = Style(theme, scale, panel), displays_of(env)
    if not displays:
        raise InputError("only one of our worlds that was made with a render_mode, in this process, takes a style")
    for display in displays:
        display.restyle(style)


def displays_of(env: Any) -> list[Display]:
    """Those of all the worlds in an environment; none if it does not render, or renders in its own way."""
    core = env.unwrapped
    if hasattr(core, "envs"):
        return [display for copy in core.envs for display in displays_of(copy)]
    return [display for display in find_attribute(core, "displays") or () if isinstance(display, Display)]
