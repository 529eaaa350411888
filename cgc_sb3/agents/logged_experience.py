"""A log's steps as a learner would have been given them, had it taken them itself."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError
from cgc_envs.guidance.closed_loop import ClosedLoop
from cgc_envs.guidance.follower import UNDER_WAY, UNKNOWN_ACTION
from cgc_envs.guidance.model.model import ANY_STATE
from cgc_envs.guidance.positions import observation_space_of, own_observation_space
from cgc_envs.lookup import find_attribute, has_teammates, layers, own_attribute, propositions_of
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation, RewardMachineTask, SubgoalObservation
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.info import LABELS, POSITION, Info, info_mask
from cgc_envs.wrappers.relabelling import Relabeller, WorldStep

MAX_STEPS = 100_000
"""Of a longer log, the first episodes are used."""
CHANGING_WRAPPERS = (gym.ObservationWrapper, gym.ActionWrapper, gym.RewardWrapper)


class UnusableLogError(InputError):
    """The log does not hold the steps that a learner would have been given."""


class Experience(NamedTuple):
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    info: Info
    follower_state: Any = None
    """From before the step."""


class PlayedBack(gym.Env[Any, Any]):
    """Plays a log back, whatever actions it is given. A gap in the log is stepped over like any other row.

    :param data: The log.
    :param env: The environment that it comes from, under any of our wrappers.
    """

    def __init__(self, data: Episodes, env: Any) -> None:
        self.observation_space = space = own_observation_space(env)
        self.action_space = getattr(env, "single_action_space", env.action_space)
        self.propositions = propositions_of(env)
        self.hides_state = find_attribute(env, "hides_state")
        parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
        if data.actions is None or data.rewards is None or data.ends is None or not data.actions.size:
            raise UnusableLogError(f"{data.source} lacks actions, rewards or endings, so no learner can start from it")
        if data.names and set(data.names).isdisjoint(self.propositions):
            raise UnusableLogError(f"{data.source} has none of this environment's labels, so it is of another")
        self._data = data
        self._observations = {key: _logged(data, key, part) for key, part in parts.items()}
        masks = (self.propositions.mask(labels.intersection(self.propositions)) for labels in data.label_sets)
        self._masks = [info_mask(mask, len(self.propositions)) for mask in masks]
        self._episode = -1
        self.row = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._episode += 1
        self.row = int(self._data.starts[self._episode])
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        assert self._data.rewards is not None and self._data.ends is not None
        self.row += 1
        obs, info = self._observe()
        is_last = self.row == self._data.starts[self._episode + 1] - 1
        return obs, float(self._data.rewards[self.row]), bool(self._data.ends[self.row]), bool(is_last), info

    def _observe(self) -> tuple[Any, Info]:
        info: Info = {LABELS: self._masks[self._data.labels[self.row]]}
        if self._data.positions is not None:
            info[POSITION] = self._data.positions[self.row]
        obs = {key: part[self.row] for key, part in self._observations.items()}
        return obs if isinstance(self.observation_space, spaces.Dict) else obs[""], info


def _logged(data: Episodes, key: str, space: spaces.Space[Any]) -> Array:
    """One part of each logged observation, without what our wrappers appended."""
    shape = (len(space),) if isinstance(space, spaces.Tuple) else space.shape
    if shape is None or key not in data.observations or data.observations[key].shape[1] < np.prod(shape):
        raise UnusableLogError(f"{data.source} does not hold observations like {space}: images are not logged")
    logged = data.observations[key][:, : int(np.prod(shape))].reshape(-1, *shape).astype(space.dtype or np.int64)
    extremes = logged.min(axis=0), logged.max(axis=0)
    # Many environments leave their own Box, and no network minds.
    if not isinstance(space, spaces.Box) and not all(map(space.contains, extremes)):
        raise UnusableLogError(f"{data.source} has observations outside {space}, so it is of another environment")
    return logged


def _played_back(data: Episodes, env: Any) -> Any:
    """The log under the same machines and guide as `env`."""
    shaping = find_attribute(env, "shaping")
    if shaping is None or find_attribute(env, "possible_agents") or has_teammates(env):
        raise UnusableLogError("only a lone agent under GuidedShaping can start from a log")
    played: Any = PlayedBack(data, env)
    is_beneath = True
    for layer in reversed(list(layers(env))):
        machine = own_attribute(layer, "machine")
        if isinstance(layer, CHANGING_WRAPPERS) and not is_beneath:
            raise UnusableLogError(f"{type(layer).__name__} changes what the learner is given, unlike the log")
        if machine is not None and machine.reward_functions:
            raise UnusableLogError("a machine's reward functions need more of a step than a log holds")
        if machine is not None:
            played = (RewardMachineTask if layer.machine_pays else RewardMachineObservation)(played, machine)
        elif own_attribute(layer, "follower") is not None and layer.encoding is not None:
            played = SubgoalObservation(played, layer.guide)
        is_beneath &= isinstance(played, PlayedBack) and own_attribute(layer, "shaping") is None
    if played.observation_space != observation_space_of(env):
        raise UnusableLogError(f"the learner observes {observation_space_of(env)}, unlike the log")
    return GuidedShaping(played, shaping.guide, shaping.gamma, shaping.mode, shaping.bonus)


def _experience_in(data: Episodes, played: Any) -> Iterator[Experience]:
    assert data.actions is not None
    is_step = np.zeros(len(data.labels), bool)
    is_step[data.step_rows] = True
    for length in np.diff(data.starts[: data.starts.searchsorted(MAX_STEPS) + 1]).tolist():
        obs, _ = played.reset()
        for _ in range(min(length - 1, MAX_STEPS)):
            row = played.unwrapped.row + 1
            state = played.follower_state
            next_obs, reward, terminated, _, info = played.step(data.actions[row])
            if is_step[row]:
                yield Experience(obs, data.actions[row], reward, next_obs, terminated, info, state)
            if terminated:  # the log may be of another task, which went on
                break
            obs = next_obs


def logged_experience(data: Episodes, env: Any, in_other_states: bool, seed: int | None = None) -> list[Experience]:
    """The log's steps, with the observations and the shaped rewards that `env` would have given.

    :param data: The log.
    :param env: Any form of a lone agent's shaped environment.
    :param in_other_states: Also replay each step under another subgoal, or from another state of the task where the
        model says that this changes no outcome. A learner then knows the ways that it seldom needs.
    :param seed: Picks those.
    """
    played = _played_back(data, env)
    experience = list(_experience_in(data, played))
    if not in_other_states or not experience:
        return experience
    rng = np.random.default_rng(seed)
    if isinstance(played.env, SubgoalObservation) and isinstance(played.shaping.follower, ClosedLoop):
        return experience + _under_other_subgoals(experience, played, rng)
    model = getattr(played.guide, "model", None)
    is_exact = model is not None and not played.guide.problem.things and (model.choices.task_states == ANY_STATE).all()
    if isinstance(played.env, RewardMachineTask) and is_exact:
        return experience + _in_other_task_states(experience, played, rng)
    return experience


def _under_other_subgoals(experience: list[Experience], played: Any, rng: np.random.Generator) -> list[Experience]:
    shaping, encoding = played.shaping, played.env.encoding
    follower = shaping.follower
    goals = [number for number, goal in enumerate(played.guide.paths.goals) if goal.cells]
    replayed = []
    for each, goal in zip(experience, rng.choice(goals, len(experience)).tolist() if goals else ()):
        if follower.aim(each.follower_state).outcome != UNDER_WAY:
            continue
        state, info = follower.assign(each.follower_state, goal), each.info
        move = info[keys.PREVIOUS_CELL], info.get(keys.JUDGED_ACTION, UNKNOWN_ACTION), info[keys.CELL]
        next_state, added = shaping.steps[state, info[LABELS], *move, each.terminated, info[keys.TASK_REWARD]]
        obs = encoding.join_feature(encoding.strip(each.obs), follower.feature(state))
        next_obs = encoding.join_feature(encoding.strip(each.next_obs), follower.feature(next_state))
        replayed.append(Experience(obs, each.action, info[keys.TASK_REWARD] + added, next_obs, each.terminated, {}))
    return replayed


def _in_other_task_states(experience: list[Experience], played: Any, rng: np.random.Generator) -> list[Experience]:
    relabeller, encoding = Relabeller.for_env(played), played.env.encoding
    table, suffix = relabeller.table, encoding.suffix
    names = [each.info[keys.PREVIOUS_MACHINE_STATE] for each in experience]
    real = relabeller.state_numbers(names, np.array([suffix.view(each.obs) for each in experience]))
    possible = np.unique([state for number in np.unique(real) for state in table.alternatives(number)])
    states = rng.choice(possible, len(experience))
    steps = [relabeller.read(each.info, each.reward, each.terminated) for each in experience]
    replayed = relabeller.replay(states, WorldStep(*map(np.array, zip(*steps))))
    columns = suffix.of_states(table, states), suffix.of_states(table, replayed.next_states)

    def showing(obs: Any, shown: Array) -> Any:
        return encoding.join(encoding.strip(obs), encoding.template(shown))

    return [
        Experience(showing(each.obs, before), each.action, reward, showing(each.next_obs, after), terminated, {})
        for each, before, after, reward, terminated in zip(experience, *columns, replayed.rewards, replayed.terminated)
    ]
