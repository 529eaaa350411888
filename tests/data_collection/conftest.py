import runpy
from pathlib import Path

import gymnasium as gym
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def examples():
    """Registers the examples' IDs for one test, and gives their folder."""
    known = set(gym.registry)
    for name in ("minigrid_fetch.py", "point_mass.py"):
        runpy.run_path(str(EXAMPLES / name))
    yield EXAMPLES
    for id in gym.registry.keys() - known:
        del gym.registry[id]
