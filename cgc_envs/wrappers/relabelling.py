"""Replaying a real step from other machine states: which of them are possible, and what each would have paid."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Numbering, with_room
from cgc_envs.errors import InputError
from cgc_envs.guidance.follower import UNKNOWN_ACTION, MachineFollower, Step
from cgc_envs.guidance.shaping import Shaping
from cgc_envs.lookup import check_machine, find_attribute, layers, own_attribute
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable
from cgc_envs.machines.task import task_step
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.encoding import Suffix
from cgc_envs.wrappers.info import Info

NO_STATE = -1
MAX_REMEMBERED_CHECKS = 20_000
SHOW_A_MACHINE = (
    "replaying steps needs a lone agent that is shown a machine: wrap its environment in RewardMachineTask(env, "
    "machine), or for a guide in RewardMachineObservation(env, guide.machine) instead of SubgoalObservation"
)
PASS_A_RELABELLER = 'pass replay_buffer_kwargs={"relabeller": cgc_sb3.relabeller_of(env)}'
CHANGED_OBSERVATION = (
    "the observation does not end with this machine's state alone, so a step cannot be replayed from another: put "
    "wrappers that change, stack or skip observations beneath the machine's, which goes outermost"
)


class WorldStep(NamedTuple):
    """What happened in a step, whatever the machine's state. For a batch of steps, each entry is an array."""

    previous_labels: Any = 0
    labels: Any = 0
    machine_labels: Any = 0
    previous_cell: Any = 0
    cell: Any = 0
    world_reward: Any = 0.0
    world_ended: Any = False
    world_success: Any = False
    function_rewards: Any = ()
    action: Any = UNKNOWN_ACTION


class Replayed(NamedTuple):
    """Steps as they would have gone. Each entry is an array, or broadcasts to one."""

    next_states: Array
    rewards: Array
    """What the learner is paid, with any shaping."""
    terminated: Array
    task_rewards: Array
    success: Array


class Relabeller:
    """Replays real steps from other states of a machine. States are numbers in `table`.

    Where the world hides nothing, a step is possible in every state that is not terminal, with every value of the
    counters met so far. Elsewhere the machine's state says something about what is hidden. Then a step is possible
    only in states that have really seen its two label sets in a row, and of those that look alike to the learner, only
    in the last. A step that ended the episode there stands only for its own state: how often a look ends it depends on
    what that state knew, so any other would take luck for the rule.

    :param machine: The machine whose state the learner is shown.
    :param propositions: The environment's. Without them, steps are read by their `machine_labels`.
    :param pays: Whether the machine pays and ends episodes, as in `RewardMachineTask`.
    :param hides_state: Whether to skip the states that have not seen a step.
    :param shaping: The environment's shaping, whose guide must follow `machine`.
    :param observation_size: The entries in the machine wrapper's flat observation. Without it, `info` must tell.
    """

    def __init__(
        self,
        machine: RewardMachine,
        propositions: Propositions | None = None,
        pays: bool = True,
        hides_state: bool = False,
        shaping: Shaping | None = None,
        observation_size: int | None = None,
    ) -> None:
        self.machine, self.propositions, self.observation_size = check_machine(machine), propositions, observation_size
        self.pays, self.hides_state, self.shaping = pays, hides_state, None
        if shaping is None:
            self.table = MachineTable(machine, propositions)
        elif shaping.guide.follows(machine):
            follower = MachineFollower(shaping.guide, shaping.follower.propositions)
            self.table, self.shaping = follower.table, Shaping(follower, shaping.mode, shaping.gamma, shaping.bonus)
        else:
            raise InputError("steps cannot be replayed under a shaping that follows another machine than the agent's")
        self.possible_states = np.full((1, 0), NO_STATE)
        """The states in which steps are possible, by `pair` and `slot`."""
        self._pairs: Numbering[tuple[int, int]] = Numbering()
        self._slots: Numbering[Hashable] = Numbering()
        self._slot_of: dict[int, int] = {}
        self._checked: set[Hashable] = set()

    @classmethod
    def for_env(cls, env: Any, assume_hidden: bool = False, find: Callable[[str], Any] | None = None) -> Self:
        """The relabeller for an environment's outermost machine, and for its shaping.

        :param env: A single or vector environment.
        :param assume_hidden: What to take for `hides_state` if the environment has no attribute of that name.
        :param find: Gives the environment's attribute of a name, or None. The default looks through its wrappers.
        """
        find = find or partial(find_attribute, env)
        pays, hides_state = find("machine_pays"), find("hides_state")
        if pays is None or find("possible_agents") is not None:
            raise InputError(SHOW_A_MACHINE)
        for layer in takewhile(lambda layer: own_attribute(layer, "machine_pays") is None, layers(env)):
            if own_attribute(layer, "propositions") is not None:
                raise InputError(f"{type(layer).__name__} changes labels that the machine has read: put it beneath")
            if own_attribute(layer, "encoding") is not None:
                raise InputError(SHOW_A_MACHINE)
        if hides_state is None:
            hides_state = assume_hidden
        # A machine that does not pay is a memory, which is of use only where something is hidden.
        hides_state = hides_state or not pays
        return cls(find("machine"), find("propositions"), pays, hides_state, find("shaping"), find("observation_size"))

    @property
    def fields(self) -> list[str]:
        """The entries of a `WorldStep` that replaying it needs."""
        needed = {
            "previous_labels": self.hides_state,
            "labels": self.hides_state or self.propositions is not None,
            "machine_labels": self.propositions is None,
            "previous_cell": self.shaping is not None,
            "cell": self.shaping is not None,
            "action": self.shaping is not None and self.shaping.reads_actions,
            "world_reward": not self.pays,
            "world_ended": True,
            "function_rewards": self.pays and bool(self.machine.reward_functions),
        }
        return [name for name in needed if needed[name]]

    def suffix_within(self, space: spaces.Space[Any]) -> Suffix:
        """Where the learner's observations show the machine's state."""
        try:
            return Suffix.within(space, len(self.machine.features), len(self.machine.counters))
        except InputError:
            raise InputError(CHANGED_OBSERVATION) from None

    def check_info(self, info: Info) -> None:
        """Raise unless a step's `info` comes from the kind of environment that this was made for."""
        if keys.PREVIOUS_MACHINE_STATE not in info or (self.pays and keys.WORLD_ENDED not in info):
            raise InputError(f"the steps lack the infos of RewardMachineTask: {PASS_A_RELABELLER}")
        if (keys.CELL in info) != (self.shaping is not None):
            raise InputError(f"shaped rewards are replayed by the environment's own shaping: {PASS_A_RELABELLER}")

    def read(self, info: Info, reward: float, terminated: bool) -> WorldStep:
        """The world's part of what an environment's `step` returned."""
        return WorldStep(
            previous_labels=info[keys.PREVIOUS_LABELS],
            labels=info[keys.LABELS],
            machine_labels=info.get(keys.MACHINE_LABELS, 0),
            previous_cell=info.get(keys.PREVIOUS_CELL, 0),
            cell=info.get(keys.CELL, 0),
            world_reward=0.0 if self.pays else float(info.get(keys.TASK_REWARD, reward)),
            world_ended=bool(info[keys.WORLD_ENDED] if self.pays else terminated),
            function_rewards=tuple(info.get(keys.MACHINE_REWARDS, ())),
            action=info.get(keys.JUDGED_ACTION, UNKNOWN_ACTION),
        )

    def state_numbers(self, names: Sequence[int] | Array, suffixes: Array) -> Array:
        """The states that have these indices into `machine.states`, and the counters that these suffixes end with."""
        machine = self.machine
        if not machine.counters:
            return np.array(names)
        counters = suffixes[:, -len(machine.counters) :].astype(np.int64).tolist()
        return np.array([self.table.number((machine.states[name], tuple(row))) for name, row in zip(names, counters)])

    def shown_states(self, suffix: Suffix, obs: Any, infos: Sequence[Info]) -> Array:
        """The states that real steps began in. Their observations must show them at the end, and nowhere else."""
        shown, names = suffix.view(obs), [info[keys.PREVIOUS_MACHINE_STATE] for info in infos]
        size = suffix.width if suffix.key else self.observation_size or infos[0].get(keys.OBSERVATION_SIZE)
        if np.shape(shown if suffix.key else obs)[1] != size or max(names) >= len(self.machine.states):
            raise InputError(CHANGED_OBSERVATION)
        states = self.state_numbers(names, shown)
        if shown.tolist() != suffix.of_states(self.table, states).tolist():
            raise InputError(CHANGED_OBSERVATION)
        return states

    def pair(self, previous_labels: int, labels: int) -> int:
        """The row of `possible_states` for steps with these two label sets."""
        if not self.hides_state:
            return 0
        pair = self._pairs[previous_labels, labels]
        self.possible_states = with_room(self.possible_states, pair + 1, NO_STATE)
        return pair

    def met_with(self, state: int) -> list[int]:
        """The states that steps may be replayed from once the agent has reached this one."""
        return [state] if self.hides_state else self.table.alternatives(state)

    def slot(self, state: int) -> int:
        """The column of `possible_states` for a state that the agent has reached."""
        if state not in self._slot_of:
            if self.pays and self.table.terminal[state]:
                raise InputError("a step began after the machine had ended the episode: call reset() first")
            table, taken = self.table, len(self._slots)
            for each in self.met_with(state):
                shown = int(table.features[each]), *table.counters[each].tolist()
                self._slot_of[each] = self._slots[shown if self.hides_state else each]
            added = np.full((len(self.possible_states), len(self._slots) - taken), NO_STATE)
            if not self.hides_state:
                added[0] = self.met_with(state)
            self.possible_states = np.hstack([self.possible_states, added])
        return self._slot_of[state]

    def note(self, state: int, previous_labels: int, labels: int) -> Array:
        """Take in a real step from `state`, and give its row of `possible_states`."""
        pair, slot = self.pair(previous_labels, labels), self.slot(state)
        self.possible_states[pair, slot] = state
        row: Array = self.possible_states[pair]
        return row

    def sources(self, state: int, step: WorldStep) -> Array:
        """Take in a real step from `state`, and give the states to replay it from."""
        possible = self.note(state, step.previous_labels, step.labels)
        return np.array([state]) if self.hides_state and step.world_ended else possible[possible != NO_STATE]

    def possible(self, states: Array, steps: WorldStep) -> Array:
        """The same for a batch of noted steps, as a row each with `NO_STATE` in the gaps."""
        if not self.hides_state:
            return np.broadcast_to(self.possible_states, (len(states), len(self._slots)))
        pairs = zip(steps.previous_labels.tolist(), steps.labels.tolist())
        possible = self.possible_states.take(list(map(self._pairs.__getitem__, pairs)), axis=0)
        possible[steps.world_ended] = NO_STATE
        possible[np.arange(len(states)), list(map(self._slot_of.__getitem__, states.tolist()))] = states
        return possible

    def replay(self, states: Array, steps: WorldStep, moves: Array | None = None) -> Replayed:
        """Each step of a batch from the state beside it, or one step from each state.

        :param states: Where the steps begin.
        :param steps: What happened in the world.
        :param moves: The machine's moves from `table.step`, if the caller has them.
        """
        table, labels = self.table, steps.machine_labels if self.propositions is None else steps.labels
        if moves is None:
            moves = table.step(states, labels if np.ndim(labels) else np.full(len(states), labels))
        if self.pays:
            paid = np.asarray(steps.function_rewards) if self.machine.reward_functions else None
            targets, task_rewards, ended, success = task_step(
                table, moves, steps.world_ended, steps.world_success, paid
            )
        else:
            targets, ended, success = table.targets[moves], steps.world_ended, steps.world_success
            task_rewards = steps.world_reward
        rewards = task_rewards
        if self.shaping is not None:
            step = Step(steps.previous_cell, steps.action, steps.cell, ended, task_rewards)
            rewards = rewards + self.shaping.added(states, targets, labels, step)
        return Replayed(targets, rewards, ended, task_rewards, success)

    def check(
        self, states: Array, steps: list[WorldStep], infos: Sequence[Info], rewards: list[float], ended: list[bool]
    ) -> None:
        """Raise unless replaying real steps from their own states gives what the learner was given."""
        reached = [info[keys.MACHINE_STATE] for info in infos]
        facts = list(zip(states.tolist(), steps, reached, rewards, ended))
        if self._checked.issuperset(facts):
            return
        replayed = self.replay(states, WorldStep(*map(np.array, zip(*steps))))
        if self.table.names[replayed.next_states].tolist() != reached:
            raise InputError("the machine moved unlike its replay: replay needs a lone agent and the very same machine")
        for paid, expected in zip(rewards, replayed.rewards.tolist()):
            if not abs(paid - expected) <= 1e-6 * max(1.0, abs(expected)):
                raise InputError(
                    f"a step paid {paid:g} where replaying it pays {expected:g}: replay cannot recompute rewards that "
                    "a wrapper above the machine changes, other than GuidedShaping and VecNormalize"
                )
        if replayed.terminated.tolist() != ended:
            raise InputError("a wrapper above the machine changes when episodes terminate: put it beneath")
        if len(self._checked) > MAX_REMEMBERED_CHECKS:
            self._checked.clear()
        self._checked.update(facts)

    def fresh(self) -> Self:
        """A copy that has noted nothing."""
        return type(self)(*self.__reduce__()[1])

    def __reduce__(self) -> tuple[Any, ...]:
        """Users' SB3 files hold this, so it names nothing of the table's insides."""
        arguments = self.machine, self.propositions, self.pays, self.hides_state, self.shaping, self.observation_size
        noted = self.table.states, self.possible_states, dict(self._pairs), dict(self._slots), self._slot_of
        return type(self), arguments, noted

    def __setstate__(self, noted: tuple[Any, ...]) -> None:
        states, self.possible_states, pairs, slots, self._slot_of = noted
        self._pairs, self._slots = Numbering(pairs), Numbering(slots)
        for state in states:
            self.table.number(state)
