"""Closed-loop plans, which update what is known after every label and then choose where to go."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cgc_envs.arrays import Memo
from cgc_envs.guidance.inference.posterior import Knowledge, Posterior
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.planning.plan import DONE, FAILED, Plan, Stage
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import Formula, all_of, any_of, negate, witness
from cgc_envs.machines.machine import RewardMachine

MAX_CASES = 250_000


class PlanTooLargeError(Exception):
    pass


class Situation(NamedTuple):
    task_state: str
    knowledge: Knowledge


class Case(NamedTuple):
    """A kind of label set, and what follows from it."""

    formula: Formula
    place: str | None
    situation: Situation


class Node(NamedTuple):
    task_state: str
    knowledge: Knowledge | None
    subgoal: Site


class Planner(ABC):
    """Turns a way of choosing subgoals into a deterministic machine that is total over label sets."""

    kind: str

    def __init__(self, problem: Problem, posterior: Posterior) -> None:
        self.problem, self.posterior = problem, posterior
        self.bits = {place: 1 << number for number, place in enumerate(problem.places)}
        self.cases = Memo(self._cases)
        self.mass = Memo(posterior.mass)
        self._work = 0

    @abstractmethod
    def decide(self, situation: Situation, at: Site) -> Node:
        """The next subgoal, with as much of the knowledge as the plan keeps."""

    @abstractmethod
    def watches(self, node: Node) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """The places and the things that the plan pays attention to."""

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_CASES:
            raise PlanTooLargeError

    def showing(self, task_state: str, place: str, thing: int) -> str | None:
        """The label by which the thing would show at this place just now, if any."""
        moves = (move for move in self.problem.moves[task_state] if move.place == place and move.things == (thing,))
        return self.problem.things[thing].seen or next((move.site.label for move in moves), None)

    def findings(
        self, situation: Situation, place: str, things: Collection[int]
    ) -> Iterator[tuple[dict[int, bool], Knowledge]]:
        """Each way that looking at a place can turn out: which doubtful things are there, and what is then known."""
        bit, knowledge = self.bits[place], situation.knowledge
        doubtful = [
            t for t in things if knowledge[t] & bit and knowledge[t] != bit and self.showing(situation[0], place, t)
        ]
        self.spend(2 ** len(doubtful))
        for answers in itertools.product((True, False), repeat=len(doubtful)):
            found = dict(zip(doubtful, answers))
            yield (
                found,
                tuple(
                    mask if thing not in found else bit if found[thing] else mask & ~bit
                    for thing, mask in enumerate(knowledge)
                ),
            )

    def labels_on_arrival(self, task_state: str, site: Site, layout: Knowledge) -> frozenset[str]:
        """What reaching a site would show, if each thing with a single bit in `layout` is there."""
        if site.label is None:
            there = (t for t, mask in enumerate(layout) if site.place and mask == self.bits[site.place])
            return frozenset(filter(None, [site.place, *(self.showing(task_state, str(site.place), t) for t in there)]))
        labels = frozenset(filter(None, site))
        for move in self.problem.moves[task_state]:
            if move.site == site:
                works = all(layout[thing] == self.bits[str(site.place)] for thing in move.things)
                return labels | move.labels if works else labels - move.labels
        return labels

    def outlook(
        self, situation: Situation, site: Site, things: Collection[int]
    ) -> list[tuple[float, frozenset[str], Knowledge]]:
        """The label sets that may come with reaching a site, their probabilities, and what each would teach."""
        task_state, knowledge = situation
        known = [after for _, after in self.findings(situation, site.place, things)] if site.place else [knowledge]
        total = sum(self.mass[after] for after in known)
        return [(self.mass[after] / total, self.labels_on_arrival(task_state, site, after), after) for after in known]

    def _cases(self, key: tuple[Situation, tuple[str, ...], tuple[int, ...]]) -> list[list[Case]]:
        """A group for each edge of the task and one for no edge, in the order in which they are tried."""
        situation, places, things = key
        task_edges = [(edge.formula, edge.target) for edge in self.problem.task.edges[situation.task_state]]
        findings = {place: list(self.findings(situation, place, things)) for place in places}
        groups = []
        for formula, target in [*task_edges, (True, situation.task_state)]:
            group = []
            for place in places:
                for found, knowledge in findings[place]:
                    shows = ((any_of(*self.problem.things[thing].labels), there) for thing, there in found.items())
                    condition = all_of(formula, place, *(shown if there else negate(shown) for shown, there in shows))
                    if witness(condition) is not None:
                        group.append(Case(condition, place, Situation(target, knowledge)))
            groups.append([*group, Case(formula, None, Situation(target, situation.knowledge))])
            self.spend(len(groups[-1]))
        return groups

    def _after(self, node: Node, case: Case) -> Node:
        subgoal, here = node.subgoal, Site(None, case.place)
        if case.situation.task_state != node.task_state:
            return self._settle(case.situation, subgoal if subgoal.label and subgoal.place == case.place else here)
        if case.situation.knowledge != node.knowledge or (subgoal == here and case.place):
            return self._settle(case.situation, here)
        if subgoal.place not in (None, case.place):  # it strayed from the place of its step
            return node._replace(subgoal=Site(None, subgoal.place))
        return node

    def _settle(self, situation: Situation, at: Site) -> Node:
        if situation.task_state in self.problem.task.terminal:
            return Node(situation.task_state, None, ORIGIN)
        return self.decide(situation, at)

    def _ways_out(self, node: Node) -> list[tuple[Formula, Node]]:
        ways: list[tuple[Formula, Node]] = []
        if node.knowledge is None:
            task_edges = [(edge.formula, edge.target) for edge in self.problem.task.edges[node.task_state]]
            for formula, target in [*task_edges, (True, node.task_state)]:
                begun = self._settle(Situation(target, self.posterior.ignorance), self.problem.outset)
                ways.append((all_of(formula, self.problem.start or True), begun))
                if self.problem.start:
                    ways.append((formula, node._replace(task_state=target)))
        else:
            for group in self.cases[(Situation(node.task_state, node.knowledge), *self.watches(node))]:
                *special, (general, otherwise) = [(case.formula, self._after(node, case)) for case in group]
                # The special cases exclude each other, so those that end like the general one need no edge.
                ways += [*(way for way in special if way[1] != otherwise), (general, otherwise)]
        self.spend(len(ways))
        return ways[:-1] if ways[-1] == (True, node) else ways

    def build(self) -> Plan:
        task = self.problem.task
        nodes = [Node(self.problem.initial, None, self.problem.outset)]
        names, edges = {nodes[0]: "s0"}, []
        for node in nodes:
            for formula, target in self._ways_out(node):
                if target.task_state in task.terminal:
                    name = DONE if target.task_state in task.accepting else FAILED
                elif (name := names.setdefault(target, f"s{len(nodes)}")) == f"s{len(nodes)}":
                    nodes.append(target)
                edges.append(Edge(names[node], name, formula, float(name == DONE)))
        failing = [FAILED] if any(edge.target == FAILED for edge in edges) else []
        features: dict[str, list[str]] = {site.name: [] for site in self.problem.sites}
        for node in nodes:
            features[node.subgoal.name].append(names[node])
        features = {name: group for name, group in features.items() if group} | {DONE: [DONE, *failing]}
        states = [*names.values(), DONE, *failing]
        machine = RewardMachine(Definition("s0", edges, [DONE], failing, states, features=features, source="the plan"))
        self._work = -MAX_CASES * 10  # the machine exists, so what remains is bounded by its size
        return Plan(self.kind, machine, {names[node]: self._stage(node, names[node], machine) for node in nodes})

    def _stage(self, node: Node, name: str, machine: RewardMachine) -> Stage:
        if node.knowledge is None:
            outlook = [(1.0, frozenset(filter(None, node.subgoal)))]
        else:
            situation = Situation(node.task_state, node.knowledge)
            outlook = [entry[:2] for entry in self.outlook(situation, node.subgoal, self.watches(node)[1])]
        arrivals = [(chance, str(machine.fire(name, labels)[0])) for chance, labels in outlook]
        return Stage(node.subgoal, node.task_state, node.knowledge, arrivals)
