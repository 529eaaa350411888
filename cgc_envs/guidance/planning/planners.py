"""Two ways to choose the next subgoal: the best one, and a stand-in for large problems."""

import math

import numpy as np

from cgc_envs.arrays import Memo, Numbering
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site, TaskMove
from cgc_envs.guidance.planning.atlas import Atlas
from cgc_envs.guidance.planning.branching import MAX_CASES, Node, Planner, PlanTooLargeError, Situation
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.guidance.planning.plan import DONE, Plan
from cgc_envs.mdp import DecisionProcess

HOPELESS_TRIPS = 50
SIMULATED_LAYOUTS = 2000
MAX_SIMULATED_TRIPS = 40_000


class BranchingPlanner(Planner):
    """Remembers everything, and goes wherever leaves the least expected travel."""

    kind = "branching"

    def __init__(self, problem: Problem, posterior: Posterior, atlas: Atlas) -> None:
        super().__init__(problem, posterior)
        self.atlas, self.things = atlas, tuple(range(len(problem.things)))
        # Counting what can be known of the visible things shows early whether the plan could fit at all.
        n_places, n_visible = len(problem.places), sum(thing.seen is not None for thing in problem.things)
        beliefs = sum(math.comb(n_places, visited) * (visited + 1) ** n_visible for visited in range(n_places - 1))
        if (beliefs + n_places**n_visible) * len(problem.steps_to_accept) * (n_places + 1) * 2 > MAX_CASES:
            raise PlanTooLargeError
        situations = self._possible_situations()
        self._options = {situation: self._options_in(situation) for situation in situations}
        self._best = self._solve()

    def watches(self, node: Node) -> tuple[tuple[str, ...], tuple[int, ...]]:
        return self.problem.places, self.things

    def decide(self, situation: Situation, at: Site) -> Node:
        return Node(*situation, self._best.get((situation, at)) or self._best[situation, Site(None, at.place)])

    def _possible_situations(self) -> list[Situation]:
        task = self.problem.task
        situations = [Situation(state, self.posterior.ignorance) for state in task.states if state not in task.terminal]
        seen = set(situations)
        for situation in situations:
            for group in self.cases[situation, self.problem.places, self.things]:
                for case in group:
                    if case.situation not in seen and case.situation.task_state not in task.terminal:
                        seen.add(case.situation)
                        situations.append(case.situation)
        return situations

    def _options_in(self, situation: Situation) -> dict[Site, list[tuple[float, Situation]]]:
        """Each site worth heading for, with the situations that may follow."""
        state, knowledge = situation
        doable = [
            move.site
            for move in self.problem.moves[state]
            if all(knowledge[thing] == self.bits[str(move.place)] for thing in move.things)
        ]
        options = {}
        for site in [*doable, *(Site(None, place) for place in self.problem.places)]:
            outlook = self.outlook(situation, site, () if site.label else self.things)
            outcomes = [(p, Situation(self.problem.advance(state, labels), after)) for p, labels, after in outlook]
            if outcomes[0][1] != situation or any(step.place == site.place for step in doable):
                options[site] = outcomes
        return options

    def _solve(self) -> dict[tuple[Situation, Site], Site]:
        hopeful, accepting = self._hopeful(), self.problem.task.accepting
        penalty = HOPELESS_TRIPS * float(self.atlas.travel.max())
        # Besides where trips end, the agent can be in any place, or at the outset, in any situation.
        anywhere = dict.fromkeys([ORIGIN, self.problem.outset, *(Site(None, place) for place in self.problem.places)])
        nodes = [(situation, at) for situation in self._options for at in anywhere]
        numbers = Numbering((node, number) for number, node in enumerate(nodes))
        process, targets = DecisionProcess(), []
        for number, (situation, at) in enumerate(nodes):
            for site, outcomes in self._options[situation].items() if situation in hopeful else ():
                idle = outcomes[0][1] == situation and site.place == at.place
                if idle or (site.label and site.place not in (None, at.place)):
                    continue
                cost, chances = self.atlas.steps(at, site), dict[int, float]()
                for chance, after in outcomes:
                    if after in hopeful:
                        if numbers[after, site] == len(nodes):
                            nodes.append((after, site))
                        chances[numbers[after, site]] = chance
                    elif after.task_state not in accepting:
                        cost += chance * penalty
                process.add_choice(number, cost, chances)
                targets.append(site)
        _, best = process.solve(len(nodes))
        fallback = Site(None, self.problem.places[0])
        return {node: targets[choice] if choice >= 0 else fallback for node, choice in zip(nodes, best.tolist())}

    def _hopeful(self) -> set[Situation]:
        """The situations from which the task may still be completed."""
        sources: dict[Situation, list[Situation]] = {}
        for situation, options in self._options.items():
            for outcomes in options.values():
                for _, after in outcomes:
                    sources.setdefault(after, []).append(situation)
        queue = [situation for situation in sources if situation.task_state in self.problem.task.accepting]
        hopeful = set()
        for situation in queue:
            for source in sources.get(situation, ()):
                if source not in hopeful:
                    hopeful.add(source)
                    queue.append(source)
        return hopeful


class SearchPlanner(Planner):
    """Follows FindSE's run, and tries the next likeliest place after a miss. It tracks one thing at a time."""

    kind = "search"

    def __init__(self, problem: Problem, posterior: Posterior, route: Route) -> None:
        super().__init__(problem, posterior)
        self.marginals = posterior.mixture.marginals
        self._on_route = dict(zip([problem.initial, *(move.target for move in route.moves)], route.moves))
        self._step = Memo(self._ways_to_step)

    def _ways_to_step(self, state: str) -> list[TaskMove]:
        """The state's next step, once for each place, in the order in which to try them."""
        moves, remaining = self.problem.moves[state], self.problem.steps_to_accept
        if not moves:
            return []
        chosen = self._on_route.get(state) or min(moves, key=lambda move: remaining.get(move.target, np.inf))
        if not chosen.things:
            return [chosen]
        chances = dict(zip(self.problem.places, self.marginals[chosen.things[0]]))
        alike = (move for move in moves if move.labels == chosen.labels)
        return sorted(alike, key=lambda move: (move != self._on_route.get(state), -chances[str(move.place)]))

    def _things(self, state: str) -> tuple[int, ...]:
        return self._step[state][0].things if self._step[state] else ()

    def watches(self, node: Node) -> tuple[tuple[str, ...], tuple[int, ...]]:
        return tuple(filter(None, [node.subgoal.place])), self._things(node.task_state)

    def decide(self, situation: Situation, at: Site) -> Node:
        state, things = situation.task_state, self._things(situation.task_state)
        pairs = enumerate(zip(situation.knowledge, self.posterior.ignorance))
        knowledge = tuple(known if thing in things else unknown for thing, (known, unknown) in pairs)
        for move in self._step[state]:
            masks, bit = [knowledge[thing] for thing in things], self.bits.get(move.place or "", 0)
            if all(mask & bit for mask in masks):
                ready = move.place in (None, at.place) and all(mask == bit for mask in masks)
                return Node(state, knowledge, move.site if ready else Site(None, move.place))
        return Node(state, knowledge, Site(None, self.problem.places[0]))


def simulate(plan: Plan, planner: Planner, atlas: Atlas) -> tuple[float, float]:
    """A plan's success rate, and its travel when it succeeds, in layouts drawn from the posterior."""
    size = min(SIMULATED_LAYOUTS, MAX_SIMULATED_TRIPS // planner.posterior.mixture.marginals.size + 100)
    layouts = planner.posterior.sample(np.random.default_rng(0), size)

    def follow(layout: tuple[int, ...]) -> float:
        state, at, travel, visited = plan.machine.definition.initial, ORIGIN, 0.0, set()
        while state in plan.stages and state not in visited:
            visited.add(state)
            stage = plan.stages[state]
            if stage.subgoal != ORIGIN:
                travel, at = travel + atlas.steps(at, stage.subgoal), stage.subgoal
            state = str(plan.machine.fire(state, planner.labels_on_arrival(stage.task_state, stage.subgoal, layout))[0])
        return travel if state == DONE else np.nan

    travels = np.array(list(map(Memo(follow).__getitem__, map(tuple, (1 << layouts).tolist()))))
    finished = travels[np.isfinite(travels)]
    return len(finished) / len(travels), float(finished.mean()) if len(finished) else np.inf
