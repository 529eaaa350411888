"""Pictures of a machine and of a posterior."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from cgc_envs.errors import InputError
from cgc_envs.files import PathLike, replacing
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.text_format import edge_clauses

FORMATS = (".png", ".svg", ".pdf")
MAX_DRAWN_STATES = 40
MAX_LABEL_LENGTH = 48
COLUMN_GAP = 3.5


@contextmanager
def drawing(width: float, height: float, *paths: PathLike) -> Iterator[Figure]:
    """A figure that is saved on leaving. Users' names are drawn as they are, never read as mathematics."""
    for path in paths:
        if Path(path).suffix.lower() not in FORMATS:
            raise InputError(f"{path}: a picture must end in {', '.join(FORMATS)}")
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "cgc"}):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        for path in paths:
            with replacing(path) as partial:
                figure.savefig(partial, dpi=110)


def draw_machine(machine: RewardMachine, path: PathLike) -> None:
    """States go in columns by their distance from the initial one."""
    if len(machine.states) > MAX_DRAWN_STATES:
        raise InputError(
            f"{len(machine.states):,} states are too many to draw (at most {MAX_DRAWN_STATES}): write a .dot file"
        )
    spots = _layout(machine)
    captions: dict[tuple[str, str], list[str]] = {}
    for edge in machine.definition.edges:
        text = "; ".join(edge_clauses(edge))
        captions.setdefault((edge.source, edge.target), []).append(
            text[:MAX_LABEL_LENGTH] + "…" * (len(text) > MAX_LABEL_LENGTH)
        )
    low, high = np.min(list(spots.values()), axis=0) - (1.4, 1.4), np.max(list(spots.values()), axis=0) + (1.4, 1.6)
    with drawing(*(high - low), path) as figure:
        axes = figure.subplots()
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        axes.set_axis_off()
        boxes = {}
        for state, (x, y) in spots.items():
            colour = "#b7e4c0" if state in machine.accepting else "#f3b8b4" if state in machine.failing else "#dbe6f8"
            style = {
                "boxstyle": "round,pad=0.7",
                "facecolor": colour,
                "linewidth": 2.2 if state in machine.terminal else 1,
            }
            boxes[state] = axes.text(x, y, state, ha="center", va="center", bbox=style, zorder=3).get_bbox_patch()
        figure.draw_without_rendering()  # the boxes get their sizes, at which the arrows stop

        def arrow(start: np.ndarray, end: np.ndarray, bend: float, ends: tuple[str | None, str | None]) -> None:
            source, target = (boxes.get(name or "") for name in ends)
            curve = f"arc3,rad={bend}"
            axes.add_patch(
                FancyArrowPatch(
                    tuple(start),
                    tuple(end),
                    connectionstyle=curve,
                    arrowstyle="-|>",
                    mutation_scale=14,
                    color="#444",
                    patchA=source,
                    patchB=target,
                )
            )

        initial = machine.definition.initial
        arrow(spots[initial] - (1.2, 0), spots[initial], 0, (None, initial))
        for (source, target), texts in captions.items():
            start, end = spots[source], spots[target]
            if source == target:
                arrow(start + (-0.2, 0.2), start + (0.2, 0.2), -1.8, (None, None))
                at, anchor = start + (0, 0.64), "bottom"
            else:
                is_plain = end[0] - start[0] == COLUMN_GAP and (target, source) not in captions
                bend = 0.0 if is_plain else 0.28
                arrow(start, end, bend, (source, target))
                at, anchor = start + 0.46 * (end - start) + bend / 2 * (end - start)[::-1] * (1, -1), "center"
            shown = "\n".join(texts[:5] + ["…"] * (len(texts) > 5))
            paper = {"facecolor": "white", "edgecolor": "none", "pad": 1.5, "alpha": 0.9}
            axes.text(at[0], at[1], shown, ha="center", va=anchor, fontsize=8, bbox=paper, zorder=2)


def _layout(machine: RewardMachine) -> dict[str, np.ndarray]:
    queue = [machine.definition.initial]
    depths = {queue[0]: 0}
    for state in queue:
        for edge in machine.edges[state]:
            if edge.target not in depths and edge.target not in machine.terminal:
                depths[edge.target] = depths[state] + 1
                queue.append(edge.target)
    last = max(depths.values()) + 1
    depths |= {state: last for state in machine.states if state not in depths}
    sizes, placed, spots = Counter(depths.values()), Counter[int](), {}
    for state, depth in depths.items():
        spots[state] = np.array([COLUMN_GAP * depth, 2.2 * ((sizes[depth] - 1) / 2 - placed[depth])])
        placed[depth] += 1
    return spots
