"""An outside world whose places are single cells, with a sensor that reaches into the next one."""

import gymnasium as gym
import numpy as np
import pytest

from cgc_envs import InputError, Problem, explore, find_guidance
from cgc_envs.wrappers import GuidedShaping, Labels, NoisyLabels, SubgoalObservation

PENS = {"a": (0, 0), "b": (2, 0), "c": (8, 1), "d": (7, 6), "e": (1, 6)}
OATS = {"a": 0.5, "b": 0.2, "nowhere": 0.3}
PROBLEM = Problem.from_dict({"task": ["got_oats"], "things": {"oats": {"seen": "sees_oats", "steps": ["got_oats"]}}})


class Yard(gym.Env):
    observation_space, action_space = gym.spaces.MultiDiscrete([9, 7]), gym.spaces.Discrete(4)

    def __init__(self, pens):
        self.pens = pens

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.oats = (4, 3), self.pens.get(self.np_random.choice(list(OATS), p=list(OATS.values())))
        return np.array(self.cell), {"events": []}

    def step(self, action):
        x, y = np.clip(np.add(self.cell, [(1, 0), (-1, 0), (0, 1), (0, -1)][action]), 0, (8, 6)).tolist()
        self.cell = x, y
        is_near = self.oats and abs(self.oats[0] - x) + abs(self.oats[1] - y) <= 2
        events = [pen for pen, cell in self.pens.items() if cell == self.cell]
        events += ["sees_oats"] * (self.np_random.random() < (0.75 if is_near else 0.01))
        done = self.cell == self.oats
        return np.array(self.cell), float(done), done, False, {"events": events + ["got_oats"] * done}


def make(pens=PENS):
    env = gym.wrappers.TimeLimit(Yard(pens), 100)
    return Labels(env, lambda obs, action, next_obs, info: info["events"], [*PENS, "sees_oats", "got_oats"])


def guide_for(seed):
    return find_guidance(make(), explore(make(), 8000, seed), problem=PROBLEM)


@pytest.mark.parametrize("seed", range(3))
def test_an_absent_thing_is_not_put_in_a_place_where_it_never_shows(seed):
    posterior = guide_for(seed).posterior["oats"]
    assert posterior["nowhere"] > 0.15 and all(posterior.get(pen, 0) < 0.05 for pen in "cde")


def wander(env):
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=6000):
        if any(env.step(action)[2:4]):
            env.reset()


@pytest.mark.parametrize("moved", [{"d": PENS["e"], "e": PENS["d"]}, {"c": (6, 1), "d": (5, 5), "e": (2, 4)}])
def test_a_map_with_a_few_places_moved_is_refused_but_noise_in_their_labels_is_not(moved):
    guide = guide_for(0)
    wander(GuidedShaping(NoisyLabels(make(), miss=0.2, false_alarm=0.01, labels="?"), guide))
    with pytest.raises(InputError, match="another map"):
        wander(GuidedShaping(make(PENS | moved), guide))


def test_noise_that_the_guide_would_never_see_is_refused():
    with pytest.raises(InputError, match="before the noise"):
        NoisyLabels(SubgoalObservation(make(), guide_for(0)), miss=0.1)
