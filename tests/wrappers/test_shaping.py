import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env

import cgc_envs
from cgc_envs.guidance.follower import UNKNOWN_ACTION, MachineFollower, Step
from cgc_envs.guidance.shaping import Shaping
from cgc_envs.machines.analysis import edges_left
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation

TAXI, DOORS = "cgc/TaxiAirports-v0", "cgc/LockedDoors-v0"


def solve_shaped(id, guide, mode, gamma):
    """Q over the reachable (world state, machine state) pairs, without and with shaping, and each pair's Φ."""
    tables = gym.make(id).unwrapped.tables
    shaping, cells = (
        Shaping(MachineFollower(guide, tables.propositions), mode, gamma),
        guide.positions.locate_batch(tables.observations, {}, len(tables.observations)),
    )
    cells, machine = cells[tables.observation_of], shaping.follower.table
    pairs = [
        (s, machine.start(int(tables.resting_labels[tables.observation_of[s]]))) for s in tables.start_states.tolist()
    ]
    numbers, rows = {pair: number for number, pair in enumerate(pairs)}, []
    for state, memory in pairs:
        for outcome in tables.first[state * 4 : state * 4 + 4].tolist():  # these worlds have one outcome a move
            labels, done, target = (
                int(tables.labels[outcome]),
                bool(tables.endings[outcome]),
                int(tables.next_states[outcome]),
            )
            following = target, machine.moves[memory][labels].target
            if not done and numbers.setdefault(following, len(pairs)) == len(pairs):
                pairs.append(following)
            reward = tables.rewards[outcome]
            shaped = reward + shaping.added(
                memory, following[1], labels, Step(cells[state], UNKNOWN_ACTION, cells[target], done, reward)
            )
            rows.append((reward, shaped, numbers.get(following, 0), not done))
    plain, shaped, targets, goes_on = np.reshape(rows, (-1, 4, 4)).transpose(2, 0, 1)
    values, targets = [], targets.astype(int)
    for rewards in (plain, shaped):
        q = np.zeros_like(rewards)
        for _ in range(250):
            q = (rewards + gamma * goes_on * q.max(axis=1)[targets]) @ tables.slip_matrix.T
        values.append(q)
    potentials = guide.potentials(machine.states, gamma)
    return *values, np.array([potentials[memory, cells[state]] for state, memory in pairs])


def optimal_actions(q):
    return q >= q.max(axis=1, keepdims=True) - 1e-9


@pytest.mark.parametrize("name", ["doors_guide", "linear_guide"])
def test_theorem_1(name, request):
    plain, shaped, potentials = solve_shaped(DOORS, request.getfixturevalue(name), "potential", 0.9)
    assert np.ptp(potentials) > 0.5
    np.testing.assert_allclose(shaped, plain - potentials[:, None], atol=1e-10)
    assert np.array_equal(optimal_actions(shaped), optimal_actions(plain))


def test_the_papers_shaping_changes_the_optimal_policy(linear_guide):
    plain, shaped, _ = solve_shaped(DOORS, linear_guide, "paper", 0.9)
    assert (~(optimal_actions(shaped) & optimal_actions(plain)).any(axis=1)).any()


@pytest.mark.parametrize("id", [TAXI, "cgc/LetterWorld-v0", "cgc/Office-v0"])
@given(seed=st.integers(0, 10**6), gamma=st.sampled_from([0.9, 0.99, 1.0]))
def test_discounted_shaping_sums_to_minus_the_first_potential(id, seed, gamma, guides):
    env, guide = gym.make(id, max_episode_steps=60), guides[id]
    env = GuidedShaping(env, guide, gamma)
    obs, info = env.reset(seed=seed)
    machine, names = guide.machine, env.get_wrapper_attr("propositions").names
    state = machine.step(machine.initial, names(info["labels"]))[0]
    total, weight = guide.potentials([state], gamma)[0, guide.positions.locate(obs, info)], 1.0
    for action in np.random.default_rng(seed).integers(4, size=60):
        obs, reward, terminated, _, info = env.step(action)
        state = machine.step(state, names(info["labels"]))[0]
        total, weight = total + weight * (reward - info["task_reward"]), weight * gamma
        if terminated:
            break
    left = 0 if terminated else weight * guide.potentials([state], gamma)[0, guide.positions.locate(obs, info)]
    assert total == pytest.approx(left, abs=1e-9)


@pytest.fixture(scope="module")
def guides(taxi_data):
    alone = {id: cgc_envs.find_guidance(gym.make(id)) for id in ("cgc/LetterWorld-v0", "cgc/Office-v0")}
    return alone | {TAXI: cgc_envs.find_guidance(gym.make(TAXI), taxi_data)}


def shaped_doors(env, guide, mode):
    return GuidedShaping(RewardMachineObservation(env, guide.machine), guide, 0.9, mode)


def test_the_paper_pays_gamma_m_on_navigation_only(linear_guide):
    env = shaped_doors(gym.make(DOORS, slip=0), linear_guide, "paper")
    env.reset(options={"layout": {"apple": "red", "key1": "green", "key2": "blue"}})
    side = "L" if linear_guide.sequence[0] == "green" else "R"
    rewards = [env.step("URDL".index(move))[1] for move in "DDDDUUUU" + side * 6 + "UUUU" + side * 2]
    assert rewards == [0] * 15 + [0.9 * 0.3] + [0] * 4


def test_a_step_towards_the_subgoal_is_free_and_no_ending_is_faked(doors_guide):
    env = shaped_doors(gym.make(DOORS, slip=0), doors_guide, "progress")
    env.reset(seed=0)
    steps = [env.step(action) for action in (2, 0, 2, 2, 2, 2)]
    assert [step[1] for step in steps] == pytest.approx([0, -0.6, 0, 0, 0, 0])
    assert not any(step[2] for step in steps)


@pytest.mark.parametrize("mode", ["potential", "paper", "legs"])
def test_single_and_vector_shaping_agree(doors_guide, mode, write):
    arguments = {"slip": 0, "layouts": write("l.csv", "apple,key1,key2,probability\nred,green,blue,1")}
    single = shaped_doors(gym.make(DOORS, **arguments), doors_guide, mode)
    vector = shaped_doors(gym.make_vec(DOORS, 1, **arguments), doors_guide, mode)
    check_env(single)
    single.reset(seed=0)
    vector.reset(seed=0)
    for action in [2] * 4 + np.random.default_rng(0).choice(4, 900, p=[0.35, 0.25, 0.15, 0.25]).tolist():
        (obs, reward, ended, *_), (batch, rewards, terminated, _, info) = single.step(action), vector.step([action])
        assert (obs == batch[0]).all() and reward == pytest.approx(rewards[0])
        assert ended == (terminated | info.get("leg_ended", False))[0]


def test_subgoal_modes_need_data():
    env = gym.make("cgc/Office-v0")
    with pytest.raises(cgc_envs.InputError, match="needs a guide from data"):
        GuidedShaping(env, cgc_envs.find_guidance(env), 0.9, "paper")


@pytest.mark.parametrize(
    ("task", "left"),
    [
        ("F(a & F b)", [2, 1]),
        ("F a & F b & F c", [3, 2]),
        ("F((a | mail) & F(b & c & F d)) & G !plant", [3, 2]),
        ("F(a & b)", [1, 1]),
    ],
)
def test_a_formulas_first_goal_is_progress_though_its_labels_might_coincide(task, left):
    env = gym.make("cgc/Office-v0", task=task)
    guide = cgc_envs.find_guidance(env)
    states = [guide.machine.initial, guide.machine.step(guide.machine.initial, {"a"})[0]]
    assert [edges_left(guide.machine)[state] for state in states] == left
    assert guide.potentials(states, 0.9).ravel() == pytest.approx([0.9 ** (edges - 1) for edges in left])
    env = GuidedShaping(env, guide)
    env.reset(seed=0)
    assert env.step(3)[1] == pytest.approx(0.2 * (left[0] - left[1]))


def test_progress_from_a_machine_alone_pays_for_edges_and_charges_for_failing():
    env = gym.make("cgc/Office-v0", task="patrol")
    env = GuidedShaping(env, cgc_envs.find_guidance(env))
    env.reset(seed=0)
    # Onto `a`, off it and on again, and then into a plant.
    assert [env.step(action)[1] for action in (3, 1, 3, 1, 1, 1)] == pytest.approx([0.2, 0, 0, 0, 0, -1])
    with pytest.raises(cgc_envs.InputError, match="accepting state"):
        GuidedShaping(cookie := gym.make("cgc/Cookie-v0"), cgc_envs.find_guidance(cookie))


@pytest.mark.parametrize(
    "change",
    [
        gym.wrappers.FlattenObservation,
        gym.wrappers.NormalizeObservation,
        lambda env: gym.wrappers.FrameStackObservation(env, 2),
    ],
)
def test_observations_that_no_longer_show_the_position_are_refused(doors_guide, change):
    with pytest.raises(cgc_envs.InputError, match=r"outside (GuidedShaping|this wrapper)"):
        GuidedShaping(change(gym.make(DOORS)), doors_guide, 0.9).reset(seed=0)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("space", "convert", "position"),
    [
        (gym.spaces.Tuple([gym.spaces.Discrete(3)] * 2), lambda obs: tuple(obs[:2].tolist()), None),
        (gym.spaces.Box(0, 2, (2, 2)), lambda obs: obs.reshape(2, 2).astype(np.float32), (0, 1)),
        (gym.spaces.Dict(at=gym.spaces.MultiDiscrete([3, 3])), lambda obs: {"at": obs[:2]}, "at"),
    ],
)
def test_positions_in_other_kinds_of_observation(space, convert, position, batched):
    def make():
        return gym.wrappers.TransformObservation(gym.make(TAXI), convert, space)

    env = gym.vector.SyncVectorEnv([make] * 8) if batched else make()
    problem = dataclasses.replace(make().get_wrapper_attr("problem"), position=position)
    guide = cgc_envs.find_guidance(problem, cgc_envs.collect(env, 200, seed=0), "linear")
    env = GuidedShaping(RewardMachineObservation(env, guide.machine), guide, 0.9, "legs")
    env.reset(seed=0)
    assert len(guide.positions.cells) == 9 and np.all(env.step(np.zeros(8, int) if batched else 0)[1] == 0)
