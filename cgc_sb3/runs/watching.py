"""Watching a run's episodes."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, check_count
from cgc_envs.files import PathLike
from cgc_envs.lookup import find_attribute
from cgc_envs.render.display import FRAMES_PER_SECOND, displays_of
from cgc_envs.render.style import DEFAULT_STYLE, Style
from cgc_envs.scoring import play
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.environments import display_name, is_ours
from cgc_sb3.runs.agent import load_policy
from cgc_sb3.runs.evaluation import by_team
from cgc_sb3.runs.folder import RunFolder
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
            names, episode_seed = find_attribute(env, "task_names"), seed_for("evaluation", seed, episode)
            if names:  # a seed chooses whose turn it is, so this shows them in order
                episode_seed += (episode - episode_seed) % len(names)
            for totals in play(env, actor.act_where_live, episode_seed):
                yield (frame := env.render()[0])
                if totals.lengths.max() >= max_steps:
                    break
        yield from [frame] * PAUSE_FRAMES
        totals = by_team(totals, env)
        outcome = ", success" if totals.successes[0] > 0 else ""
        title = f"Episode {episode + 1}" + (f", {names[int(totals.tasks[0])]}" if names else "")
        report(f"{title}: {totals.lengths[0]:.0f} steps, return {totals.returns[0]:g}{outcome}")


def frame_rate(run: PathLike) -> int:
    """How fast a run's frames play: at its world's own rate, or else slowly enough to read the panel."""
    settings = RunFolder(run).settings()
    if not is_ours(settings.env):
        return FRAMES_PER_SECOND
    with closing(settings.stack.single()) as env:
        return int(env.metadata["render_fps"])


def _drawn(stack: EnvStack, style: Style) -> Any:
    env = stack.batch(1, "rgb_array")
    for display in (displays := displays_of(env)):
        display.restyle(style)
    if displays:
        return env
    from cgc_sb3.runs.side_panel import SidePanel  # loads pygame

    return SidePanel(env, display_name(stack.env_id).rpartition("/")[2], style)


def open_window(title: str, advice: str, frames_per_second: int = FRAMES_PER_SECOND) -> Any:
    """A window on a real screen. `advice` ends the message if there is none."""
    from cgc_envs.render.window import Window  # loads pygame

    window = Window(title, frames_per_second)
    if window.is_invisible:
        window.close()
        raise InputError(f"there is no screen to open a window on{advice}")
    return window


def show(frames: Iterator[Array], title: str, frames_per_second: int = FRAMES_PER_SECOND) -> None:
    """Play the frames in a window."""
    first = next(frames)
    with closing(open_window(title, ": write a file with --video episode.gif", frames_per_second)) as window:
        window.show(first)
        for frame in frames:
            if not window.is_open:
                return
            window.show(frame)
