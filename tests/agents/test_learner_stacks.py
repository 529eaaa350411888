"""Each standard wrapper above and beneath each of ours: a learner is given true steps, or refuses with the cause."""

import itertools
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as stock
from stable_baselines3 import DQN
from stable_baselines3.common import atari_wrappers, vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, Labels, NoisyLabels, RewardMachineObservation, RewardMachineTask
from cgc_sb3 import DQRM, CounterfactualReplayBuffer, DoubleDQN, QLearning, relabeller_of
from cgc_sb3.agents import tabular_kernels

GAMMA, STEPS = 0.5, 64
MACHINE = cgc_envs.RewardMachine.from_text(
    "states s t z\ninitial s\naccepting z\ndefault -1.5\ns -> t : left; reward 0\nt -> z : right; reward 2"
)
GUIDE = cgc_envs.find_guidance(MACHINE)
POTENTIALS = GUIDE.potentials(MACHINE.states, GAMMA)[:, 0]


class Corridor(gym.Env):
    """Two cells. Walking into a wall is a label, and the second bump on the right ends the episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space, action_space, render_mode = spaces.Box(0, 2, (2,)), spaces.Discrete(2), "rgb_array"

    def __init__(self):
        self.happened = []

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.bumps = 0
        return np.zeros(2, np.float32), {"wall": None}

    def step(self, action):
        wall = ("left", "right")[action] if action == self.cell else None
        self.cell, self.bumps = action, self.bumps + (wall == "right")
        self.happened.append((wall, self.bumps == 2))
        return np.array([self.cell, self.bumps], np.float32), 3.0 * action, self.bumps == 2, False, {"wall": wall}

    def render(self):
        return np.full((2, 2, 3), self.cell, np.uint8)


def by_hand(state, happened, pays):
    """The next state, the task's reward and the ending, over the world's steps that made up one of the learner's."""
    reward = 0.0
    for wall, ended in happened:
        state, paid = {(0, "left"): (1, 0), (1, "right"): (2, 2)}.get((state, wall), (state, -1.5))
        reward += paid
        if ended or (pays and state == 2):
            return state, reward, True
    return state, reward, False


def _mapped(env, function):
    space = env.observation_space
    return stock.TransformObservation(env, function, spaces.Box(-99, 99, function(space.low).shape))


HARMLESS = {
    "TimeLimit": lambda env: stock.TimeLimit(env, 3),
    "OrderEnforcing": stock.OrderEnforcing,
    "PassiveEnvChecker": stock.PassiveEnvChecker,
    "RenderCollection": stock.RenderCollection,
    "FlattenObservation": stock.FlattenObservation,
    "StickyAction": lambda env: stock.StickyAction(env, 0.3),
    "TransformAction": lambda env: stock.TransformAction(env, lambda action: 1 - action, env.action_space),
    "VecMonitor": vec_env.VecMonitor,
    "VecCheckNan": vec_env.VecCheckNan,
    "VecNormalize": lambda env: vec_env.VecNormalize(env, clip_obs=1e6, clip_reward=1e6),
}
WRAPPERS = HARMLESS | {
    "RecordEpisodeStatistics": stock.RecordEpisodeStatistics,
    "Monitor": Monitor,
    "Autoreset": stock.Autoreset,
    "NormalizeObservation": stock.NormalizeObservation,
    "RescaleObservation": lambda env: stock.RescaleObservation(env, np.float32(-2), np.float32(2)),
    "DtypeObservation": lambda env: stock.DtypeObservation(env, np.int64),
    "DiscretizeObservation": lambda env: stock.DiscretizeObservation(env, 3, multidiscrete=True),
    "ReshapeObservation": lambda env: stock.ReshapeObservation(env, (1, *env.observation_space.shape)),
    "FrameStackObservation": lambda env: stock.FrameStackObservation(env, 2),
    "flat FrameStackObservation": lambda env: stock.FlattenObservation(stock.FrameStackObservation(env, 2)),
    "DelayObservation": lambda env: stock.DelayObservation(env, 1),
    "TimeAwareObservation": stock.TimeAwareObservation,
    "Dict TimeAwareObservation": lambda env: stock.TimeAwareObservation(env, flatten=False),
    "AddRenderObservation": lambda env: stock.FlattenObservation(stock.AddRenderObservation(env, render_only=False)),
    "reversing TransformObservation": lambda env: _mapped(env, lambda obs: obs[::-1].copy()),
    "doubling TransformObservation": lambda env: _mapped(env, lambda obs: np.tile(obs, 2)),
    "MaxAndSkipObservation": lambda env: stock.MaxAndSkipObservation(env, 2),
    "RepeatAction": lambda env: stock.RepeatAction(env, 2),
    "MaxAndSkipEnv": lambda env: atari_wrappers.MaxAndSkipEnv(env, 2),
    "ClipReward": lambda env: stock.ClipReward(env, -1, 1),
    "ClipRewardEnv": atari_wrappers.ClipRewardEnv,
    "TransformReward": lambda env: stock.TransformReward(env, lambda reward: 2 * reward),
    "NormalizeReward": stock.NormalizeReward,
    "NoisyLabels": lambda env: NoisyLabels(env, miss={"left": 1.0}),
    "VecFrameStack": lambda env: vec_env.VecFrameStack(env, 2),
}
OURS = {
    "labels": lambda env: Labels(env, lambda obs, action, next_obs, info: info["wall"], ["left", "right"]),
    "task": lambda env: RewardMachineTask(env, MACHINE),
    "memory": lambda env: RewardMachineObservation(env, MACHINE),
    "shaping": lambda env: GuidedShaping(env, GUIDE, GAMMA),
}
STACKS = [  # innermost first, with * for the wrapper under test
    "* labels task",
    "labels * task",
    "labels task *",
    "labels task * shaping",
    "labels task shaping *",
    "labels * memory shaping",
    "labels memory *",
    "labels memory shaping *",
]


class Row(NamedTuple):
    obs: np.ndarray
    action: int
    next_obs: np.ndarray
    reward: float
    terminated: bool


class Spy(gym.Wrapper):
    """Keeps each real step, with what the world did in it."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **arguments):
        self.obs, info = self.env.reset(**arguments)
        return self.obs, info

    def step(self, action):
        self.unwrapped.happened = happened = []
        step = obs, reward, terminated, *_ = self.env.step(action)
        self.steps.append((Row(flat(self.obs), action, flat(obs), reward, terminated), happened))
        self.obs = obs
        return step


def flat(obs):
    if isinstance(obs, dict):
        return np.hstack([flat(obs[key]) for key in sorted(obs, key=lambda key: (key == "machine", key))])
    return np.ravel(obs).astype(float)


def rows_of(env, obs, actions, next_obs, rewards, terminated, width):
    """A batch of tensors as rows, without VecNormalize's scaling."""

    def raw(batch):
        if isinstance(batch, dict):
            return [flat({key: batch[key][row].numpy() for key in batch}) for row in range(len(actions))]
        if not isinstance(env, vec_env.VecNormalize):
            return list(map(flat, batch.numpy()))
        rows = env.unnormalize_obs(batch.numpy())
        rows[:, -width:] = np.eye(width)[batch[:, -width:].argmax(1)]  # as DQRM reads its head
        return rows

    rewards = env.unnormalize_reward(rewards.numpy()) if isinstance(env, vec_env.VecNormalize) else rewards
    columns = raw(obs), actions.ravel().tolist(), raw(next_obs), rewards.ravel().tolist(), terminated.ravel().tolist()
    return list(map(Row, *columns))


def deep_rows(algorithm, env, **more):
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    model = algorithm(policy, env, gamma=GAMMA, buffer_size=99, learning_starts=99, seed=0, **more)
    model.set_logger(Logger(None, []))
    model.learn(STEPS)
    if algorithm is DQN:
        data = model.replay_buffer.sample(48, model.get_vec_normalize_env())
        return rows_of(env, data.observations, data.actions, data.next_observations, data.rewards, data.dones, 3)
    seen = []
    model.compute_loss = lambda batch: seen.append(batch) or model.q_net(batch.observations).sum()
    model.train(1, 24)
    obs, next_obs, actions, rewards, discounts, _ = seen[0]
    assert set(discounts.tolist()) <= {0, GAMMA}
    return rows_of(env, obs, actions, next_obs, rewards, discounts == 0, 3)


def tabular_rows(env, monkeypatch):
    updates = []
    monkeypatch.setattr(tabular_kernels, "update_all", lambda q, *arguments: updates.append(arguments))
    keys = list(QLearning(env, epsilon=1, counterfactual=True, seed=0).learn(STEPS).table.rows)
    if isinstance(env.observation_space, spaces.Dict):  # a key's parts are in alphabetical order
        keys = [key[3:] + key[:3] for key in keys]
    return [
        Row(flat(keys[row]), action, flat(keys[next_row]), reward, terminated)
        for rows, action, rewards, next_rows, ends, *_ in updates
        for row, reward, next_row, terminated in zip(rows, rewards, next_rows, ends)
    ]


LEARNERS = {
    "DoubleDQN": lambda env, _: deep_rows(DoubleDQN, env),
    "DQRM": lambda env, _: deep_rows(DQRM, env),
    "replay by machine": lambda env, _: deep_rows(
        DQN, env, replay_buffer_class=CounterfactualReplayBuffer, replay_buffer_kwargs={"machine": MACHINE}
    ),
    "replay by relabeller": lambda env, _: deep_rows(
        DQN,
        env,
        replay_buffer_class=CounterfactualReplayBuffer,
        replay_buffer_kwargs={"relabeller": relabeller_of(env)},
    ),
    "QLearning": tabular_rows,
}


def matters(learner, stack, wrapper):
    if wrapper.startswith("Vec") and (learner == "QLearning" or not stack.endswith("*")):
        return False
    if wrapper == "NoisyLabels" and stack.index("*") < max(stack.find("task"), stack.find("memory")):
        return False  # beneath the machine, the labels that it gives are the truth
    if learner == "DoubleDQN":
        return stack == "labels task shaping *" and wrapper != "VecFrameStack"
    if learner.startswith("replay"):
        return (learner == "replay by machine") == ("shaping" not in stack and "task" in stack)
    return True


def build(stack, wrapper):
    env = stock.TimeLimit(Corridor(), 7)
    for name in stack.split():
        if name != "*" or not wrapper.startswith("Vec"):
            env = OURS.get(name, WRAPPERS[wrapper])(env)
        if name in ("task", "memory"):
            space = env.observation_space
    spy = Spy(env)
    return spy, space, WRAPPERS[wrapper](vec_env.DummyVecEnv([lambda: spy])) if wrapper.startswith("Vec") else spy


def is_replay_of(row, real, happened, stack, width):
    """Whether the row is what this real step would have been from the row's machine state."""

    def state_of(obs):
        return int(obs[-1]) if width == 1 else np.eye(3).tolist().index(obs[-3:].round(3).tolist())

    def shaping(state, next_state, terminated):
        return GAMMA * POTENTIALS[next_state] * (not terminated) - POTENTIALS[state] if "shaping" in stack else 0

    if (
        row.action != real.action
        or np.abs(np.subtract([row.obs, row.next_obs], [real.obs, real.next_obs])[:, :-width]).max() > 1e-3
    ):
        return False
    if stack.startswith("*"):  # a skip beneath the labels makes one step, which they label by its end
        happened = happened[-1:]
    state = state_of(row.obs)
    next_state, reward, terminated = by_hand(state, happened, "task" in stack)
    if "task" not in stack:
        reward = real.reward - shaping(state_of(real.obs), state_of(real.next_obs), real.terminated)
    reward += shaping(state, next_state, terminated)
    return (state_of(row.next_obs), bool(row.terminated)) == (next_state, terminated) and abs(
        row.reward - reward
    ) < 1e-3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_learner_is_given_true_steps_or_refuses(wrapper, monkeypatch):
    for learner, stack in itertools.product(LEARNERS, STACKS):
        if not matters(learner, stack, wrapper):
            continue
        case = f"{learner} on {stack}"
        try:
            spy, machines_space, env = build(stack, wrapper)
            rows = LEARNERS[learner](env, monkeypatch)
        except cgc_envs.InputError as refusal:
            assert wrapper not in HARMLESS, case
            assert any(word in str(refusal) for word in ("beneath", "outside", "above", "discrete obs")), case
            continue
        assert rows, case
        if learner == "DoubleDQN":
            real = np.array([np.hstack(step) for step, _ in spy.steps])
            assert all(np.abs(real - np.hstack(row)).max(axis=1).min() < 1e-3 for row in rows), case
            continue
        # A longer observation would hold the real machine state a second time.
        assert len(rows[0].obs) == len(flat(machines_space.sample())), case
        width = 3 if isinstance(machines_space, spaces.Dict) or machines_space.dtype.kind == "f" else 1
        by_ground = {}
        for real, happened in spy.steps:
            assert is_replay_of(real, real, happened, stack, width), case
            by_ground.setdefault((*real.obs[:-width].round(2), real.action), []).append((real, happened))
        for row in rows:
            candidates = by_ground[*row.obs[:-width].round(2), row.action]
            assert any(is_replay_of(row, *step, stack, width) for step in candidates), case
