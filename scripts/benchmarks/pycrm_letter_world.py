"""Letter World for pycrm, which ships no environments, and the tutorial's experiment on any cross product."""

from collections import defaultdict
from enum import Enum, auto

import gymnasium as gym
import numpy as np
from pycrm.automaton import CountingRewardMachine
from pycrm.crossproduct import CrossProduct
from pycrm.label import LabellingFunction


class Symbol(Enum):
    A = auto()
    B = auto()
    C = auto()


class Ground(gym.Env):
    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.Box(0, 6, (3,), np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turned, self.row, self.column = 0, 1, 3
        return np.array([0, 1, 3]), {}

    def step(self, action):
        down, right = ((-1, 0), (0, 1), (1, 0), (0, -1))[action]
        self.row, self.column = min(2, max(0, self.row + down)), min(6, max(0, self.column + right))
        if (self.row, self.column) == (1, 1) and self.np_random.random() < 0.5:
            self.turned = 1
        return np.array([self.turned, self.row, self.column]), 0.0, False, False, {}


class Letters(LabellingFunction):
    @LabellingFunction.event
    def letter(self, obs, action, next_obs):
        turned, row, column = next_obs.tolist()
        if (row, column) == (1, 1):
            return Symbol.B if turned else Symbol.A
        return Symbol.C if turned and (row, column) == (1, 5) else None


class Machine(CountingRewardMachine):
    u_0, c_0 = 0, (0,)
    EDGES = (
        {"A / (-)": (0, (1,), -0.1), "B / (-)": (1, (0,), -0.1), "/ (-)": (0, (0,), -0.1)},
        {"C / (NZ)": (1, (-1,), -0.1), "C / (Z)": (-1, (0,), 1.0), "/ (-)": (1, (0,), -0.1)},
    )

    def _part(self, index):
        return {state: {test: edge[index] for test, edge in edges.items()} for state, edges in enumerate(self.EDGES)}

    def _get_state_transition_function(self):
        return self._part(0)

    def _get_counter_transition_function(self):
        return self._part(1)

    def _get_reward_transition_function(self):
        return self._part(2)

    def sample_counter_configurations(self):
        return [(count,) for count in range(6)]


def make():
    env = CrossProduct(Ground(), Machine(Symbol), Letters(), max_steps=500)
    env.action_space = Ground.action_space
    return env


def tutorial(env, counterfactual, episodes=5000):
    """Q-learning in plain Python at the tutorial's settings."""
    rng, q = np.random.default_rng(0), defaultdict(lambda: np.zeros(4))
    for _ in range(episodes):
        (obs, _), over = env.reset(), False
        while not over:
            action = int(rng.integers(4) if rng.random() < 0.1 else q[tuple(obs)].argmax())
            next_obs, reward, terminated, truncated, _ = env.step(action)
            rows = [(obs, action, next_obs, reward, terminated)]
            if counterfactual:
                grounds = env.to_ground_obs(obs), action, env.to_ground_obs(next_obs)
                rows = zip(*env.generate_counterfactual_experience(*grounds)[:5])
            for before, taken, after, paid, done in rows:
                values = q[tuple(before)]
                values[taken] += 0.01 * (paid + (0 if done else 0.99 * q[tuple(after)].max()) - values[taken])
            obs, over = next_obs, terminated or truncated
