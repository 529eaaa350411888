"""The branching plan written out, for sensors that never err: as a finite machine, or as a tree of decisions."""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError
from cgc_envs.guidance.follower import Situation
from cgc_envs.guidance.inference.problem import ORIGIN, Site
from cgc_envs.guidance.planning import evidence
from cgc_envs.guidance.planning.plan import DONE, FAILED, Features, Knowledge, Plan, Stage, ignorance_in
from cgc_envs.guidance.planning.planner import RolloutPlanner
from cgc_envs.guidance.planning.rollouts import NONE
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import Formula, all_of, any_of, negate, witness
from cgc_envs.machines.machine import RewardMachine, State

MAX_CASES = 250_000
NOT_A_MACHINE = (
    "the branching plan is no finite machine of a useful size, since {}: "
    "show it to the learner with SubgoalObservation(env, guide), or ask for the linear plan"
)


class Node(NamedTuple):
    task_state: str
    knowledge: Knowledge | None
    """None until things are in place."""
    subgoal: Site
    has_entered: bool = False
    """Whether the agent has been in the subgoal's place, if that changes what it is shown."""


class Case(NamedTuple):
    """A kind of label set, and what follows from it."""

    formula: Formula
    place: str | None
    task_state: str
    knowledge: Knowledge


class Arrival(NamedTuple):
    """One way that reaching a subgoal can turn out."""

    chance: float
    found: list[str]
    """The things that turn up there."""
    node: Node


class Branching:
    """The planner's decisions, where each thing is either ruled out of a place or not."""

    def __init__(self, planner: RolloutPlanner, features: Features) -> None:
        self.features = features
        self.planner, self.problem, self.paths = planner, planner.problem, planner.paths
        self.bits = {place: 1 << number for number, place in enumerate(self.problem.places)}
        self.root = Node(self.problem.initial, None, self.problem.outset)
        self._state_numbers = {state: number for number, state in enumerate(self.problem.task.states)}
        self._evidence = Memo[Knowledge, bytes](lambda knowledge: evidence.from_knowledge(knowledge, len(self.bits)))
        self._masses = Memo[Knowledge, float](lambda knowledge: planner.belief.mass(self._evidence[knowledge]))
        self._cases = Memo(self._list_cases)
        self._condition = cache(self._write_condition)
        self._settle = cache(self._choose_subgoal)  # many of a node's cases lead to the same decision

    def _choose_subgoal(self, task_state: str, knowledge: Knowledge, at: Site, current: Site | None = None) -> Node:
        if task_state in self.problem.task.terminal:
            return Node(task_state, None, ORIGIN)
        situation = Situation(self._state_numbers[task_state], self._evidence[knowledge])
        goal = self.planner.choose(situation, self.paths.cell_at(at), self.paths.numbers[current] if current else NONE)
        return Node(task_state, knowledge, at if goal == NONE else self.paths.goals[goal].site)

    def _showing(self, task_state: str, place: str, thing: int) -> str | None:
        """The label by which the thing would show at this place just now, if any."""
        moves = (move for move in self.problem.moves[task_state] if move.place == place and move.things == (thing,))
        return self.problem.things[thing].seen or next((move.site.label for move in moves), None)

    def _sought(self, node: Node) -> int | None:
        """The thing that the node is fetching. If that is not where it must be, it was missed somewhere else."""
        thing = self.problem.owners.get(node.subgoal.label or "")
        return thing if thing is not None and len(self.problem.things[thing].steps) == 1 else None

    def _findings(
        self, task_state: str, knowledge: Knowledge, place: str, sought: int | None
    ) -> Iterator[tuple[dict[int, bool], Knowledge]]:
        """Each way that looking at a place can turn out: which doubtful things are there, and what is then known."""
        bit, elsewhere = self.bits[place], sum(self.bits.values()) & ~self.bits[place]
        doubtful = [
            thing
            for thing, mask in enumerate(knowledge)
            if mask & bit and (mask != bit or (thing == sought and elsewhere))
            if self._showing(task_state, place, thing)
        ]
        for answers in itertools.product((True, False), repeat=len(doubtful)):
            after = list(knowledge)
            for thing, is_there in zip(doubtful, answers):
                after[thing] = bit if is_there else (knowledge[thing] & ~bit or elsewhere)
            yield dict(zip(doubtful, answers)), tuple(after)

    def arrivals(self, node: Node) -> list[Arrival]:
        """What may follow on reaching the node's subgoal."""
        site, state = node.subgoal, node.task_state
        if node.knowledge is None:
            return [Arrival(1.0, [], self._settle(state, ignorance_in(self.problem), site))]
        if site.place is None:
            return [Arrival(1.0, [], Node(min(self.problem.task.accepting), None, ORIGIN))]
        field = self.paths.field(site, self._state_numbers[state])
        if (stop := self.paths.fields.landing_states[field, self.paths.origins.argmax()]) != NONE:
            state = self.problem.task.states[stop]  # steps that need no hidden thing are made on the way
        step = next((move for move in self.problem.moves[state] if move.site == site), None)
        findings = list(self._findings(state, node.knowledge, site.place, None))
        total, arrivals = sum(self._masses[after] for _, after in findings), []
        for found, after in findings:
            works = step and all(after[thing] == self.bits[site.place] for thing in step.things)
            following = self._settle(step.target if step and works else state, after, site)
            names = [self.problem.things[thing].name for thing in found if found[thing]]
            arrivals.append(Arrival(self._masses[after] / total, names, following))
        return arrivals

    def _task_edges(self, task_state: str) -> list[tuple[Formula, str]]:
        return [*((edge.formula, edge.target) for edge in self.problem.task.edges[task_state]), (True, task_state)]

    def _write_condition(
        self, formula: Formula, taken: Formula, place: str, *found: tuple[int, bool]
    ) -> Formula | None:
        """`formula` at a place, with each of these things seen there or not. None if only `taken` label sets fit."""
        shows = ((any_of(*self.problem.things[thing].labels), there) for thing, there in found)
        parts = [formula, place, *(shown if there else negate(shown) for shown, there in shows)]
        condition = all_of(*dict.fromkeys(parts))
        return None if witness(all_of(condition, negate(taken))) is None else condition

    def _list_cases(self, key: tuple[str, Knowledge, int | None]) -> list[list[Case]]:
        """A group for each edge of the task and one for no edge, in the order in which they are tried."""
        task_state, knowledge, sought = key
        findings = {place: list(self._findings(task_state, knowledge, place, sought)) for place in self.bits}
        groups, taken = [], any_of()
        for formula, target in self._task_edges(task_state):
            group = []
            for place in self.bits:
                for found, after in findings[place]:
                    if (condition := self._condition(formula, taken, place, *found.items())) is not None:
                        group.append(Case(condition, place, target, after))
            groups.append([*group, Case(formula, None, target, knowledge)])
            taken = any_of(taken, formula)
        return groups

    def _field_of(self, node: Node) -> int:
        return self.paths.field(node.subgoal, self._state_numbers[node.task_state])

    def _after(self, node: Node, case: Case) -> Node:
        after = self._decided(node, case)
        has_entered = case.place == after.subgoal.place or (node.has_entered and after.subgoal == node.subgoal)
        has_entered = has_entered and self._field_of(after) in self.features.from_outside
        return Node(after.task_state, after.knowledge, after.subgoal, has_entered)

    def _decided(self, node: Node, case: Case) -> Node:
        here = Site(None, case.place) if case.place else self.problem.outset
        if case.task_state != node.task_state:
            is_its_step = node.subgoal.label and node.subgoal.place == case.place
            return self._settle(case.task_state, case.knowledge, node.subgoal if is_its_step else here)
        if case.knowledge != node.knowledge:
            return self._settle(case.task_state, case.knowledge, here, node.subgoal)
        return node

    def _ways_out(self, node: Node) -> list[tuple[Formula, Node]]:
        ways: list[tuple[Formula, Node]] = []
        if node.knowledge is None:
            for formula, target in self._task_edges(node.task_state):
                begun = self._settle(target, ignorance_in(self.problem), self.problem.outset)
                ways.append((all_of(formula, self.problem.start or True), begun))
                if self.problem.start:
                    ways.append((formula, node._replace(task_state=target)))
        else:
            for group in self._cases[node.task_state, node.knowledge, self._sought(node)]:
                *special, (general, otherwise) = [(case.formula, self._after(node, case)) for case in group]
                # The special cases exclude each other, so those that end like the general one need no edge.
                ways += [*(way for way in special if way[1] != otherwise), (general, otherwise)]
        return ways[:-1] if ways[-1] == (True, node) else ways

    def _check_size(self) -> None:
        """Counting what can be known of the visible things shows early whether the machine could fit at all."""
        n_places, n_visible = len(self.bits), sum(thing.seen is not None for thing in self.problem.things)
        beliefs = sum(math.comb(n_places, visited) * (visited + 1) ** n_visible for visited in range(n_places - 1))
        if (beliefs + n_places**n_visible) * len(self.problem.steps_to_accept) * (n_places + 1) * 2 > MAX_CASES:
            raise InputError(NOT_A_MACHINE.format("there are too many things and places"))

    def to_plan(self) -> Plan:
        """A deterministic machine that is total over label sets."""
        self._check_size()
        task, nodes, names, edges = self.problem.task, [self.root], {self.root: "s0"}, list[Edge]()

        def name_of(node: Node) -> str:
            if node.task_state in task.terminal:
                return DONE if node.task_state in task.accepting else FAILED
            if node not in names:
                names[node] = f"s{len(nodes)}"
                nodes.append(node)
            return names[node]

        stages: dict[State, Stage] = {}
        features: dict[str, list[str]] = {}
        for node in nodes:
            for formula, target in self._ways_out(node):
                edges.append(Edge(names[node], name_of(target), formula, float(name_of(target) == DONE)))
            if len(edges) > MAX_CASES:
                raise InputError(NOT_A_MACHINE.format(f"it has over {MAX_CASES:,} edges"))
            arrivals: list[tuple[float, State]] = [(each.chance, name_of(each.node)) for each in self.arrivals(node)]
            stages[names[node]] = Stage(node.subgoal, node.task_state, node.knowledge, arrivals)
            shown = self.features.names[self.features.shown(self._field_of(node), node.has_entered)]
            features.setdefault(shown, []).append(names[node])
        failing = [FAILED] if any(edge.target == FAILED for edge in edges) else []
        states, features[DONE] = [*names.values(), DONE, *failing], [DONE, *failing]
        definition = Definition("s0", edges, [DONE], failing, states, features=features, source="the plan")
        return Plan(RewardMachine(definition), stages)
