import itertools
import re

import gymnasium as gym
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import cgc_envs
from cgc_envs import InputError, RewardMachine
from cgc_envs.guidance.planning.branching import Branching
from cgc_envs.guidance.planning.tree import NEGLIGIBLE, decision_tree
from cgc_envs.guidance.report import describe, summarise
from cgc_envs.machines.text_format import edge_clauses
from cgc_envs.render.guide_picture import PAGE_HEIGHT, PAGE_WIDTH, draw_guide
from cgc_envs.render.machine_picture import draw_machine

LONG = " or ".join(f"a_long_name_{number} and not other_{number}" for number in range(8))
MACHINES = {
    "counters": lambda: cgc_envs.task_machine("LetterWorld-v0"),
    "cycles": lambda: cgc_envs.task_machine("Cookie-v0"),
    "formula": lambda: RewardMachine.from_ltl("F(a & F b) & F c & G !d"),
    "long": lambda: RewardMachine.from_text(f"initial u\nu -> u : {LONG}\nu -> v : x\nv -> u : {LONG}"),
    "parallel": lambda: RewardMachine.from_text(
        "initial u\naccepting v\n" + "".join(f"u -> v : p{n}\n" for n in range(9))
    ),
}


@pytest.fixture
def drawn(monkeypatch):
    """Draws, and gives the figure that would have been saved."""

    def drawn(draw, subject, path):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, file, dpi: (figures.append(figure), file.touch()))
        draw(subject, path)
        return figures[0]

    return drawn


def legible_texts(figure):
    """The figure's texts, none of which may touch another or leave the page."""
    FigureCanvasAgg(figure).draw()
    texts = [*figure.texts, *(text for axes in figure.axes for text in axes.texts)]
    texts += [tick for axes in figure.axes if axes.axison for tick in axes.get_xticklabels() + axes.get_yticklabels()]
    boxes = [text.get_window_extent() for text in texts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    return [" ".join(text.get_text().split()) for text in texts]


@pytest.mark.parametrize("name", MACHINES)
def test_every_formula_is_whole_and_clear_of_the_others(name, drawn, tmp_path):
    machine = MACHINES[name]()
    texts = legible_texts(drawn(draw_machine, machine, tmp_path / "m.png"))
    assert set(machine.states) <= set(texts)
    assert all("; ".join(edge_clauses(edge)) in " ".join(texts) for edge in machine.definition.edges)


def test_arrows_point_at_their_targets(drawn, tmp_path):
    machine = RewardMachine.from_text("initial u\nu -> v : a\nv -> w : b\nw -> u : c\nv -> v : d\nw -> v : e")
    (axes,) = drawn(draw_machine, machine, tmp_path / "m.png").axes
    boxes = [patch for patch in axes.patches if hasattr(patch, "get_boxstyle")]
    tips = [patch.get_path().vertices[-3] for patch in axes.patches if hasattr(patch, "get_arrowstyle")]
    heads = {
        text.get_text(): sum(box.get_bbox().padded(4).contains(*tip) for tip in tips)
        for text, box in zip(axes.texts, boxes)
    }
    assert [heads[state] for state in "uvw"] == [2, 3, 1]


def test_too_large_a_machine_is_refused(tmp_path):
    with pytest.raises(InputError, match="64 states are too many"):
        draw_machine(RewardMachine.from_ltl("F a & F b & F c & F d & F e & F f"), tmp_path / "m.png")


def test_showing_a_worlds_task(cgc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cgc("machine", "show", "cgc/Office-v0", "--env-arg", "task=coffee", "--out", "m.dot")[0] == 0
    assert (tmp_path / "m.dot").read_text() == cgc_envs.task_machine("Office-v0", task="coffee").to_dot()
    assert cgc("machine", "show", "LetterWorld-v0", "m.pdf")[0] == 0 and (tmp_path / "m.pdf").stat().st_size > 1000
    assert "did you mean 'Office-v0'" in cgc("machine", "show", "Ofice-v0")[2]
    assert "--env-arg has no effect" in cgc("machine", "show", "F a", "--env-arg", "slip=0")[2]


@pytest.fixture(scope="module")
def warehouse_guide():
    env = gym.make("cgc/Warehouse-v0")
    return cgc_envs.find_guidance(env, cgc_envs.explore(env, 5000, seed=0))


@pytest.mark.parametrize("name", ["doors_guide", "linear_guide", "warehouse_guide"])
def test_a_guide_fits_a_page(name, request, drawn, tmp_path):
    guide = request.getfixturevalue(name)
    figure = drawn(draw_guide, guide, tmp_path / "p.png")
    texts = legible_texts(figure)
    assert figure.get_figwidth() <= PAGE_WIDTH and figure.get_figheight() <= PAGE_HEIGHT
    assert set(guide.posterior.things) <= set(texts) and any(text.endswith("→ done") for text in texts)


def test_the_picture_has_the_intervals_that_the_text_has(doors_guide, drawn, tmp_path):
    printed = re.findall(r"\((\d\.\d\d)-(\d\.\d\d)\)", describe(summarise(doors_guide)).partition("Fitted")[0])
    texts = " ".join(legible_texts(drawn(draw_guide, doors_guide, tmp_path / "p.png")))
    assert len(printed) >= 9 and sorted(printed) == sorted(re.findall(r"(\d\.\d\d)–(\d\.\d\d)", texts))


def test_of_many_places_the_likeliest_are_shown(drawn, tmp_path, write):
    places = [f"a_place_called_{number}" for number in range(30)]
    problem = cgc_envs.Problem.from_dict({"task": ["got"], "places": places, "things": {"it": {"steps": ["got"]}}})
    guide = cgc_envs.find_guidance(problem, write("log.csv", f"episode,labels\n1,{places[-1]} got"))
    figure = drawn(draw_guide, guide, tmp_path / "p.png")
    assert places[-1] in [text.replace(" ", "") for text in legible_texts(figure)]
    assert figure.get_figwidth() <= PAGE_WIDTH and figure.get_figheight() <= PAGE_HEIGHT


def test_names_stay_text_in_a_picture(tmp_path, write):
    name = "<b>$\\bad{$&"
    problem = cgc_envs.Problem.from_dict({"task": ["got"], "places": ["a", "b"], "things": {name: {"steps": ["got"]}}})
    draw_guide(cgc_envs.find_guidance(problem, write("log.csv", "episode,labels\n1,a got")), tmp_path / "p.svg")
    assert "&lt;b&gt;$\\bad{$&amp;" in (tmp_path / "p.svg").read_text()


def branches_of(branch):
    return [branch, *(each for child in branch.branches for each in branches_of(child))]


def test_the_tree_shares_out_the_episodes_as_the_posterior_does(doors_guide):
    tree = decision_tree(Branching(doors_guide.planner, doors_guide.features))
    assert tree.stops[0] == "button"
    for fork in (branch for branch in branches_of(tree) if branch.branches):
        assert sum(child.chance for child in fork.branches) == pytest.approx(fork.chance, abs=NEGLIGIBLE)
    for thing in doors_guide.posterior.things:
        found = sum(child.chance for child in tree.branches if thing in child.finding)
        assert found == pytest.approx(doors_guide.posterior[thing][tree.stops[-1]], abs=0.04)


@pytest.mark.parametrize("max_leaves", [1, 6, 12])
def test_the_tree_is_folded_to_size(max_leaves, warehouse_guide):
    plan = Branching(warehouse_guide.planner, warehouse_guide.features)
    tree = decision_tree(plan, max_leaves)
    assert max_leaves - 4 <= tree.n_leaves <= max_leaves < decision_tree(plan, 100).n_leaves
    assert any(not leaf.is_finished for leaf in branches_of(tree) if not leaf.branches)
