"""A continuous task: steer a point through the red, green and blue zones in order, and keep out of the pit.

Importing this file registers `PointMass-v0`.
"""

import math

import gymnasium as gym
import numpy as np

import cgc_envs
from cgc_envs.wrappers import Labels, RewardMachineTask

START = (-0.7, -0.7)
TOP_SPEED = 0.1
ZONES = {"red": (0.7, 0.7), "green": (-0.7, 0.7), "blue": (0.7, -0.7), "pit": (0.0, 0.0)}
ZONE_RADIUS = 0.2
COLOURS = {"red": (225, 90, 80), "green": (90, 180, 110), "blue": (90, 130, 220), "pit": (130, 130, 130)}
TASK = cgc_envs.RewardMachine.from_text("""
    initial to_red
    accepting done
    failing fallen
    to_red   -> to_green : red
    to_green -> to_blue  : green
    to_blue  -> done     : blue; reward 1
    to_red   -> fallen   : pit
    to_green -> fallen   : pit
    to_blue  -> fallen   : pit
""")


class PointMass(gym.Env):
    """The observation is the point's position in a square, and the action is its velocity."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(-1, 1, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = START + self.np_random.uniform(-0.05, 0.05, 2)
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position = np.clip(self.position + TOP_SPEED * np.clip(action, -1, 1), -1, 1)
        return self.position.astype(np.float32), 0.0, False, False, {}

    def render(self):
        x, y = np.meshgrid(np.linspace(-1, 1, 400), np.linspace(1, -1, 400))
        frame = np.full((400, 400, 3), 245, np.uint8)
        for zone, centre in ZONES.items():
            frame[np.hypot(x - centre[0], y - centre[1]) < ZONE_RADIUS] = COLOURS[zone]
        frame[np.hypot(x - self.position[0], y - self.position[1]) < 0.04] = 0
        return frame


def label(obs, action, next_obs, info):
    return [zone for zone, centre in ZONES.items() if math.dist(next_obs, centre) < ZONE_RADIUS]


def make(render_mode=None):
    return RewardMachineTask(Labels(PointMass(render_mode), label, list(ZONES)), TASK)


gym.register("PointMass-v0", make, max_episode_steps=200)
