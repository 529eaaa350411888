"""Watching a run's episodes, and playing by hand."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import cgc_envs
from cgc_envs.arrays import Array
from cgc_envs.envs.registry import make, world_of
from cgc_envs.errors import InputError, check_count
from cgc_envs.files import PathLike
from cgc_envs.lookup import find_attribute
from cgc_envs.render.display import FRAMES_PER_SECOND, displays_of
from cgc_envs.render.style import DEFAULT_STYLE, Style
from cgc_envs.wrappers import SubgoalObservation
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.environments import display_name, our_id
from cgc_sb3.runs.agent import load_policy
from cgc_sb3.runs.defaults import default_data
from cgc_sb3.runs.evaluation import play
from cgc_sb3.runs.settings import seed_for

PAUSE_FRAMES = 8


def episode_frames(
    run: PathLike,
    episodes: int,
    seed: int,
    max_steps: int,
    report: Callable[[str], object],
    last: bool = False,
    style: Style = DEFAULT_STYLE,
) -> Iterator[Array]:
    """Frames of greedy episodes, each cut off after `max_steps`. `report` gets a line on each."""
    actor = load_policy(run, last).actor
    for episode in range(check_count("episodes", episodes)):
        with closing(_drawn(actor.stack, style)) as env:
            for totals in play(env, actor, seed_for("evaluation", seed, episode)):
                yield (frame := env.render()[0])
                if totals.lengths[0] >= max_steps:
                    break
        yield from [frame] * PAUSE_FRAMES
        outcome = ", success" if totals.successes[0] > 0 else ""
        report(f"Episode {episode + 1}: {totals.lengths[0]:.0f} steps, return {totals.returns[0]:g}{outcome}")


def _drawn(stack: EnvStack, style: Style) -> Any:
    env = stack.batch(1, "rgb_array")
    for display in (displays := displays_of(env)):
        display.restyle(style)
    if displays:
        return env
    from cgc_sb3.runs.side_panel import SidePanel  # loads pygame

    return SidePanel(env, display_name(stack.env_id).rpartition("/")[2], style)


def open_window(title: str, advice: str) -> Any:
    """A window on a real screen. `advice` ends the message if there is none."""
    from cgc_envs.render.window import Window  # loads pygame

    window = Window(title, FRAMES_PER_SECOND)
    if window.is_invisible:
        window.close()
        raise InputError(f"there is no screen to open a window on{advice}")
    return window


def show(frames: Iterator[Array], title: str) -> None:
    """Play the frames in a window."""
    first = next(frames)
    with closing(open_window(title, ": write a file with --video episode.gif")) as window:
        window.show(first)
        for frame in frames:
            if not window.is_open:
                return
            window.show(frame)


def play_by_hand(
    env_id: str,
    env_args: dict[str, Any],
    seed: int | None,
    report: Callable[[str], object],
    style: Style = DEFAULT_STYLE,
) -> None:
    """Play with the arrow keys until the window is closed. `report` gets a line on each episode."""
    env_id = our_id(env_id, "played by hand")
    world_of(env_id, **env_args)  # it refuses what is not the world's, such as a second render mode
    env = make(env_id, render_mode="rgb_array", **env_args)
    (display,) = displays_of(env)
    display.reveals = False
    display.restyle(style)
    with closing(open_window(f"{env_id}: arrow keys to move, Esc to leave", "")) as window:
        if find_attribute(env, "problem") is not None:
            env = SubgoalObservation(env, cgc_envs.find_guidance(env, default_data(make(env_id, **env_args), 0)))
        env.reset(seed=seed)
        steps, total, over = 0, 0.0, False
        while True:
            frame: Any = env.render()
            window.show(frame, wait=False)
            if (action := window.next_action()) is None:
                return
            if over:  # the last frame stays until a key is pressed
                env.reset()
                steps, total, over = 0, 0.0, False
                continue
            _, reward, terminated, truncated, _ = env.step(action)
            steps, total, over = steps + 1, total + float(reward), terminated or truncated
            if over:
                report(f"{steps} steps, return {total:g}. Press an arrow key to play again.")
