"""How often the printed 95% intervals hold the truth, on simulated logs.

python scripts/experiments/interval_coverage.py [LOGS [FIRST_SEED [CASE ...]]]
"""

import itertools
import sys
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from cgc_envs import Episodes, Problem
from cgc_envs.guidance.inference.infer import infer
from cgc_envs.guidance.planning.findse import FindSE

NOWHERE = -1


class Case(NamedTuple):
    """A truth and a logger. The logger takes the things in order, as it sees them."""

    layouts: dict[tuple[int, ...], float]
    n_places: int
    visits: int
    episodes: int = 400
    preference: list[float] | None = None
    revisits: bool = True
    stops_at_a_sighting: bool = False
    miss: float = 0.0
    false_alarm: float = 0.0
    has_seen: bool = True


def independent(*rows):
    """Layouts of independent things. What a row lacks of 1 is the chance that the thing is absent."""
    options = [[*enumerate(row), (NOWHERE, round(1 - sum(row), 9))] for row in rows]
    return {
        tuple(place for place, _ in layout): np.prod([chance for _, chance in layout])
        for layout in itertools.product(*options)
    }


def near_equal(n_things, n_places):
    """No two things share a place, and every layout that uses the first place ties for the best."""
    return {layout: 1 + (0 in layout) for layout in itertools.permutations(range(n_places), n_things)}


def skewed(n_things, n_places, n_layouts):
    """A few layouts, with chances that fall off as 1 / rank."""
    rng = np.random.default_rng(0)
    return {tuple(rng.integers(n_places, size=n_things).tolist()): 1 / rank for rank in range(1, n_layouts + 1)}


PLAIN = independent([0.5, 0.35, 0.15], [0.15, 0.25, 0.6])
ABSENT = independent([0.35, 0.245, 0.105], [0.15, 0.25, 0.6])
CASES = {
    "2×3, random logger": Case(PLAIN, 3, 3),
    "2×3, 10 episodes": Case(PLAIN, 3, 3, episodes=10),
    "2×3, biased logger that stops at a sighting": Case(PLAIN, 3, 3, 400, [0.8, 0.15, 0.05], stops_at_a_sighting=True),
    "2×3, two places never visited": Case(PLAIN, 3, 3, preference=[1, 0, 0]),
    "2×3, no `seen` labels": Case(PLAIN, 3, 5, has_seen=False),
    "2×3, no `seen`, 40% of steps not taken": Case(PLAIN, 3, 8, miss=0.4, has_seen=False),
    "2×3, absent 30%, biased logger": Case(ABSENT, 3, 3, 2000, [0.6, 0.35, 0.05]),
    "2×3, absent 30%, 8 visits": Case(ABSENT, 3, 8, 2000),
    "2×3, 10% missed": Case(PLAIN, 3, 3, 2000, miss=0.1),
    "2×3, 20% missed, no second visits": Case(PLAIN, 3, 2, 2000, [0.5, 0.5, 0], revisits=False, miss=0.2),
    "2×3, absent 30% and 20% missed": Case(ABSENT, 3, 5, miss=0.2),
    "2×3, 20% missed, 5% false alarms": Case(PLAIN, 3, 5, miss=0.2, false_alarm=0.05),
    "3×4, near-equal routes": Case(near_equal(3, 4), 4, 3),
    "4×5, near-equal routes": Case(near_equal(4, 5), 5, 4),
    "5×8, near-equal routes": Case(near_equal(5, 8), 8, 12),
    "5×8, 30 layouts, half never visited": Case(skewed(5, 8, 30), 8, 6, preference=[0.25] * 4 + [0] * 4),
    "5×8, 30 layouts": Case(skewed(5, 8, 30), 8, 8),
    "5×8, 30 layouts, 20% missed": Case(skewed(5, 8, 30), 8, 12, miss=0.2),
}


def problem_of(case):
    things = range(len(next(iter(case.layouts))))
    tables = {f"t{n}": {"steps": [f"got{n}"], "seen": f"sees{n}" if case.has_seen else None} for n in things}
    places = [f"p{n}" for n in range(case.n_places)]
    return Problem.from_dict({"task": [f"got{n}" for n in things], "things": tables, "places": places})


def play(case, layout, rng):
    """The label sets of one episode."""
    rows, wanted = [frozenset()], 0
    for place in rng.choice(case.n_places, case.visits, replace=case.revisits, p=case.preference):
        left = range(wanted, len(layout))
        seen = [n for n in left if rng.random() < (1 - case.miss if layout[n] == place else case.false_alarm)]
        labels = {f"p{place}", *(f"sees{n}" for n in seen if case.has_seen)}
        if wanted in seen and layout[wanted] == place:
            labels.add(f"got{wanted}")
            wanted += 1
        rows += [frozenset(labels), frozenset()]
        if wanted == len(layout) or (seen and case.stops_at_a_sighting):
            break
    return rows


def simulate(case, seed):
    """A log of the case."""
    rng, layouts, weights = np.random.default_rng(seed), list(case.layouts), np.array(list(case.layouts.values()))
    drawn = rng.choice(len(layouts), case.episodes, p=weights / weights.sum())
    episodes, numbers = [play(case, layouts[number], rng) for number in drawn], {}
    labels = [numbers.setdefault(row, len(numbers)) for episode in episodes for row in episode]
    return Episodes(list(numbers), np.array(labels), np.cumsum([0, *map(len, episodes)]))


def truth(case, layout):
    """The true probability of {thing: place}."""
    wanted = {int(thing[1:]): NOWHERE if place == "nowhere" else int(place[1:]) for thing, place in layout.items()}
    matching = (weight for places, weight in case.layouts.items() if all(places[n] == p for n, p in wanted.items()))
    return sum(matching) / sum(case.layouts.values())


def study(case, seeds):
    """For each interval of the report, whether it held the truth in each log, and its width."""
    problem, results = problem_of(case), {}
    truths = {(t.name, p): truth(case, {t.name: p}) for t in problem.things for p in (*problem.places, "nowhere")}
    for seed in seeds:
        posterior = infer(problem, simulate(case, seed), propositions=problem.labels).posterior
        printed = {
            (thing, place): (interval, truths[thing, place])
            for thing, row in posterior.intervals.items()
            for place, interval in row.items()
        }
        routes = FindSE(problem, posterior, SimpleNamespace(steps=lambda *sites: 1.0), {}).exact().routes
        for rank, route in enumerate(routes):
            printed["route", rank] = posterior.interval(route.layout), truth(case, route.layout)
        for name, ((low, high), true) in printed.items():
            results.setdefault(name, []).append((low <= true <= high, high - low))
    return {name: np.array(rows) for name, rows in results.items()}


def main(logs="100", first_seed="0", *wanted):
    print("| Things × places, and the log | Places: mean | worst | width | Best route | width | Runners-up: worst |")
    print("|---|---|---|---|---|---|---|")
    for name, case in CASES.items():
        if wanted and not any(part in name for part in wanted):
            continue
        results = study(case, range(int(first_seed), int(first_seed) + int(logs)))
        # "Nowhere" is printed only for some logs. A log that does not print it does not mislead about it.
        held = {key: 1 - (1 - rows[:, 0]).sum() / int(logs) for key, rows in results.items()}
        places = [key for key in results if key[0] != "route"]
        figures = (
            np.concatenate([results[key][:, 0] for key in places]).mean(),
            min(held[key] for key in places),
            np.concatenate([results[key][:, 1] for key in places]).mean(),
            held["route", 0],
            results["route", 0][:, 1].mean(),
            min(held["route", rank] for rank in (1, 2, 3)),
        )
        print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
