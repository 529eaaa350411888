"""Every standard Gymnasium and SB3 wrapper, above and beneath each of ours.

Each stack must match the same stack with an oracle in our wrapper's place, or be refused. The oracle works each step
out afresh from the innermost environment's own record of the episode, so no wrapper in between can mislead it.
"""

import inspect
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as single
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector
from sb3_contrib.common import wrappers as contrib
from stable_baselines3.common import atari_wrappers, monitor, vec_env

import cgc_envs
from cgc_envs import InputError, RewardMachine
from cgc_envs import wrappers as ours
from cgc_envs.guidance.follower import UNKNOWN_ACTION, Step
from cgc_envs.guidance.shaping import Shaping
from cgc_envs.lookup import layers
from cgc_sb3.vec_env import BatchVecEnv

pytestmark = pytest.mark.filterwarnings("ignore")
TAXI = "cgc/TaxiAirports-v0"
MACHINE = RewardMachine.from_text(
    "initial a\naccepting z\na -> b : airport1; reward 0.5\nb -> c : not airport1\nc -> z : airport1; reward 2"
)
VIEWS = {
    "discrete": (spaces.MultiDiscrete([3, 3, 2, 2]), lambda obs: obs),
    "box": (spaces.Box(0, 2, (4,)), lambda obs: obs.astype(np.float32)),
    "dict": (
        spaces.Dict(observation=spaces.Box(0, 2, (4,)), other=spaces.Discrete(3)),
        lambda obs: {"observation": obs.astype(np.float32), "other": obs[0]},
    ),
    "image": (
        spaces.Box(0, 255, (4, 4, 3), np.uint8),
        lambda obs: np.tile(obs[:, None, None] * 99, (1, 4, 3)).astype("u1"),
    ),
}


class Moment(NamedTuple):
    obs: np.ndarray
    names: set


class Recorded(gym.Env):
    """Taxi-airports in any kind of space, with a record of its episode. Each episode has a seed of its own."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1000}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, view="box", continuous=False):
        self.taxi, self.episodes = gym.make(TAXI, max_episode_steps=14), 0
        self.propositions, self.problem = self.taxi.unwrapped.propositions, self.taxi.unwrapped.problem
        self.observation_space, self.view = VIEWS[view]
        self.action_space = spaces.Box(0, 3.9, (1,)) if continuous else spaces.Discrete(4)

    def note(self, obs, info):
        self.record.append(Moment(obs, self.propositions.names(info["labels"])))
        is_image = len(self.observation_space.shape or ()) == 3
        return info | {"position": obs[:2]} if is_image else info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes, self.record = self.episodes + 1 if seed is None else seed * 1000, []
        obs, info = self.taxi.reset(seed=self.episodes)
        return self.view(obs), self.note(obs, info)

    def step(self, action):
        obs, reward, terminated, truncated, info = self.taxi.step(int(np.clip(np.sum(action), 0, 3)))
        return self.view(obs), 3 * reward - 0.25, terminated, truncated, self.note(obs, info)

    def render(self):
        return VIEWS["image"][1](self.record[-1].obs)


@pytest.fixture(scope="module")
def guides():
    """By view. With images the position is in `info`, and otherwise in the observation."""
    plain, image = gym.make(TAXI), Recorded("image")
    by_info = cgc_envs.find_guidance(image, cgc_envs.collect(image, 150, seed=0))
    return dict.fromkeys(VIEWS, cgc_envs.find_guidance(plain, cgc_envs.collect(plain, 150, seed=0))) | {
        "image": by_info
    }


def at_an_airport(obs, action, next_obs, info):
    return {"there": info["labels"] & 7 != 0, "begun": action is not None}


OURS = {
    "Labels": lambda env, guide: ours.Labels(env, at_an_airport, ["there", "begun"]),
    "NoisyLabels": lambda env, guide: ours.NoisyLabels(env, {"airport1": 1}, {"airport2": 1}),
    "RewardMachineObservation": lambda env, guide: ours.RewardMachineObservation(env, MACHINE),
    "RewardMachineTask": lambda env, guide: ours.RewardMachineTask(env, MACHINE),
    "SubgoalObservation": ours.SubgoalObservation,
    "GuidedShaping": ours.GuidedShaping,
}


class Oracle(gym.Wrapper):
    """What the wrapper of that name should do."""

    def __init__(self, env, name, guide):
        super().__init__(env)
        self.name, self.guide, self.base = name, guide, env.unwrapped
        self.follower = guide.follower(self.base.propositions)
        self.shaping, self.seen = Shaping(self.follower, "progress"), 0
        if name in ("RewardMachineObservation", "RewardMachineTask", "SubgoalObservation"):
            self.size = len(self.follower.features if name == "SubgoalObservation" else MACHINE.states)
            self.observation_space = ours.encoding.Encoding(env.observation_space, self.size).space

    def joined(self, obs, index):
        space, one_hot = self.env.observation_space, np.eye(self.size, dtype=np.float32)[index]
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return np.append(obs, index)
        if isinstance(space, spaces.Box) and len(space.shape) < 3:
            return np.append(obs, one_hot).astype(self.observation_space.dtype)
        return (obs if isinstance(obs, dict) else {"observation": obs}) | {"machine": one_hot}

    def reset(self, *, seed=None, options=None):
        self.seen = 0
        obs, info = self.env.reset(seed=seed, options=options)
        obs, _, _, _, info = self.work_out(obs, 0.0, False, False, info)
        return obs, info

    def step(self, action):
        self.action = int(action) if isinstance(self.action_space, spaces.Discrete) else UNKNOWN_ACTION
        return self.work_out(*self.env.step(action))

    def work_out(self, obs, reward, terminated, truncated, info):
        record, propositions = self.base.record, self.base.propositions
        names, new, self.seen = record[-1].names, len(record) - self.seen, len(record)
        if self.name == "Labels":
            info = info | {"labels": any("airport" in name for name in names) + 2 * (len(record) > 1)}
        elif self.name == "NoisyLabels":
            info = info | {"labels": propositions.mask(names - {"airport1"} | {"airport2"})}
        elif self.name.startswith("RewardMachine"):
            state, paid = MACHINE.initial, []
            for moment in record:
                state, pay, done = MACHINE.step(state, moment.names)
                paid.append(pay)
            obs = self.joined(obs, MACHINE.states.index(state))
            if self.name == "RewardMachineTask":
                reward, terminated = sum(paid[-new:]), terminated or done
        else:
            masks = [propositions.mask(moment.names) for moment in record]
            cells = [self.guide.positions.locate(moment.obs, {"position": moment.obs[:2]}) for moment in record]
            states = [self.follower.start(masks[0], cells[0])]
            for mask, cell in zip(masks[1:], cells[1:]):
                states.append(self.follower.move(states[-1], mask, cell))
            if self.name == "SubgoalObservation":
                obs = self.joined(obs, self.follower.feature(states[-1]))
            elif len(record) > 1:
                reward = float(reward) + self.shaping.added(
                    *states[-2:], masks[-1], Step(cells[-2], self.action, cells[-1], terminated, float(reward))
                )
        return obs, reward, terminated, truncated, info


class Case(NamedTuple):
    arguments: tuple = ()
    view: str = "box"
    continuous: bool = False


def same(value):
    return value


def halve(reward):
    return reward / 2


# Wrappers that are not listed here need no arguments.
CASES = {
    "AddRenderObservation": Case((False,), "image"),
    "AddWhiteNoise": Case((0.1,)),
    "ActionMasker": Case((lambda env: np.ones(4, bool),)),
    "ClipAction": Case(continuous=True),
    "ClipReward": Case((0, 1)),
    "DelayObservation": Case((2,)),
    "DiscretizeAction": Case((4,), continuous=True),
    "DiscretizeObservation": Case((3,)),
    "DtypeObservation": Case((np.float64,)),
    "FilterObservation": Case((["observation"],), "dict"),
    "FlattenObservation": Case(view="discrete"),
    "FrameStackObservation": Case((2,)),
    "GrayscaleObservation": Case(view="image"),
    "MaxAndSkipEnv": Case((2,)),
    "MaxAndSkipObservation": Case((2,)),
    "ObstructView": Case((0.2, 1)),
    "RepeatAction": Case((2,)),
    "RescaleAction": Case((-1, 1), continuous=True),
    "RescaleObservation": Case((-1.0, 1.0)),
    "ResizeObservation": Case(((8, 8),), "image"),
    "StickyAction": Case((0.3,)),
    "StickyActionEnv": Case((0.3,)),
    "TimeLimit": Case((5,)),
    "TransformAction": Case((lambda action: 3 - action, None)),
    "TransformObservation": Case((same, None)),
    "TransformReward": Case((halve,)),
    "VectorizeTransformAction": Case((single.ClipAction,), continuous=True),
    "VectorizeTransformObservation": Case((single.FlattenObservation,)),
    "VectorizeTransformReward": Case((lambda env: single.TransformReward(env, halve),)),
    "WarpFrame": Case(view="image"),
    "VecExtractDictObs": Case(("observation",), "dict"),
    "VecFrameStack": Case((2,)),
    "VecTransposeImage": Case(view="image"),
}
NEEDS_ATARI = {"AtariPreprocessing", "AtariWrapper", "EpisodicLifeEnv", "FireResetEnv", "NoopResetEnv"}
NEEDS_OTHER_LIBRARIES = {"ArrayConversion", "JaxToNumpy", "JaxToTorch", "NumpyToTorch"}  # JAX or array-api-compat
NEEDS_OTHER_LIBRARIES |= {"RecordVideo", "VecVideoRecorder", "ResizeObservation", "WarpFrame"}  # MoviePy or OpenCV

POOLED = (vector.NormalizeObservation, vector.NormalizeReward)  # over all rows, unlike their single forms

READERS = set(OURS) - {"Labels"}
GUIDED = {"SubgoalObservation", "GuidedShaping"}
TASK = {"RewardMachineTask"}
REFUSED_BENEATH = {
    "Autoreset": (set(OURS), "without a call of reset"),
    "DictInfoToList": (set(OURS), "into a list"),
    **dict.fromkeys(["MaxAndSkipEnv", "MaxAndSkipObservation", "RepeatAction"], (READERS, "drops the labels")),
    **dict.fromkeys(["Monitor", "RecordEpisodeStatistics"], (TASK, "would miss the machine's rewards")),
    "DelayObservation": (GUIDED, "old positions"),
    **dict.fromkeys(
        [
            "DiscretizeObservation",
            "FlattenObservation",
            "FrameStackObservation",
            "NormalizeObservation",
            "RescaleObservation",
            "ReshapeObservation",
        ],
        (GUIDED, "position"),
    ),
}


def standard(*modules, kind):
    names = {name: module for module in modules for name in getattr(module, "__all__", dir(module))}
    usable = sorted(names.keys() - NEEDS_ATARI - NEEDS_OTHER_LIBRARIES - {"VecEnvWrapper"})
    found = [getattr(names[name], name) for name in usable]
    return [each for each in found if inspect.isclass(each) and issubclass(each, kind)]


def put(wrapper, env):
    arguments = CASES.get(wrapper.__name__, Case()).arguments
    if wrapper.__name__ == "ReshapeObservation":
        space = getattr(env, "single_observation_space", env.observation_space)
        arguments = ((space.shape[0], 1),)
    return wrapper(env, *arguments)


def base_for(wrapper):
    case = CASES.get(wrapper.__name__, Case())
    env = Recorded(case.view, case.continuous)
    env.get_action_meanings = lambda: ["NOOP"]  # SB3's StickyActionEnv asks
    return single.TimeLimit(env, 99) if wrapper is single.TimeAwareObservation else env


def single_form(wrapper):
    """One environment under what a vector wrapper does to each row, where a single wrapper can do that."""
    env = base_for(wrapper)
    if wrapper.__name__.startswith("Vectorize"):
        return CASES[wrapper.__name__].arguments[0](env)
    return env if wrapper in POOLED else put(getattr(single, wrapper.__name__), env)


def run_single(env):
    env.action_space.seed(0)
    rows, resets_itself = [env.reset(seed=0)[0]], any(isinstance(each, single.Autoreset) for each in layers(env))
    for _ in range(45):
        obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
        rows.append(
            (obs, round(float(reward), 9), terminated, truncated, info["labels"], info.get("episode", {}).get("r"))
        )
        if (terminated or truncated) and not resets_itself:
            rows.append(env.reset()[0])
    return rows


def run_vector(env):
    env.action_space.seed(0)
    rows = [env.reset(seed=0)[0]]
    for _ in range(30):
        obs, rewards, terminated, truncated, info = env.step(env.action_space.sample())
        labels = info["labels"] if isinstance(info, dict) else [entry["labels"] for entry in info]
        rows.append((obs, np.round(rewards, 6), terminated, truncated, labels))
    return rows + [list(getattr(env, "return_queue", []))]


def run_sb3(env):
    env.seed(0)
    rows = [env.reset()]
    for actions in np.random.default_rng(0).integers(4, size=(30, 2, *env.action_space.shape)):
        obs, rewards, dones, infos = env.step(actions)
        ends = [(info["terminal_observation"], info["TimeLimit.truncated"]) for info, done in zip(infos, dones) if done]
        rows.append((obs, np.round(rewards, 5), dones, ends, [info["labels"] for info in infos]))
    return rows


def check_above(run, wrapper, env, oracle):
    try:
        expected = run(put(wrapper, oracle))
    except (AssertionError, TypeError, ValueError) as error:  # it takes no observations of this kind, from anyone
        assert env.observation_space.shape is None
        with pytest.raises(type(error)):
            run(put(wrapper, env))
    else:
        np.testing.assert_equal(run(put(wrapper, env)), expected)


SINGLE = standard(single, atari_wrappers, monitor, contrib, kind=gym.Wrapper)
VECTOR = standard(vector, kind=gym.vector.VectorWrapper)
VECTOR.remove(vector.HumanRendering)  # needs OpenCV
SB3 = standard(vec_env, kind=vec_env.VecEnvWrapper)


def for_each(wrappers):
    pairs = [pytest.param(wrapper, name, id=f"{wrapper.__name__}-{name}") for wrapper in wrappers for name in OURS]
    return pytest.mark.parametrize(("wrapper", "name"), pairs)


def guide_for(wrapper, guides):
    return guides[CASES.get(wrapper.__name__, Case()).view]


def test_the_lists_hold_the_standard_wrappers():
    assert len(SINGLE) >= 35 and len(VECTOR) >= 18 and len(SB3) >= 6


@for_each(SINGLE)
def test_above_a_single_form(wrapper, name, guides):
    guide = guide_for(wrapper, guides)
    check_above(run_single, wrapper, OURS[name](base_for(wrapper), guide), Oracle(base_for(wrapper), name, guide))


@for_each(SINGLE)
def test_beneath_a_single_form(wrapper, name, guides):
    guide, (refusing, cause) = guide_for(wrapper, guides), REFUSED_BENEATH.get(wrapper.__name__, ((), ""))
    if name in refusing:
        with pytest.raises(InputError, match=cause):
            run_single(OURS[name](put(wrapper, base_for(wrapper)), guide))
    else:
        got = run_single(OURS[name](put(wrapper, base_for(wrapper)), guide))
        np.testing.assert_equal(got, run_single(Oracle(put(wrapper, base_for(wrapper)), name, guide)))


@for_each(VECTOR)
def test_above_a_vector_form(wrapper, name, guides):
    guide = guide_for(wrapper, guides)
    env = OURS[name](SyncVectorEnv([lambda: base_for(wrapper)] * 2), guide)
    check_above(run_vector, wrapper, env, SyncVectorEnv([lambda: Oracle(base_for(wrapper), name, guide)] * 2))


@for_each(VECTOR)
def test_beneath_a_vector_form(wrapper, name, guides):
    guide, (refusing, cause) = guide_for(wrapper, guides), REFUSED_BENEATH.get(wrapper.__name__, ((), ""))
    inner = put(wrapper, SyncVectorEnv([lambda: base_for(wrapper)] * 2))
    if wrapper in POOLED and name in TASK:
        refusing, cause = TASK, "reset alone"
    if name in refusing:
        with pytest.raises(InputError, match=cause):
            run_vector(OURS[name](inner, guide))
        return

    got = run_vector(OURS[name](inner, guide))
    expected = run_vector(SyncVectorEnv([lambda: Oracle(single_form(wrapper), name, guide)] * 2))
    if wrapper is vector.NormalizeReward:
        got, expected = ([(row[0], *row[2:]) for row in rows[1:-1]] for rows in (got, expected))
    if wrapper is vector.NormalizeObservation:
        got, expected = ([(row[0][:, 4:], *row[1:]) for row in rows[1:-1]] for rows in (got, expected))
    np.testing.assert_equal(got, expected)


@for_each(SB3)
def test_above_the_sb3_adapter(wrapper, name, guides):
    guide = guide_for(wrapper, guides)
    env = OURS[name](SyncVectorEnv([lambda: base_for(wrapper)] * 2, autoreset_mode=AutoresetMode.DISABLED), guide)
    oracle = vec_env.DummyVecEnv([lambda: Oracle(base_for(wrapper), name, guide)] * 2)
    check_above(run_sb3, wrapper, BatchVecEnv(env), oracle)


@pytest.mark.parametrize("wrapper", VECTOR)
def test_beneath_the_sb3_adapter(wrapper):
    def inner(mode):
        return put(wrapper, SyncVectorEnv([lambda: base_for(wrapper)] * 2, autoreset_mode=mode))

    if wrapper is vector.NormalizeObservation:  # it wants next-step resets itself
        with pytest.raises(InputError, match="autoreset_mode='Disabled'"):
            BatchVecEnv(inner(AutoresetMode.NEXT_STEP))
    elif wrapper in (vector.DictInfoToList, vector.NormalizeReward, vector.RecordEpisodeStatistics):
        with pytest.raises(InputError, match=wrapper.__name__):
            BatchVecEnv(inner(AutoresetMode.DISABLED))
    else:
        oracle = vec_env.DummyVecEnv([lambda: single_form(wrapper)] * 2)
        np.testing.assert_equal(run_sb3(BatchVecEnv(inner(AutoresetMode.DISABLED))), run_sb3(oracle))
