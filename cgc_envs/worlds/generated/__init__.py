"""Small worlds made from a seed, on which a method can be judged against the exact solver.

>>> import cgc_envs
>>> cgc_envs.register_world("mine/Generated-v0", SoundWorld, STEP_LIMIT)
>>> cgc_envs.solve("mine/Generated-v0", seed=3).max_success_rate > 0.5
True
"""

from cgc_envs.worlds.generated.broken import BrokenWorld
from cgc_envs.worlds.generated.hidden import HiddenWorld
from cgc_envs.worlds.generated.sound import STEP_LIMIT, SoundWorld

__all__ = ["STEP_LIMIT", "BrokenWorld", "HiddenWorld", "SoundWorld"]
