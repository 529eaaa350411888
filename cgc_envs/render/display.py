"""What an environment holds in order to render. pygame loads only when a picture is first needed."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from cgc_envs.arrays import Memo
from cgc_envs.guidance.follower import Caption
from cgc_envs.guidance.guide import Guide
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions
from cgc_envs.render.caption import Narrator
from cgc_envs.render.scene import Scene
from cgc_envs.render.text import draw_text
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Sprite, World

if TYPE_CHECKING:
    from cgc_envs.render.painter import Painter
    from cgc_envs.render.window import Window

RENDER_MODES = ("human", "rgb_array", "ansi")
FRAMES_PER_SECOND = 8


class Display:
    def __init__(self, world: World[Any], propositions: Propositions, mode: str) -> None:
        self.world, self.propositions, self.mode = world, propositions, mode
        self.reveals = True
        """Whether things in rooms out of view are drawn dimly, or not at all."""
        self._narrator: Narrator | None = None
        self._scene: Scene | None = None
        self._sprites, self._names = Memo(self._list_sprites), Memo(self._list_names)
        self._painter: Painter | None = None
        self._window: Window | None = None

    def follow(self, subject: RewardMachine | Guide) -> None:
        """Show this machine or guide in the side panel. A guide from data says most, so it stays."""
        if isinstance(subject, Guide) or self._narrator is None or not self._narrator.guide.has_subgoals:
            self._narrator = Narrator(subject, self.propositions)

    def _list_sprites(self, key: tuple[Hashable, frozenset[str] | None]) -> tuple[Sprite, ...]:
        shared, rooms = key
        sprites = self.world.sprites(shared)
        return tuple(s for s in sprites if rooms is None or not s.hidden or self.world.grid.rooms[s.cell] in rooms)

    def _list_names(self, labels: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(name for name, bit in self.propositions.bits.items() if any(mask & bit for mask in labels))

    def update(
        self, cells: Sequence[Cell], shared: Hashable, labels: Sequence[int], observations: Sequence[Any], fresh: bool
    ) -> None:
        rooms = frozenset(map(self.world.grid.rooms.__getitem__, cells))
        self._scene = Scene(
            tuple(cells),
            self._sprites[shared, None if self.reveals else rooms],
            rooms,
            self._names[tuple(labels)],
            self._narrator.read(labels, observations, fresh) if self._narrator else Caption(),
            0 if fresh or self._scene is None else self._scene.step + 1,
        )
        if self.mode == "human":
            self.render()

    def render(self) -> Any:
        if self._scene is None:
            raise gym.error.ResetNeeded("there is nothing to render yet: call reset() first")
        if self.mode == "ansi":
            return draw_text(self.world.grid, self._scene)
        if self._painter is None:
            from cgc_envs.render.painter import Painter

            self._painter = Painter(self.world.grid, type(self.world).__name__, len(self._scene.agents))
        frame = self._painter.paint(self._scene)
        if self.mode == "rgb_array":
            return frame
        if self._window is None:
            from cgc_envs.render.window import Window

            self._window = Window(type(self.world).__name__, FRAMES_PER_SECOND)
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_painter": None, "_window": None}  # pygame's objects do not pickle
