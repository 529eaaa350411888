import os
import runpy
import warnings
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import settings

import cgc_envs
from cgc_envs.envs.registry import TEAM_WORLDS
from cgc_envs.wrappers import Labels

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ.setdefault("OMP_NUM_THREADS", "1")
EXAMPLES = Path(__file__).parents[1] / "examples"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def doors_data():
    return cgc_envs.collect(gym.make("cgc/LockedDoors-v0"), 1500, seed=0)


def _guide(data, plan):
    with warnings.catch_warnings(action="ignore"):
        return cgc_envs.find_guidance(gym.make("cgc/LockedDoors-v0"), data, plan)


@pytest.fixture(scope="session")
def doors_guide(doors_data):
    return _guide(doors_data, "branching")


@pytest.fixture(scope="session")
def linear_guide(doors_data):
    return _guide(doors_data, "linear")


@pytest.fixture(scope="session")
def taxi_data():
    return cgc_envs.collect(gym.make("cgc/TaxiAirports-v0"), 6000, seed=0)


@pytest.fixture
def no_waiting(monkeypatch):
    """Windows show their frames at once."""
    monkeypatch.setattr("cgc_envs.render.window.pygame.time.Clock", mock.Mock)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def cgc(capsys):
    """Runs the command in this process, and gives its status, output and errors."""
    from cgc_sb3.cli import main

    def run(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.fixture
def examples():
    """Registers the examples' IDs for one test, and gives their folder."""
    known = set(gym.registry)
    for name in ("minigrid_fetch.py", "point_mass.py"):
        runpy.run_path(str(EXAMPLES / name))
    yield EXAMPLES
    for id in gym.registry.keys() - known:
        del gym.registry[id]


class Lever(cgc_envs.TeamWorld):
    """One agent pulls a lever, which lets the other through a gate to its goal."""

    grid = cgc_envs.Grid.open(2, 4)
    roles = (
        cgc_envs.Role((0, 0), {"lever": [(0, 3)]}, barred=[(1, column) for column in range(4)]),
        cgc_envs.Role((1, 0), {"goal": [(1, 3)]}, ["lever"], {"lever": [(0, 2), (1, 2)]}),
    )

    def task(self):
        return cgc_envs.RewardMachine.from_text("initial a\naccepting z\na -> b : lever\nb -> z : goal; reward 1")


@pytest.fixture
def lever():
    """Registers a user's world with roles as Lever-v0, for one test."""
    import pettingzoo

    cgc_envs.register_team_world("Lever-v0", Lever, 30)
    yield Lever
    for registry in (TEAM_WORLDS, pettingzoo.parallel_registry, pettingzoo.aec_registry):
        del registry["Lever-v0"]


class Floor(gym.Env):
    """A plan in letters. "@" is the start, "#" a wall, and "L" lava, which ends the episode and has no label.

    The key "k" opens the door "D". One "?" is a wall in each episode. Other small letters are labels. A move slips
    sideways with the chance `slip`. The observation's last entry tells what `shows` lists.
    """

    SHIFTS = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def __init__(self, plan, slip, shows):
        self.cells = {(r, c): letter for r, row in enumerate(plan.split()) for c, letter in enumerate(row)}
        self.slip, self.shows = slip, shows
        self.observation_space = gym.spaces.MultiDiscrete([*np.add(max(self.cells), 1), 4])
        self.action_space = gym.spaces.Discrete(4)

    def observe(self):
        return np.array([*self.cell, self.gap * ("gap" in self.shows) + 2 * self.has_key * ("key" in self.shows)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        gaps = [cell for cell, letter in self.cells.items() if letter == "?"]
        self.gap = int(self.np_random.integers(len(gaps))) if gaps else 0
        self.shut, self.has_key = gaps[self.gap : self.gap + 1], False
        self.cell = next(cell for cell, letter in self.cells.items() if letter == "@")
        return self.observe(), {"letter": "@"}

    def step(self, action):
        if self.np_random.random() < self.slip:
            action = (action + self.np_random.choice([1, 3])) % 4
        target = tuple(np.add(self.cell, self.SHIFTS[action]).tolist())
        letter = self.cells.get(target, "#")
        if letter != "#" and target not in self.shut and (letter != "D" or self.has_key):
            self.cell = target
        self.has_key |= self.cells[self.cell] == "k"
        return self.observe(), 0.0, self.cells[self.cell] == "L", False, {"letter": self.cells[self.cell]}


@pytest.fixture(scope="session")
def floor():
    """Makes a labelled `Floor`, whose position is its cell alone."""

    def make(plan, slip=0.0, shows=("gap", "key")):
        def label(obs, action, next_obs, info):
            return [info["letter"]] if info["letter"].islower() else []

        env = gym.wrappers.TimeLimit(Floor(plan, slip, shows), 100)
        return Labels(env, label, sorted(filter(str.islower, set(plan))), lambda obs, info: tuple(obs[:2].tolist()))

    return make
