"""DQRM on a machine that it learns from random traces, and again when it is surprised."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cgc_envs.arrays import Array
from cgc_envs.collecting import collect_steps
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.machines import learning
from cgc_envs.machines.definition import Definition
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.table import MachineTable
from cgc_envs.machines.traces import Traces
from cgc_envs.wrappers.info import LABELS, PREVIOUS_LABELS, PREVIOUS_MACHINE_STATE
from cgc_sb3.agents.dqrm import DQRM
from cgc_sb3.runs.algorithms.dqn import DqnLearner
from cgc_sb3.runs.checkpoint import LEARNED_MACHINE, under_prefix, with_prefix
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.schema import whole_number
from cgc_sb3.runs.settings import Settings, seed_for

RELEARN_EVERY = 100_000
RELEARN_EFFORT = 0.15
WORTH_A_CHANGE = 0.01
"""A new machine must lower the score by this share. Smaller gains fit noise, and would cost the replay buffer."""
SETTLING_SHARE = 0.25
"""The machine stays as it is for this last part of the run, so that the policy ends fitted to it."""
LEAST_TRACE_ROOM = 100
"""Where random episodes end early, a better policy's traces may still grow this long."""


class LrmLearner(DqnLearner):
    class Hyperparameters(DqnLearner.Hyperparameters):
        max_states: Annotated[int, whole_number(1, learning.MAX_STATES)] = 10
        trace_steps: Annotated[int, whole_number(1, 10**8)] = 200_000
        search_effort: Annotated[float, Field(gt=0, le=1000)] = 1.0

    model_class = DQRM
    own_hyperparameters = (*DqnLearner.own_hyperparameters, "max_states", "trace_steps", "search_effort")
    stands_alone = False
    default_guide = "none"
    needs_machine = True

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if settings.guide != "none":
            raise InputError("lrm-dqrm learns its own machine, so it takes no --guide")
        if world.machine_pays:
            raise InputError(f"{settings.env} shows its machine, so lrm-dqrm has nothing to learn: use dqrm or q")

    def __init__(self, settings: Settings, guide: Guide | None, device: str = "cpu", steps: int = 0) -> None:
        self._machine = RewardMachine(Definition("u0"))
        super().__init__(settings, MachineGuide(self._machine), device, steps)
        self._propositions = self.model.env.get_attr("propositions", 0)[0]
        self._traces, self._delta = Traces(), np.zeros((0, 0), np.int64)
        self._expected: set[tuple[int, int, int, float]] = set()
        self._searched, self._next_search, self._longest_trace = 0, 0, 0
        self._use(self._machine)

    def _use(self, machine: RewardMachine) -> None:
        """Start afresh with this machine."""
        self._machine, self.stack = machine, replace(self.stack, guide=MachineGuide(machine))
        self.build()
        self._open_traces: list[list[tuple[int, float]]] = [[] for _ in range(self.model.n_envs)]
        """Each environment's labels and reward, wherever the labels changed or something was paid."""
        self._surprised = [False] * self.model.n_envs

    def advance(self, steps: int) -> Array:
        if not self._traces.sequences:
            env, seed = self.settings.stack.single(), seed_for("data", self.settings.seed)
            self._traces = learning.traces_of(*collect_steps(env, self.values.trace_steps, seed))
        may_change = self._next_search <= self.steps < (1 - SETTLING_SHARE) * self.settings.steps
        if may_change and len(self._traces.sequences) > self._searched:
            self._search()
        return super().advance(steps)

    def _search(self) -> None:
        traces, first = self._traces, not self._delta.size
        effort = self.values.search_effort * (1 if first else RELEARN_EFFORT)
        found = learning.search(traces, self.values.max_states, self.seed + self.steps, effort, self._delta)
        if first or found.score < (1 - WORTH_A_CHANGE) * learning.score_machine(traces, self._machine):
            self._delta = found.delta
            self._change_to(found.machine)
        self._searched, self._next_search = len(traces.sequences), self.steps + RELEARN_EVERY
        self._note_expected()

    def _change_to(self, learned: RewardMachine) -> None:
        """Each new state inherits the Q function of the old one that the traces most often show in its place."""
        # Spare states give every machine's network the same shape.
        states = [f"u{number}" for number in range(self.values.max_states)]
        old_machine, old_model = self._machine, self.model
        self._use(RewardMachine(replace(learned.definition, states=states)))
        if len(old_machine.states) != len(states):
            return
        together = np.zeros((len(states), len(states)))
        for new, old in zip(self._walk(self._machine), self._walk(old_machine)):
            np.add.at(together, (new, old), 1)
        self.model.policy.load_state_dict(old_model.policy.state_dict())
        for network in (self.model.q_net, self.model.q_net_target):
            network.take_heads(together.argmax(axis=1))

    def _walk(self, machine: RewardMachine) -> Iterator[list[int]]:
        """For each trace, the machine's state after each of its label sets."""
        table = MachineTable(machine, self._propositions)
        masks = list(map(self._propositions.mask, self._traces.numbers))
        for sequence in self._traces.sequences:
            states = [table.initial]
            for label in sequence:
                states.append(table.moves[states[-1]][masks[label]].target)
            yield states[1:]

    def _note_expected(self) -> None:
        """The sets N(u, l), as u, l, a label set that may follow, and the sign of its reward."""
        masks, self._expected = list(map(self._propositions.mask, self._traces.numbers)), set()
        self._longest_trace = max(LEAST_TRACE_ROOM, *map(len, self._traces.sequences))
        for states, sequence, rewards in zip(self._walk(self._machine), self._traces.sequences, self._traces.rewards):
            labels = [masks[label] for label in sequence]
            self._expected.update(zip(states, labels, labels[1:], np.sign(rewards[1:, 0]).tolist()))

    def on_step(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        super().on_step(rewards, dones, infos)
        for row, (info, reward) in enumerate(zip(infos, rewards.tolist())):
            before, labels, trace = info[PREVIOUS_LABELS], info[LABELS], self._open_traces[row]
            # A policy that paces to and fro would swamp the score, and the machine would learn to predict that.
            has_room = len(trace) < self._longest_trace
            if has_room and (labels != before or reward or (trace and trace[-1][1])):
                trace += [(labels, reward)] if trace else [(before, 0.0), (labels, reward)]
            if has_room and labels != before:
                outcome = info[PREVIOUS_MACHINE_STATE], before, labels, float(np.sign(reward))
                self._surprised[row] |= outcome not in self._expected
            if "episode" in info:
                if self._surprised[row]:
                    self._add_trace(*zip(*trace))
                self._open_traces[row], self._surprised[row] = [], False

    def _add_trace(self, labels: tuple[int, ...], rewards: tuple[float, ...]) -> None:
        masks, index = np.unique(labels, return_inverse=True)
        self._traces.add([frozenset(self._propositions.names(mask)) for mask in masks], index, np.array(rewards))

    def policy(self) -> dict[str, Array]:
        return super().policy() | {LEARNED_MACHINE: np.frombuffer(self._machine.to_text().encode(), np.uint8)}

    def load_policy(self, arrays: dict[str, Array]) -> None:
        self._use(RewardMachine.from_text(arrays[LEARNED_MACHINE].tobytes().decode()))
        super().load_policy({name: array for name, array in arrays.items() if name != LEARNED_MACHINE})

    def state(self) -> dict[str, Array]:
        traces = self._traces
        arrays = {
            "masks": np.array(list(map(self._propositions.mask, traces.numbers))),
            "labels": np.concatenate(traces.sequences),
            "lengths": np.array(list(map(len, traces.sequences))),
            "rewards": np.vstack(traces.rewards),
            "delta": self._delta,
            "search": np.array([self._searched, self._next_search]),
        }
        return super().state() | with_prefix("lrm", arrays)

    def load_state(self, arrays: dict[str, Array]) -> None:
        super().load_state(arrays)
        own, traces = under_prefix("lrm", arrays), self._traces
        traces.numbers.update((frozenset(self._propositions.names(mask)), n) for n, mask in enumerate(own["masks"]))
        cuts = own["lengths"].cumsum()[:-1]
        traces.sequences = [part.tolist() for part in np.split(own["labels"], cuts)]
        traces.rewards, self._delta = np.split(own["rewards"], cuts), own["delta"]
        self._searched, self._next_search = own["search"].tolist()
        self._note_expected()


LEARNER = LrmLearner
