"""Counterfactual replay for any SB3 off-policy algorithm."""

from typing import Any, ClassVar

import cloudpickle
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers.info import HIDES_STATE, PREVIOUS_MACHINE_STATE, Info
from cgc_envs.wrappers.relabelling import NO_STATE, Relabeller, WorldStep
from cgc_sb3.agents.release_1 import upgrade_columns
from cgc_sb3.agents.sampling import draw, gather, random_indices, tensors
from cgc_sb3.vec_env.batch import RAW_TERMINAL_OBSERVATION

N_STEPS = "n-step returns cannot be replayed: another machine state would lead to other actions"
EMPTY_IT = "so they cannot be replayed in this environment: empty the buffer first, with replay_buffer.reset()"


def relabeller_of(env: Any, assume_hidden: bool = False) -> Relabeller:
    """What replays an environment's steps: its machine, its shaping, and whether its world hides anything.

    :param env: A Gymnasium environment or an SB3 `VecEnv`.
    :param assume_hidden: What to take for `hides_state` if the environment has no attribute of that name.
    """
    if not isinstance(env, VecEnv):
        return Relabeller.for_env(env, assume_hidden)
    return Relabeller.for_env(env, assume_hidden, lambda name: env.get_attr(name, 0)[0] if env.has_attr(name) else None)


class RelabellingBuffer(ReplayBuffer):
    """Keeps what a `Relabeller` needs beside each step, and checks each step that is added against it.

    It takes the arguments of SB3's `ReplayBuffer`, and flat or Dict observations.
    """

    dict_form: ClassVar[type["RelabellingBuffer"]]
    relabeller: Relabeller

    def __new__(cls, buffer_size: int = 0, observation_space: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(observation_space, spaces.Dict) or issubclass(cls, DictReplayBuffer):
            return super().__new__(cls)
        if not issubclass(cls.dict_form, cls):
            raise InputError(f"for Dict observations, {cls.__name__} must subclass {cls.dict_form.__name__}")
        return super().__new__(cls.dict_form)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.pop("n_steps", 1) > 1:
            raise InputError(N_STEPS)
        if kwargs.get("optimize_memory_usage"):
            raise InputError("optimize_memory_usage loses each episode's last observation, which replaying it needs")
        super().__init__(*args, **kwargs)
        self.columns: dict[str, Array] = {}
        """`states`, which indexes `machine.states`, and the relabeller's `fields`. Shapes are (time, environments)."""

    def check_fit(self, relabeller: Relabeller) -> None:
        """Raise if the steps that are stored cannot be replayed by this relabeller."""
        if self.size() and (lacking := set(relabeller.fields) - set(self.columns)):
            raise InputError(f"the stored steps lack {', '.join(sorted(lacking))}, {EMPTY_IT}")

    def follow(self, relabeller: Relabeller) -> None:
        """Replay by this relabeller from now on, and tell it of the steps that are stored."""
        self.check_fit(relabeller)
        machine = relabeller.machine
        self.suffix = relabeller.suffix_within(self.observation_space)
        self.relabeller = relabeller
        masks = (relabeller.propositions or machine.propositions).array([]).dtype
        dtypes: dict[str, Any] = dict.fromkeys(("previous_labels", "labels", "machine_labels"), masks)
        dtypes |= {"states": np.int32, "previous_cell": np.int32, "cell": np.int32, "world_ended": bool}
        dtypes["action"] = np.int32
        stored, self.columns = self.columns, {}
        for name in ("states", *relabeller.fields):
            widths = [len(machine.reward_functions)] if name == "function_rewards" else []
            self.columns[name] = np.zeros((self.buffer_size, self.n_envs, *widths), dtypes.get(name, np.float32))
            if self.size():
                self.columns[name][: self.size()] = stored[name][: self.size()]
        if self.size():
            oldest_first = np.roll(np.arange(self.size() * self.n_envs), -self.pos * self.n_envs)
            names, steps = self.stored_steps(oldest_first)
            states = relabeller.state_numbers(names, gather(self.suffix.view(self.observations), oldest_first))
            for step in np.broadcast(states, steps.previous_labels, steps.labels):
                relabeller.note(*map(int, step))

    def restore(self, columns: dict[str, Array]) -> None:
        """Take these as `columns`, once SB3's own have been filled in."""
        self.columns = columns
        if self.relabeller.propositions is None:  # a machine alone does not tell what its world hides
            self.relabeller.hides_state = "previous_labels" in columns
        self.follow(self.relabeller.fresh())

    def stored_steps(self, numbers: Array) -> tuple[Array, WorldStep]:
        """The index in `machine.states` that these steps began in, and what happened in them."""
        fields = gather(self.columns, numbers)
        return fields.pop("states"), WorldStep(**fields)

    def add(self, obs: Any, next_obs: Any, action: Array, reward: Array, done: Array, infos: list[Info]) -> None:
        relabeller, rewards = self.relabeller, reward.tolist()
        terminated = [over and not info.get("TimeLimit.truncated") for over, info in zip(done.tolist(), infos)]
        relabeller.check_info(infos[0])
        steps = list(map(relabeller.read, infos, rewards, terminated))
        names = [info[PREVIOUS_MACHINE_STATE] for info in infos]
        states = relabeller.shown_states(self.suffix, obs, infos)
        relabeller.check(states, steps, infos, rewards, terminated)
        if not isinstance(next_obs, dict):
            for row in done.nonzero()[0]:
                next_obs[row] = _last_observation(next_obs[row], infos[row])
        for state, step in zip(states.tolist(), steps):
            relabeller.note(state, step.previous_labels, step.labels)
        for name, column in self.columns.items():
            column[self.pos] = names if name == "states" else [getattr(step, name) for step in steps]
        if not self.handle_timeout_termination:
            self.timeouts[self.pos] = done > terminated
        super().add(obs, next_obs, action, reward, done, infos)

    def are_over(self, numbers: Array, terminated: Array) -> Array:
        """Whether these steps end the return, given whether they terminate as replayed."""
        if self.handle_timeout_termination:
            return terminated
        return np.asarray(terminated | (self.timeouts.take(numbers) > 0))


def _last_observation(given: Array, info: Info) -> Any:
    """Under VecNormalize, SB3 casts an episode's last observation to the raw dtype before it undoes the normalising."""
    if RAW_TERMINAL_OBSERVATION in info:
        return info[RAW_TERMINAL_OBSERVATION]
    if given.dtype.kind != "f" and info.get("terminal_observation", given).dtype.kind == "f":
        raise InputError(
            "VecNormalize garbles each episode's last observation when observations are integers: pass it "
            "norm_obs=False, or use cgc_sb3.make_vec_env or BatchVecEnv"
        )
    return given


class CounterfactualReplayBuffer(RelabellingBuffer):
    """Stores each real step once, and replays it from a random possible machine state when sampled.

    Pass it as `replay_buffer_class`, with one of these in `replay_buffer_kwargs`.

    :param machine: The machine of the environment's `RewardMachineTask`.
    :param relabeller: From `relabeller_of(env)`. This also covers `GuidedShaping` and `RewardMachineObservation`.
    """

    _number = None  # the first release's pickles look this name up

    def __init__(
        self, *args: Any, machine: RewardMachine | None = None, relabeller: Relabeller | None = None, **kwargs: Any
    ) -> None:
        if (machine is None) == (relabeller is None):
            raise InputError('replay_buffer_kwargs needs either a "machine" (a RewardMachine) or a "relabeller"')
        if machine is not None:
            relabeller = Relabeller(machine)
        if not isinstance(relabeller, Relabeller):
            raise InputError(f"expected a relabeller from cgc_sb3.relabeller_of(env), not {relabeller!r}")
        super().__init__(*args, **kwargs)
        self.follow(relabeller.fresh())

    def add(self, obs: Any, next_obs: Any, action: Array, reward: Array, done: Array, infos: list[Info]) -> None:
        if self.relabeller.propositions is None and not self.size():  # a machine alone does not tell this
            self.follow(Relabeller(self.relabeller.machine, hides_state=bool(infos[0].get(HIDES_STATE))))
        super().add(obs, next_obs, action, reward, done, infos)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        relabeller, suffix, numbers = self.relabeller, self.suffix, draw(self, batch_size)
        names, steps = self.stored_steps(numbers)
        obs, next_obs = gather(self.observations, numbers), gather(self.next_observations, numbers)
        if relabeller.hides_state:
            possible = relabeller.possible(relabeller.state_numbers(names, suffix.view(obs)), steps)
            slots = (np.random.random(possible.shape) + (possible != NO_STATE)).argmax(axis=1)
            states = possible[np.arange(batch_size), slots]
        else:
            everywhere = relabeller.possible_states[0]
            states = everywhere[random_indices(len(everywhere), batch_size)]
        replayed = relabeller.replay(states, steps)
        suffix.view(obs)[:] = suffix.of_states(relabeller.table, states)
        suffix.view(next_obs)[:] = suffix.of_states(relabeller.table, replayed.next_states)
        columns = (
            self._normalize_obs(obs, env),
            gather(self.actions, numbers),
            self._normalize_obs(next_obs, env),
            self.are_over(numbers, replayed.terminated).astype(np.float32)[:, None],
            self._normalize_reward(replayed.rewards.astype(np.float32)[:, None], env),
        )
        samples = DictReplayBufferSamples if isinstance(obs, dict) else ReplayBufferSamples
        return samples(*(tensors(column, self.device) for column in columns))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"relabeller": cloudpickle.dumps(self.relabeller)}  # a reward function may be a lambda

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "relabeller" in state:
            relabeller = cloudpickle.loads(state["relabeller"])
        else:
            relabeller = Relabeller(state["machine"])
            state = {name: value for name, value in state.items() if not name.startswith("_")}
            state["columns"] = upgrade_columns(state, relabeller)
        vars(self).update(state)
        self.follow(relabeller)


class DictCounterfactualReplayBuffer(CounterfactualReplayBuffer, DictReplayBuffer):
    """What `CounterfactualReplayBuffer` becomes for Dict observations."""


CounterfactualReplayBuffer.dict_form = DictCounterfactualReplayBuffer
