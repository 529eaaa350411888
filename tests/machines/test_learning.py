import math

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs.machines import learning, learning_kernels
from cgc_envs.machines.traces import Traces


def test_the_score_of_a_worked_example():
    traces, sets = Traces(), [frozenset(name) for name in "abcd"]
    for labels in ([0, 0, 2, 3], [1, 2, 2, 0], [0, 2, 3]):  # c leads to d after a, and to a after b
        traces.add(sets, np.array(labels))
    forgetful = cgc_envs.MachineBuilder("u").build()
    mindful = cgc_envs.MachineBuilder("u", states=["u", "v"]).edge("u", "v", "b").build()
    assert learning.score_machine(traces, forgetful) == pytest.approx(3 * math.log(2))
    assert learning.score_machine(traces, mindful) == 0


def test_more_than_64_label_sets():
    traces, sets = Traces(), [frozenset([f"p{number}"]) for number in range(100)]
    for number in range(1, 100):
        traces.add(sets, np.array([0, number]))
    assert learning.score_machine(traces, cgc_envs.MachineBuilder("u").build()) == pytest.approx(99 * math.log(99))


def test_it_learns_a_memory_as_good_as_the_perfect_one():
    data = cgc_envs.collect(gym.make("cgc/Cookie-v0"), 15, seed=0)
    traces, learned = learning.traces_of(data), cgc_envs.learn_machine(data, max_states=6, effort=0.1)
    perfect = learning.score_machine(traces, cgc_envs.task_machine("Cookie-v0"))
    assert learned.score <= perfect + 1e-6 < learning.score_machine(traces, cgc_envs.MachineBuilder("u").build())
    assert learning.score_machine(traces, learned.machine) == pytest.approx(learned.score)
    delta = learned.delta
    assert (delta[delta, np.arange(delta.shape[1])] == delta).all()  # a state entered on l loops on l
    assert {edge.reward for edge in learned.machine.definition.edges} == {0, 1}


def test_a_cue_that_predicts_only_the_reward_is_remembered():
    label_sets, rng = [frozenset({name}) for name in ("red", "blue", "hall", "left", "right")], np.random.default_rng(0)
    with_rewards, without = Traces(), Traces()
    for cue, turn in rng.integers(2, size=(60, 2)):
        labels = np.array([cue, 2, 2, 3 + turn])
        with_rewards.add(label_sets, labels, np.array([0, 0, 0, (cue == turn) * rng.uniform(0.5, 1)]))
        without.add(label_sets, labels)
    machine = learning.search(with_rewards, 3, 0, 0.002).machine
    red, blue = (machine.step(machine.step(machine.initial, cue)[0], "hall")[0] for cue in ("red", "blue"))
    assert machine.step(red, "left")[1] > 0 == machine.step(red, "right")[1]
    assert machine.step(blue, "right")[1] > 0 == machine.step(blue, "left")[1]
    assert len(learning.search(without, 3, 0, 0.002).machine.states) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_search_skips_only_changes_that_leave_the_score_alone(seed):
    traces = learning.traces_of(cgc_envs.collect(gym.make("cgc/TwoKeys-v0"), 2, seed=0))
    tree, idle = traces.tree(), learning.padded(np.zeros((0, 0), int), 6, len(traces.numbers))
    delta, score = learning_kernels.anneal(tree, idle, 3000, 5.0, 0.1, seed)
    assert score == learning.score_delta(tree, delta) < learning.score_delta(tree, idle)
