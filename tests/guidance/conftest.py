import numpy as np
import pytest

from cgc_envs import Problem


@pytest.fixture
def make_problem():
    def make(things, places, task=None, seen=True, **more):
        tables = {name: {"steps": [f"got_{name}"], "seen": f"sees_{name}" if seen else None} for name in things}
        task = task or [f"got_{name}" for name in things]
        return Problem.from_dict({"things": tables, "places": list(places), "task": task, **more})

    return make


@pytest.fixture
def make_log(write):
    """`layouts` maps the things' places to probabilities. `visits(rng, found)` yields the places to look at."""

    def make(things, layouts, visits, episodes=4000, name="log.csv"):
        rng, lines, options = np.random.default_rng(0), ["episode,step,labels"], list(layouts)
        for episode, choice in enumerate(rng.choice(len(options), episodes, p=list(layouts.values()))):
            found = []
            lines.append(f"{episode},0,")
            for step, place in enumerate(visits(rng, found), 1):
                here = [thing for thing, home in zip(things, options[choice]) if home == place]
                found += here
                lines.append(f"{episode},{3 * step},{' '.join([place, *(f'sees_{thing}' for thing in here)])}")
        return write(name, "\n".join(lines))

    return make
