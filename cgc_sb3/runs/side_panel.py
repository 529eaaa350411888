"""Our side panel beside the frames of an environment that draws itself."""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from cgc_envs.errors import InputError
from cgc_envs.lookup import find_attribute
from cgc_envs.render.panel import Panel
from cgc_envs.render.scene import Scene
from cgc_envs.render.style import Style
from cgc_envs.wrappers.board import Board
from cgc_envs.wrappers.info import LABELS, Info


class SidePanel(gym.vector.VectorWrapper):
    """Renders the environment's own frame, and beside it the step, the labels and the guide's caption.

    :param env: From `EnvStack.batch(1, "rgb_array")`, which gives it a board for the wrappers to post on.
    :param title: The panel's heading.
    :param style: The panel's theme, whether there is one, and the scale of both parts.
    """

    def __init__(self, env: Any, title: str, style: Style) -> None:
        super().__init__(env)
        self._title, self._style, self._panel = title, style, Panel(title, {}, style)
        self._board: Board = find_attribute(env, "boards")[0]
        self._propositions, self._steps = find_attribute(env, "propositions"), 0

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._board.clear(new_episode=True)
        obs, info = self.env.reset(seed=seed, options=options)
        self._note(info, 0)
        return obs, info

    def step(self, actions: Any) -> Any:
        self._board.clear(new_episode=False)
        result = self.env.step(actions)
        self._note(result[-1], self._steps + 1)
        return result

    def _note(self, info: Info, steps: int) -> None:
        self._steps = steps
        if self._propositions is not None:
            self._board.post_labels(self._propositions, info[LABELS].tolist())

    def render(self) -> Any:
        try:
            (frame,) = self.env.render() or [None]
        except NotImplementedError:
            frame = None
        if not isinstance(frame, np.ndarray):
            raise InputError(f"{self._title} draws nothing in the render mode rgb_array, so it cannot be watched")
        image, height = Image.fromarray(frame.astype(np.uint8)).convert("RGB"), self._style.pixels(len(frame))
        if self._style.panel:
            height = max(height, self._panel.height(self.num_envs))
        size = max(1, round(image.width * height / image.height)), max(1, height)
        parts = [np.asarray(image.resize(size, Image.Resampling.NEAREST))]
        if self._style.panel:
            scene = Scene((), (), frozenset(), self._board.labels, self._board.caption, self._steps)
            parts.append(self._panel.draw(scene, height))
        return (np.hstack(parts),)
