"""A picture of a machine.

Graphviz places empty boxes, and matplotlib writes in them. So the picture needs none of the system's fonts, and no
user's text is read as DOT.
"""

import math
import textwrap
from typing import Any

import numpy as np
import pygraphviz
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, PathPatch
from matplotlib.path import Path

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.text_format import edge_clauses
from cgc_envs.render.figures import ACCEPTING, FAILING, ORDINARY, drawing

MAX_STATES, MAX_ARROWS = 40, 300
POINTS_PER_INCH, MARGIN = 72, 8
STATE_FONT, FORMULA_FONT = 10, 8
LETTER, LINE = 0.66, 1.3
"""The room for a letter and a line of a fixed-width font, as shares of its size."""
MIN_WRAP = 26
ARROW_COLOUR, FORMULA_COLOUR = "#555555", "#f3f3f0"
Ends = tuple[int, int]
"""The numbers of an arrow's source and target."""


def draw_machine(machine: RewardMachine, path: PathLike) -> None:
    """Draw a machine from left to right, with every formula whole.

    :param machine: Of at most `MAX_STATES` states and `MAX_ARROWS` pairs of them with an edge.
    :param path: A .png, .svg or .pdf file.
    """
    _check_size("states", len(machine.states), MAX_STATES)
    captions = _captions(machine)
    _check_size("arrows", len(captions), MAX_ARROWS)
    graph = _lay_out(machine, captions)
    left, bottom, right, top = _numbers(graph.graph_attr["bb"]) + (-MARGIN, -MARGIN, MARGIN, MARGIN)
    with drawing((right - left) / POINTS_PER_INCH, (top - bottom) / POINTS_PER_INCH, path) as figure:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
        for edge in graph.edges():
            _draw_line(edge.attr["pos"], axes)
        colours = dict.fromkeys(machine.accepting, ACCEPTING) | dict.fromkeys(machine.failing, FAILING)
        for number, state in enumerate(machine.states):
            outline = 2.2 if state in machine.terminal else 1
            _draw_box(graph.get_node(number), state, STATE_FONT, colours.get(state, ORDINARY), outline, axes)
        for ends, caption in captions.items():
            _draw_box(graph.get_node(_node_of(ends)), caption, FORMULA_FONT, FORMULA_COLOUR, 0, axes)


def _check_size(kind: str, count: int, most: int) -> None:
    if count > most:
        raise InputError(f"{count:,} {kind} are too many to draw (at most {most}): write a .dot file")


def _captions(machine: RewardMachine) -> dict[Ends, str]:
    """The text on each arrow. Edges with the same ends share one, and each starts a new line."""
    texts: dict[Ends, list[str]] = {}
    for edge in machine.definition.edges:
        text = "; ".join(edge_clauses(edge))
        width = max(MIN_WRAP, 3 * math.isqrt(len(text)))  # so that a long formula makes a block, not a column
        wrapped = textwrap.fill(text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        ends = machine.states.index(edge.source), machine.states.index(edge.target)
        texts.setdefault(ends, []).append(wrapped)
    return {ends: "\n".join(lines) for ends, lines in texts.items()}


def _lay_out(machine: RewardMachine, captions: dict[Ends, str]) -> pygraphviz.AGraph:
    """A graph with positions in points. Captions are nodes too, so each lies on its own arrow, and others avoid it."""
    graph = pygraphviz.AGraph(directed=True, rankdir="LR", ranksep=0.25, nodesep=0.14, nslimit=20)
    graph.node_attr.update(label="", shape="box", fixedsize="true")
    graph.edge_attr.update(arrowsize=0.7)
    graph.add_node("start", width=0.02, height=0.02)
    for number, state in enumerate(machine.states):
        graph.add_node(number, **_box_size(state, STATE_FONT, padding=14))
    graph.add_edge("start", machine.states.index(machine.definition.initial), weight=10)
    # A first pass without captions tells which arrows run backwards.
    graph.add_edges_from(captions)
    graph.layout("dot")
    graph.remove_edges_from(captions)
    for ends, caption in captions.items():
        node = _node_of(ends)
        graph.add_node(node, **_box_size(caption, FORMULA_FONT, padding=4))
        source, target = ends
        if source == target:
            graph.add_edge(source, node, dir="none")
            graph.add_edge(node, target)
        elif _centre(graph.get_node(source))[0] < _centre(graph.get_node(target))[0]:
            graph.add_edge(source, node, dir="none", headport="w")
            graph.add_edge(node, target, tailport="e")
        else:
            graph.add_edge(target, node, dir="back", headport="w")
            graph.add_edge(node, source, dir="none", tailport="e")
    graph.layout("dot")
    return graph


def _node_of(ends: Ends) -> str:
    return f"{ends[0]} to {ends[1]}"


def _box_size(text: str, font_size: int, padding: int) -> dict[str, float]:
    """In inches, for a text in a font and with a padding that are in points."""
    lines = text.split("\n")
    width, height = LETTER * font_size * max(map(len, lines)), LINE * font_size * len(lines)
    return {"width": (width + padding) / POINTS_PER_INCH, "height": (height + padding) / POINTS_PER_INCH}


def _numbers(text: str) -> Array:
    return np.array(text.split(","), float)


def _centre(node: Any) -> Array:
    return _numbers(node.attr["pos"])


def _draw_box(node: Any, text: str, font_size: int, colour: str, outline: float, axes: Axes) -> None:
    x, y = _centre(node)
    width, height = (POINTS_PER_INCH * float(node.attr[side]) for side in ("width", "height"))
    box = FancyBboxPatch((x - width / 2, y - height / 2), width, height, "round,pad=0,rounding_size=4")
    axes.add_artist(box).set(facecolor=colour, linewidth=outline)
    axes.text(x, y, text, ha="center", va="center", multialignment="left", family="monospace", size=font_size)


def _draw_line(spline: str, axes: Axes) -> None:
    """Graphviz gives any arrow's tip, as "s,x,y" at the start or "e,x,y" at the end, and then a Bézier curve."""
    words = spline.split()
    side, _, tip = words[0].partition(",")
    has_head = side in ("s", "e")
    points = [_numbers(word) for word in (words[1:] if has_head else words)]
    curve = Path(points, [Path.MOVETO] + [Path.CURVE4] * (len(points) - 1))
    axes.add_artist(PathPatch(curve, fill=False, color=ARROW_COLOUR))
    if has_head:
        base = points[0] if side == "s" else points[-1]
        head = FancyArrowPatch(tuple(base), tuple(_numbers(tip)), arrowstyle="-|>", shrinkA=0, shrinkB=0)
        axes.add_artist(head).set(color=ARROW_COLOUR, mutation_scale=12)
