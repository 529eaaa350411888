"""Plans: reward machines whose states each name a subgoal. Also the paper's linear plan."""

from dataclasses import dataclass

from cgc_envs.guidance.inference.posterior import Knowledge
from cgc_envs.guidance.inference.problem import Problem, Site
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import Formula, all_of
from cgc_envs.machines.machine import RewardMachine

DONE, FAILED = "task.done", "task.failed"


@dataclass(frozen=True)
class Stage:
    """What a plan's state means."""

    subgoal: Site
    task_state: str
    knowledge: Knowledge | None
    """None until things are in place."""
    arrivals: list[tuple[float, str]]
    """The plan's next state on reaching the subgoal, with its estimated probability."""


@dataclass(frozen=True)
class Plan:
    kind: str
    """`linear`, `branching`, or `search` for the stand-in when the branching plan would be too large."""
    machine: RewardMachine
    stages: dict[str, Stage]
    """For every state that is not terminal."""


def linear_plan(problem: Problem, route: Route, ignorance: Knowledge) -> Plan:
    """The paper's chain (its Figure 2). It is open-loop: it waits for each step wherever the thing turns out to be."""
    links: list[tuple[Site, frozenset[str], str]] = []
    if problem.start:
        links.append((problem.outset, frozenset([problem.start]), problem.initial))
    state, place = problem.initial, None
    for move in route.moves:
        if move.place and (move.place != place or not move.labels):
            links.append((Site(None, move.place), frozenset([move.place]), state))
        if move.labels or not move.place:
            links.append((move.site, move.labels, state))
        state, place = move.target, move.place
    names = [f"{number}_{site.name}" for number, (site, _, _) in enumerate(links)] + [DONE]
    edges, stages = [], {}
    for number, (site, labels, state) in enumerate(links):
        ways: list[tuple[Formula, str]] = [(all_of(*sorted(labels)), names[number + 1])]
        following = links[number + 1 : number + 2]
        if site.label is None and following and following[0][0].label and following[0][0].place == site.place:
            ways.insert(
                0, (all_of(ways[0][0], *sorted(following[0][1])), names[number + 2])
            )  # arriving may do the step
        edges += [Edge(names[number], target, formula, float(target == DONE)) for formula, target in ways]
        waiting = problem.start and number == 0
        stages[names[number]] = Stage(site, state, None if waiting else ignorance, [(1.0, names[number + 1])])
    return Plan("linear", RewardMachine(Definition(names[0], edges, [DONE], states=names, source="the plan")), stages)
