"""A picture of a guide: where things are, beside the plan's tree of decisions."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from cgc_envs.files import PathLike
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.branching import Branching
from cgc_envs.guidance.planning.tree import Branch, decision_tree
from cgc_envs.render.figures import drawing

FONT_SIZE = 8
LETTER, ROW = 0.068, 0.4
"""In inches: the width of a letter, and the height of a leaf."""
WRAP = 26


class Spot(NamedTuple):
    """Where a branch is drawn, in inches. Its line runs from `fork` to its box, which spans `left` to `right`."""

    branch: Branch
    fork: tuple[float, float]
    left: float
    right: float
    y: float


def draw_guide(guide: PlanGuide, path: PathLike) -> None:
    """Draw the posterior with its intervals, and the plan.

    :param guide: From `find_guidance`, with data and hidden things.
    :param path: A .png, .svg or .pdf file.
    """
    if guide.kind == "linear":
        tree = Branch("", 1.0, guide.sequence, is_finished=True)
    else:
        tree = decision_tree(Branching(guide.planner))
    spots = list(_lay_out(tree, 0.0, 0.0, None))
    n_places, n_things = len(guide.posterior[guide.posterior.things[0]]), len(guide.posterior)
    widths = [1.2 + 0.8 * n_things, max(max(spot.right for spot in spots) + 0.2, 3.6)]
    heights = [0.38 * n_places, ROW * tree.n_leaves]
    with drawing(sum(widths) + 0.3, max(heights) + 1, path) as figure:
        table, plan = figure.subplots(1, 2, width_ratios=widths)
        _draw_posterior(guide.posterior, table, max(heights) / 0.38)
        plan.set(xlim=(-0.05, widths[1]), ylim=(max(heights), 0))
        plan.set_axis_off()
        plan.set_title("Where to go, and in how many episodes", loc="left", fontsize=10)
        for spot in spots:
            _draw_branch(spot, plan)


def _draw_posterior(posterior: Posterior, axes: Axes, rows: float) -> None:
    things = posterior.things
    places = list(posterior[things[0]])
    chances = np.array([[posterior[thing][place] for thing in things] for place in places])
    axes.imshow(chances, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), chance in np.ndenumerate(chances):
        low, high = posterior.intervals[things[column]][places[row]]
        text, colour = f"{chance:.2f}\n{low:.2f}–{high:.2f}", "white" if chance > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=FONT_SIZE, color=colour)
    axes.set_xticks(range(len(things)), things)
    axes.set_yticks(range(len(places)), places)
    axes.set_ylim(min(rows, 2 * len(places)) - 0.5, -0.5)
    axes.tick_params(labeltop=True, labelbottom=False, length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    axes.set_title("Where things are, 95% intervals", loc="left", fontsize=10)


def _box_text(branch: Branch) -> str:
    ending = [] if branch.branches else ["done" if branch.is_finished else "…"]
    return textwrap.fill(" → ".join(branch.stops + ending) or "stay", WRAP, max_lines=3, placeholder=" …")


def _line_text(branch: Branch) -> str:
    return f"{textwrap.shorten(branch.finding, WRAP, placeholder=' …')}\n{branch.chance:.0%}" if branch.finding else ""


def _width(text: str) -> float:
    return LETTER * max(map(len, text.split("\n"))) + 0.16 if text else 0.0


def _lay_out(branch: Branch, x: float, top: float, fork_y: float | None) -> Iterator[Spot]:
    y, left = top + ROW * branch.n_leaves / 2, x + _width(_line_text(branch))
    right = left + _width(_box_text(branch))
    yield Spot(branch, (x, y if fork_y is None else fork_y), left, right, y)
    for child in branch.branches:
        yield from _lay_out(child, right + 0.1, top, y)
        top += ROW * child.n_leaves


def _draw_branch(spot: Spot, axes: Axes) -> None:
    branch, (x, fork_y), middle = spot.branch, spot.fork, (spot.left + spot.right) / 2
    if branch.finding:
        corners = [x - 0.25, x, x, middle], [fork_y, fork_y, spot.y, spot.y]
        axes.plot(*corners, color="0.6", linewidth=0.6 + 2.5 * branch.chance, zorder=1)
        axes.text(x + 0.06, spot.y, _line_text(branch), va="center", fontsize=FONT_SIZE, linespacing=1.7)
    leaf_colour = "#b7e4c0" if branch.is_finished else "#eeeeee"
    colour = "#dbe6f8" if branch.branches else leaf_colour
    box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "0.4", "linewidth": 0.6}
    axes.text(middle, spot.y, _box_text(branch), ha="center", va="center", fontsize=FONT_SIZE, bbox=box, zorder=2)
