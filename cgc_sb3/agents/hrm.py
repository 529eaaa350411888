"""Tabular HRM (Toro Icarte et al.): options that each take one edge of the machine, and a controller over them."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import InputError
from cgc_envs.wrappers.info import MACHINE_STATE
from cgc_envs.wrappers.relabelling import Relabeller, WorldStep
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.options import NO_OPTION, EdgeOptions, running_options
from cgc_sb3.agents.q_table import Key, QTable
from cgc_sb3.agents.tabular import QLearning
from cgc_sb3.agents.tabular_plain import PlainLoop, RealStep, Replayer


class HRM(QLearning):
    """Every step trains every option. The controller picks among the current state's, and learns from what they earn.

    An option is greedy about its own edge, so HRM learns sooner than counterfactual Q-learning and may end below the
    optimum. It takes `QLearning`'s arguments but `counterfactual`, and an environment under `RewardMachineTask`.

    >>> import cgc_envs
    >>> agent = HRM(gym.make("cgc/Office-v0", task="mail"), seed=0).learn(20_000)
    >>> int(agent.episodes[:, 1][agent.episodes[:, 3] == 1].min())
    29
    """

    _file_kind = "HRM table"
    _loop: "OptionLoop"

    def _new_table(self, n_actions: int, initial_value: float) -> QTable:
        """A row holds every option's action values, whatever the machine's state."""
        if self.counterfactual:
            raise InputError("HRM always trains every option from every step, so it takes no `counterfactual`")
        self.options = EdgeOptions(Relabeller.for_env(self.env))
        self.controller = QTable(max(map(len, self.options.of_state)), initial_value)
        """Its first columns are the options of the row's machine state."""
        return QTable(len(self.options) * n_actions, initial_value)

    def _start_loop(self) -> None:
        self._loop, self._left_at = OptionLoop(self.env, self.table, self.controller, self.options), object()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, Array]:
        """The greedy action, and the option that it follows, as SB3's `predict` gives an action and a memory.

        :param observation: One, or a batch as a vector environment gives it.
        :param state: The memory that the last call gave. Without it the option is chosen anew at each step.
        :param episode_start: Marks the observations that begin an episode.
        :param deterministic: Unused.
        """
        keys, shape = self._keys_of(observation)
        running = running_options(len(keys), state, episode_start)
        options = list(map(self._loop.greedy_option, keys, running.tolist()))
        actions = list(map(self._loop.greedy_action, keys, options))
        return np.reshape(actions, shape)[()] + self._first_action, np.array(options)

    def table_arrays(self) -> dict[str, Array]:
        controller = {f"controller_{name}": array for name, array in self.controller.to_arrays().items()}
        return super().table_arrays() | controller

    def load_table(self, arrays: dict[str, Array]) -> None:
        controller = {name: arrays[f"controller_{name}"] for name in ("observations", "values")}
        self.controller.restore(controller, self.env.observation_space)
        super().load_table(arrays)


class OptionLoop(PlainLoop):
    """Acts by one option until it ends."""

    def __init__(self, env: gym.Env[Any, Any], table: QTable, controller: QTable, options: EdgeOptions) -> None:
        super().__init__(env, table, None)
        self.controller, self.options, self._every = controller, options, np.arange(len(options))
        self._reader = Replayer(options.relabeller, env.observation_space, table)
        self._n_actions = table.values.shape[1] // len(options)
        self._ground = Memo[Key, Key](lambda key: self._reader.showing(key, np.zeros(1, int))[0])
        self._outcomes = Memo[WorldStep, tuple[Array, Array]](lambda step: options.replay(self._every, step))
        self._option = NO_OPTION
        # Where the controller chose it, and the discounted reward since then:
        self._chosen, self._earned, self._discount = (0, 0), 0.0, 1.0

    def begin(self, seed: int | None) -> None:
        super().begin(seed)
        self._option = NO_OPTION

    def _choices(self, key: Key) -> Array:
        return self.options.of_state[self._reader.state_in(key)]

    def _first_row(self, key: Key) -> int:
        """That of the first option in `_by_option`."""
        return self.table.row(self._ground[key]) * len(self._every)

    @property
    def _by_option(self) -> Array:
        return self.table.values.reshape(-1, self._n_actions)

    def choose(self, key: Key, settings: kernels.Settings, rng: Array) -> int:
        if self._option == NO_OPTION:
            row, choices = self.controller.row(key), self._choices(key)
            column = kernels.choose(self.controller.values[[row], : len(choices)].copy(), 0, settings.epsilon, rng)
            self._option, self._chosen, self._earned, self._discount = int(choices[column]), (row, column), 0.0, 1.0
        row = self._first_row(key) + self._option
        return kernels.choose(self._by_option, row, settings.epsilon, rng)  # type: ignore[no-any-return]

    def learn_from(self, step: RealStep, settings: kernels.Settings) -> None:
        rate, gamma, _ = settings
        state, happened = self._reader.read(step)
        rewards, ended = self._outcomes[happened]
        rows, next_rows = self._every + self._first_row(step.key), self._every + self._first_row(step.next_key)
        kernels.update_all(self._by_option, rows, step.action, rewards, next_rows, ended, rate, gamma)
        self._earned, self._discount = self._earned + self._discount * step.reward, self._discount * gamma
        if step.terminated or step.truncated or step.info[MACHINE_STATE] != state:
            target, controller = self._earned, self.controller
            if not step.terminated:
                row = controller.row(step.next_key)
                target += self._discount * controller.values[row, : len(self._choices(step.next_key))].max()
            controller.values[self._chosen] += rate * (target - controller.values[self._chosen])
            self._option = NO_OPTION

    def greedy_option(self, key: Key, running: int) -> int:
        """The running option if it has not ended, and else the best."""
        choices, row = self._choices(key), self.controller.rows.get(key)
        if not len(choices) or choices[0] <= running <= choices[-1]:
            return running
        return int(choices[0 if row is None else self.controller.values[row, : len(choices)].argmax()])

    def greedy_action(self, key: Key, option: int) -> int:
        row = self.table.rows.get(self._ground[key])
        return 0 if row is None else int(self._by_option[row * len(self._every) + max(option, 0)].argmax())
