"""Choosing where to head for. A decision is worked out when its situation is first met, and then remembered."""

from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import Situation
from cgc_envs.guidance.inference.infer import Inference
from cgc_envs.guidance.inference.problem import ORIGIN, Site
from cgc_envs.guidance.planning import rollouts
from cgc_envs.guidance.planning.goals import Way
from cgc_envs.guidance.planning.paths import Paths
from cgc_envs.guidance.planning.rollouts import NONE
from cgc_envs.guidance.protocols import Belief

IMAGINED_LAYOUTS = 32
ROLLOUT_BUDGET = 24_000
"""About how many (rollout, thing, place) a decision may cost. It sets how many goals are compared."""
LEAST_GOALS = 4
SWITCHING_GAIN = 0.5
"""The steps that a new goal must save, so that near-ties do not make an agent dither."""
FAILURE_TRIPS = 20


class Decision(NamedTuple):
    goal: int
    """`NONE` if the evidence leaves nowhere to look."""
    steps: dict[int, float]
    """The expected steps to finish by each goal that was compared, where not finishing counts as very many."""
    steps_if_finished: list[float]
    """By the simple rule alone, and with `goal` first."""


class RolloutPlanner:
    """A `protocols.Planner` that plays each candidate out in layouts drawn from the belief.

    :param inference: The problem, its posterior and its sensors.
    :param belief: Where things are, given the evidence.
    :param paths: The goals, and the way to each.
    """

    def __init__(self, inference: Inference, belief: Belief, paths: Paths) -> None:
        self.problem, self.paths = inference.problem, paths
        self.belief = belief
        self.n_things = len(self.problem.things)
        self._failure_steps = FAILURE_TRIPS * float(paths.trips.max())
        self.choices = self._lay_out(inference)
        self._decisions = Memo(self._decide)
        # Each thing's draws are spread evenly, which makes few of them go far.
        strata = np.tile(np.arange(0.5, IMAGINED_LAYOUTS)[:, None], self.n_things) / IMAGINED_LAYOUTS
        self._uniforms = np.random.default_rng(0).permuted(strata, axis=0)

    def choose(self, situation: Situation, cell: int, current: int = NONE) -> int:
        """The current goal is kept unless another is clearly better."""
        goal, steps, _ = self._decisions[situation, cell]
        return current if current in steps and steps[current] < steps[goal] + SWITCHING_GAIN else goal

    def expected_steps(self, state: int, cell: int) -> list[float]:
        """With nothing known yet: by the simple rule alone, and with the first goal chosen by rollouts."""
        return self._decisions[Situation(state, self.belief.ignorance), cell].steps_if_finished

    def _decide(self, key: tuple[Situation, int]) -> Decision:
        (state, known, looked), cell = key
        weights, tables = self.belief.mixture(known)
        marginals = np.einsum("k,ktp->tp", weights, tables)
        found = np.where(marginals.max(axis=1) > 1 - rollouts.WORTH_TRYING, marginals.argmax(axis=1), NONE)
        live, nothing = np.zeros(len(weights) + 1, np.int64), np.zeros(self.n_things, np.int64)
        scratch = np.zeros(tables.shape[:2]), live, nothing, nothing.copy(), np.zeros(tables.shape[2])
        imagined = rollouts.Belief(tables, weights.copy(), *scratch)
        ranks = rollouts.rank_goals(self.choices, imagined, weights, found, state, cell)
        if not np.isfinite(ranks).any():
            return Decision(NONE, {}, [np.inf, np.inf])
        layouts, shares, is_drawn = rollouts.imagine(weights, tables, self._uniforms)
        goals = self._goals_to_compare(ranks, marginals, state, looked, cell, len(layouts))
        steps = rollouts.score_goals(self.choices, imagined, weights, found, layouts, state, cell, goals)
        finishes = steps > 0
        if_finished = (steps * finishes) @ shares / np.maximum(finishes @ shares, 1e-300)
        steps = np.where(finishes, steps, self._failure_steps - steps)
        means, losses = steps @ shares, (steps - steps[0])[:, is_drawn]
        # Drawn layouts are noisy, so the simple rule's goal stands unless another beats it by the standard error.
        errors = losses.std(axis=1) * np.linalg.norm(shares[is_drawn]) if is_drawn.any() else 0.0
        best = np.argmin(means + errors + 0.01 * (goals != goals[0]))
        pursued = [self._pursued_as(goal, marginals, state, looked) for goal in goals.tolist()]
        by_goal = dict(sorted(zip(pursued, means.tolist()), key=lambda pair: -pair[1]))
        return Decision(pursued[best], by_goal, if_finished[[0, best]].tolist())

    def _pursued_as(self, goal: int, marginals: Array, state: int, looked: int) -> int:
        """To look at a place again, head for the likeliest step there: that gives fresh views, and then certainty."""
        choices, place = self.choices, self.choices.place_of[goal]
        if place == NONE or goal != choices.looks[place] or not looked >> place & 1:
            return goal
        steps = choices.steps[choices.first_step[state] : choices.first_step[state + 1]]
        steps = steps[choices.place_of[steps] == place]
        return int(steps[marginals[choices.thing_of[steps], place].argmax()])

    def _goals_to_compare(
        self, ranks: Array, marginals: Array, state: int, looked: int, cell: int, n_layouts: int
    ) -> Array:
        """The simple rule's best goals and the nearest first looks that may tell something, in turn."""
        choices, chances = self.choices, marginals[self.choices.is_visible, :-1]
        ranked = np.argsort(ranks, kind="stable")[: np.isfinite(ranks).sum()].tolist()
        is_in_doubt = (np.minimum(chances, 1 - chances) > 1 - rollouts.SURE).any(axis=0)
        looks = choices.looks[is_in_doubt & (looked >> np.arange(len(is_in_doubt)) & 1 == 0)]
        near = looks[np.argsort(choices.trips[choices.field_of[state, looks], cell], kind="stable")].tolist()
        in_turn = [goal for pair in zip(ranked, near) for goal in pair] + ranked + near
        most = max(LEAST_GOALS, ROLLOUT_BUDGET // (n_layouts * marginals.size))
        return np.array(list(dict.fromkeys(in_turn))[:most])

    def _lay_out(self, inference: Inference) -> rollouts.Choices:
        problem, paths, task = self.problem, self.paths, self.problem.task
        numbers = {state: number for number, state in enumerate(task.states)}
        targets = np.tile(np.arange(len(numbers))[:, None], len(paths.goals))
        targets[:, paths.numbers[ORIGIN]] = numbers[min(task.accepting)]
        needs, is_step = np.zeros(len(paths.goals), np.int64), np.zeros(targets.shape, bool)
        for state, moves in problem.moves.items():
            for move in moves:
                if move.things and move.target in problem.steps_to_accept:
                    goal = paths.numbers[move.site]
                    targets[numbers[state], goal], is_step[numbers[state], goal] = numbers[move.target], True
                    needs[goal] = sum(1 << thing for thing in move.things)
        thing_of = np.array([(bits & -bits).bit_length() - 1 for bits in needs.tolist()])
        offered = [self._steps_from(state, is_step, thing_of) for state in range(len(numbers))]
        places = {place: number for number, place in enumerate(problem.places)}
        is_visible = np.array([thing.seen is not None for thing in problem.things])
        looks = np.array([paths.numbers[Site(None, place)] for place in places])
        views = [None if paths.landmarks else next(iter(paths.goals[look].cells), None) for look in looks]
        clearness = [inference.sensors.chances(view, p)[:, p].max() for p, view in enumerate(views)]
        choices = rollouts.Choices(
            trips=paths.trips,
            landings=paths.fields.landings,
            landing_states=paths.fields.landing_states,
            field_of=paths.field_of,
            targets=targets,
            first_step=np.cumsum([0, *map(len, offered)]),
            steps=np.array([goal for goals in offered for goal in goals], np.int64),
            is_accepting=np.array([state in task.accepting for state in task.states]),
            remaining=np.zeros((len(numbers), paths.trips.shape[1])),
            place_of=np.array([places.get(goal.site.place or "", NONE) for goal in paths.goals]),
            needs=needs,
            thing_of=thing_of,
            looks=looks,
            look_steps=1 / np.maximum(clearness, 0.25),
            is_visible=is_visible,
        )
        return choices._replace(remaining=self._guess_remaining(choices))

    def _steps_from(self, state: int, is_step: Array, thing_of: Array) -> list[int]:
        """The steps that the task allows now or after some that need no hidden thing, thing by thing."""
        paths = self.paths
        if paths.states[state] in self.problem.task.terminal:
            return []
        fields = paths.field_of[state]
        stops = paths.fields.landing_states[fields].max(axis=1)
        offered = is_step[state] | (is_step[stops, np.arange(len(fields))] & (stops != NONE))
        finish = next(number for number, goal in enumerate(paths.goals) if goal.way is Way.FINISH)
        offered[finish] = np.isfinite(paths.fields.distances[fields[finish]]).any()
        return sorted(np.flatnonzero(offered).tolist(), key=lambda goal: thing_of[goal])

    def _guess_remaining(self, choices: rollouts.Choices) -> Array:
        """The steps to finish for an agent that is told each thing's place only when it sets out for it."""
        prior = self.belief.marginals(self.belief.ignorance)
        remaining = np.where(choices.is_accepting[:, None], 0.0, choices.remaining + self._failure_steps)
        nearest_first = [self.problem.task.states.index(state) for state in self.problem.steps_to_accept]
        for state in nearest_first * 2:  # the second pass is for cycles
            totals: dict[str | None, list[tuple[float, Array]]] = {}
            for goal in choices.steps[choices.first_step[state] : choices.first_step[state + 1]]:
                field, thing = choices.field_of[state, goal], choices.thing_of[goal]
                stops = choices.landing_states[field]
                targets = choices.targets[np.where(stops == NONE, state, stops), goal]
                steps = choices.trips[field] + remaining[targets, choices.landings[field]]
                chance = 1.0 if thing == NONE else prior[thing, choices.place_of[goal]]
                totals.setdefault(self.paths.goals[goal].site.label, []).append((chance, steps))
            for ways in totals.values():
                chances, trips = zip(*ways)
                remaining[state] = np.minimum(remaining[state], np.average(trips, axis=0, weights=chances))
        return remaining
