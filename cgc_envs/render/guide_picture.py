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
from cgc_envs.guidance.report import rounded_outwards
from cgc_envs.render.figures import ACCEPTING, ORDINARY, drawing

FONT_SIZE, WRAP = 8, 26
PAGE_WIDTH, PAGE_HEIGHT = 11.0, 8.2
"""In inches, as all lengths here: the most that fits across both A4 and US Letter paper."""
LETTER, ROW, HEADING, FOOTING = 0.068, 0.4, 0.62, 0.3
MAX_ROWS = int((PAGE_HEIGHT - HEADING - FOOTING) / ROW)
MIN_TREE_WIDTH = 4.0
LEGEND = "Boxes: where to go, in order. Lines: what is seen there, and in what share of all episodes. …: left out."


class Spot(NamedTuple):
    """Where a branch is drawn. Its line runs from `start` by `fork` to its box, from `left` to `right`."""

    branch: Branch
    start: float
    fork: tuple[float, float]
    left: float
    right: float
    y: float


def draw_guide(guide: PlanGuide, path: PathLike) -> None:
    """Draw the posterior with its intervals, and the plan.

    :param guide: From `find_guidance`, with data and hidden things.
    :param path: A .png, .svg or .pdf file.
    """
    posterior = guide.posterior
    places = _shown_places(posterior)
    names_width = max(map(_width, map(_name_text, places))) + 0.1
    column_width = max(0.72, *map(_width, map(_name_text, posterior.things)))
    table_width = column_width * len(posterior.things)
    tree_left = max(names_width + table_width, 2.6) + 0.3
    spots = _fit_tree(guide, max(PAGE_WIDTH - tree_left - 0.1, MIN_TREE_WIDTH))
    tree_width, tree_height = max(spot.right for spot in spots) + 0.1, ROW * spots[0].branch.n_leaves
    width = max(tree_left + tree_width, _width(LEGEND))
    height = HEADING + max(ROW * len(places), tree_height) + FOOTING
    with drawing(width, height, path) as figure:
        figure.set_layout_engine("none")

        def add_axes(left: float, across: float, down: float) -> Axes:
            return figure.add_axes((left / width, 1 - (HEADING + down) / height, across / width, down / height))

        _draw_posterior(posterior, places, add_axes(names_width, table_width, ROW * len(places)))
        plan = add_axes(tree_left, tree_width, tree_height)
        plan.set(xlim=(0, tree_width), ylim=(tree_height, 0))
        plan.set_axis_off()
        for spot in spots:
            _draw_branch(spot, plan)
        is_whole = len(places) == len(posterior[posterior.things[0]])
        table_title = "Where things are, 95% intervals" if is_whole else "The likeliest places, 95% intervals"
        inches = figure.dpi_scale_trans
        figure.text(0.1, height - 0.2, table_title, fontsize=10, transform=inches)
        figure.text(tree_left, height - 0.2, "The plan", fontsize=10, transform=inches)
        figure.text(0.1, 0.1, LEGEND, fontsize=FONT_SIZE, color="0.35", transform=inches)


def _shown_places(posterior: Posterior) -> list[str]:
    """The likeliest places that fit the page, in their own order."""
    places = list(posterior[posterior.things[0]])
    ranked = sorted(places, key=lambda place: -max(posterior[thing][place] for thing in posterior.things))
    return [place for place in places if place in ranked[:MAX_ROWS]]


def _fit_tree(guide: PlanGuide, width: float) -> list[Spot]:
    """The fullest tree that is no wider than `width`, root first."""
    if guide.kind == "linear":
        return _lay_out_root(Branch("", 1.0, guide.sequence, is_finished=True))
    plan = Branching(guide.planner, guide.features)
    for max_leaves in range(MAX_ROWS, 0, -1):
        spots = _lay_out_root(decision_tree(plan, max_leaves))
        if max(spot.right for spot in spots) <= width:
            break
    return spots


def _draw_posterior(posterior: Posterior, places: list[str], axes: Axes) -> None:
    things = posterior.things
    chances = np.array([[posterior[thing][place] for thing in things] for place in places])
    axes.imshow(chances, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for (row, column), chance in np.ndenumerate(chances):
        low, high = rounded_outwards(posterior.intervals[things[column]][places[row]])
        text, colour = f"{chance:.2f}\n{low:.2f}–{high:.2f}", "white" if chance > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=FONT_SIZE, color=colour)
    axes.set_xticks(range(len(things)), map(_name_text, things))
    axes.set_yticks(range(len(places)), map(_name_text, places))
    axes.tick_params(labeltop=True, labelbottom=False, length=0, labelsize=FONT_SIZE)
    axes.spines[:].set_visible(False)


def _name_text(name: str) -> str:
    return textwrap.fill(name, WRAP // 2 + 1, max_lines=2, placeholder="…")


def _box_text(branch: Branch) -> str:
    ending = [] if branch.branches else ["done" if branch.is_finished else "…"]
    text = " → ".join(branch.stops + ending) or "stay"
    width = min(max(WRAP, len(text) // 2 + 8), 2 * WRAP)  # a row holds two lines
    return textwrap.fill(text, width, max_lines=2, placeholder=" …")


def _line_text(branch: Branch) -> str:
    finding = branch.finding if len(branch.finding) <= WRAP else f"{branch.finding[: WRAP - 1]}…"
    return f"{finding}\n{branch.chance:.0%}"


def _width(text: str) -> float:
    return LETTER * max(map(len, text.split("\n"))) + 0.16


def _lay_out_root(tree: Branch) -> list[Spot]:
    return list(_lay_out(tree, start=0.0, fork=(0.0, 0.0), left=0.0, top=0.0))


def _lay_out(branch: Branch, start: float, fork: tuple[float, float], left: float, top: float) -> Iterator[Spot]:
    y, right = top + ROW * branch.n_leaves / 2, left + _width(_box_text(branch))
    yield Spot(branch, start, fork, left, right, y)
    line_length = max((_width(_line_text(child)) for child in branch.branches), default=0)  # so that siblings line up
    for child in branch.branches:
        yield from _lay_out(child, left + 0.1, (right + 0.1, y), right + 0.1 + line_length, top)
        top += ROW * child.n_leaves


def _draw_branch(spot: Spot, axes: Axes) -> None:
    branch, (x, fork_y), left = spot.branch, spot.fork, spot.left + 0.06
    if branch.finding:
        corners = [spot.start, x, x, left], [fork_y, fork_y, spot.y, spot.y]
        axes.plot(*corners, color="0.6", linewidth=0.6 + 2.5 * branch.chance, zorder=1)
        axes.text(x + 0.06, spot.y, _line_text(branch), va="center", fontsize=FONT_SIZE, linespacing=1.7)
    leaf_colour = ACCEPTING if branch.is_finished else "#eeeeee"
    colour = ORDINARY if branch.branches else leaf_colour
    box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "0.4", "linewidth": 0.6}
    axes.text(left, spot.y, _box_text(branch), va="center", fontsize=FONT_SIZE, bbox=box, zorder=2)
