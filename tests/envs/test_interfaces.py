"""One seed gives the same episodes, with the same `info`, through every interface and every fast path."""

import copy
from importlib.resources import files

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

import cgc_envs
from cgc_envs import InputError, MachineBuilder, RewardMachine
from cgc_envs.envs.registry import world_ids, world_of
from cgc_envs.envs.task import WorldTask
from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.envs.vector_task import WorldVectorTask
from cgc_envs.wrappers import GuidedShaping, Labels, NoisyLabels, RewardMachineTask, SubgoalObservation
from cgc_envs.wrappers.vector.batches import infos_by_row
from cgc_sb3.vec_env import BatchVecEnv

IDS = [id for id in world_ids() if id.startswith("cgc/")]
DOORS, TAXI, OFFICE = "cgc/LockedDoors-v0", "cgc/TaxiAirports-v0", "cgc/Office-v0"
SHORT = {"slip": 0.3, "max_episode_steps": 12}
TASKS = {
    "ends early": RewardMachine.from_text(
        "initial a\naccepting z\nfailing f\na -> z : airport1; reward 2\na -> f : airport3"
    ),
    "never accepts": RewardMachine.from_text("initial a\na -> b : airport1; reward 2\nb -> a : airport2"),
    "pays by a function": MachineBuilder("a", accepting=["z"])
    .edge("a", "z", "airport1", lambda obs, action, next_obs, info: float(obs[0] + action))
    .build(),
}
CASES = [pytest.param(id, SHORT, id=id) for id in IDS]
CASES += [pytest.param(TAXI, {"slip": 0.3, "task": task}, id=name) for name, task in TASKS.items()]
CASES += [pytest.param(OFFICE, SHORT | {"task": ["coffee", "F a", "mail"]}, id="several tasks")]
CASES += [
    pytest.param("cgc/Water-v0", {"max_episode_steps": 25, "task": task}, id=f"Water {task}")
    for task in ("t9", "F red | F blue", None, ["t9", "t10"])
]


def plain_stack(id, arguments):
    """`gym.make`, with the ordinary wrapper in place of any fast path."""
    env, task = gym.make(id, **arguments | {"task": None}), world_of(id, **arguments)[1]
    return env if task is None else RewardMachineTask(env, task)


def actions_for(env, *shape):
    return np.random.default_rng(0).integers(env.n, size=shape)


def episodes(env, seed, actions):
    """A row for each reset and each step."""
    rows = [env.reset(seed=seed)]
    for action in actions.tolist():
        rows.append(step := env.step(action))
        if step[2] or step[3]:
            rows.append(env.reset())
    return rows


def team_episodes(env, seed, actions):
    rows = [env.reset(seed=seed)]
    for action in actions.tolist():
        rows.append(env.step({"agent_0": action}))
        if not env.agents:
            rows.append(env.reset())
    return [tuple(part["agent_0"] for part in row) for row in rows]


def vector_steps(env, seed, actions):
    def by_row(obs, *rest):
        return list(iterate(env.observation_space, obs)), *rest[:-1], infos_by_row(rest[-1], env.num_envs)

    rows = [by_row(*env.reset(seed=seed))]
    for batch in actions:
        rows.append(by_row(*(step := env.step(batch))))
        if env.metadata["autoreset_mode"] is AutoresetMode.DISABLED and (ended := step[2] | step[3]).any():
            rows.append(by_row(*env.reset(options={"reset_mask": ended})))
    return rows


def sb3_episodes(env, seed, actions, row):
    env.seed(seed)
    rows = [(env.reset()[row], env.reset_infos[row])]
    for action in actions:
        obs, rewards, dones, infos = env.step(np.full(env.num_envs, action))
        info, done = dict(infos[row]), dones[row]
        last_obs = info.pop("terminal_observation", obs[row])
        for key in ("raw_terminal_observation", "TimeLimit.truncated", "episode"):
            info.pop(key, None)
        rows.append((last_obs, rewards[row], done, info))
        if done:
            rows.append((obs[row], env.reset_infos[row]))
    return rows


def as_sb3(rows):
    return [row if len(row) == 2 else (row[0], np.float32(row[1]), row[2] or row[3], row[4]) for row in rows]


@pytest.mark.parametrize(("id", "arguments"), CASES)
def test_make_parallel_env_and_the_sb3_adapter_match_the_plain_stack(id, arguments):
    plain = plain_stack(id, arguments)
    actions = actions_for(plain.action_space, 300)
    expected = episodes(plain, 6, actions)
    np.testing.assert_equal(episodes(gym.make(id, **arguments), 6, actions), expected)
    if id in IDS and not isinstance(arguments.get("task"), list):  # or else it takes no team
        np.testing.assert_equal(team_episodes(cgc_envs.parallel_env(id, 1, **arguments), 6, actions), expected)
    batch = BatchVecEnv(gym.make_vec(id, 2, autoreset_mode="Disabled", **arguments))
    np.testing.assert_equal(sb3_episodes(batch, 5, actions, row=1), as_sb3(expected))


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(("id", "arguments"), CASES)
def test_make_vec_matches_gymnasiums_own_vector_of_plain_stacks(id, arguments, mode):
    native = gym.make_vec(id, 3, autoreset_mode=mode, **arguments)
    stock = SyncVectorEnv([lambda: plain_stack(id, arguments)] * 3, autoreset_mode=mode)
    actions = actions_for(native.single_action_space, 60, 3)
    assert native.single_observation_space == stock.single_observation_space
    np.testing.assert_equal(vector_steps(native, 5, actions), vector_steps(stock, 5, actions))


def test_those_cases_cover_the_fast_paths_and_both_kinds_of_ending():
    assert type(gym.make(OFFICE).env) is WorldTask and type(gym.make_vec(OFFICE, 1)) is WorldVectorTask
    for name, by_machine in (("ends early", True), ("never accepts", False)):
        env = gym.make(TAXI, task=TASKS[name])
        infos = [row[-1] for row in episodes(env, 6, actions_for(env.action_space, 300)) if len(row) == 5]
        assert any(info["is_success"] and info["world_ended"] is not by_machine for info in infos)


@pytest.mark.parametrize("shaping", [{"mode": "progress"}, {"gamma": 0.9}])
def test_a_whole_guided_stack_is_the_same_through_every_interface(doors_guide, shaping):
    def guided(env):
        names = env.unwrapped.propositions
        env = Labels(env, lambda o, a, n, info: names.names(info["labels"]), names, lambda obs, info: obs[:2])
        env = NoisyLabels(env, {"hall": 0.3}, 0.001)
        return GuidedShaping(SubgoalObservation(env, doors_guide), doors_guide, **shaping)

    actions = np.random.default_rng(0).integers(4, size=150)
    expected = episodes(guided(gym.make(DOORS, max_episode_steps=40)), 6, actions)
    assert expected[1][-1].keys() - {"judged_action"} == {
        "labels",
        "position",
        "is_success",
        "task_reward",
        "cell",
        "previous_cell",
    }
    batch = BatchVecEnv(guided(gym.make_vec(DOORS, 2, autoreset_mode="Disabled", max_episode_steps=40)))
    np.testing.assert_equal(sb3_episodes(batch, 5, actions, row=1), as_sb3(expected))
    # A team's subgoals are shared out by a rule of their own, so only its info need match.
    teams = BatchVecEnv(TeamBatch([guided(cgc_envs.parallel_env(DOORS, 1, max_cycles=40)) for _ in range(2)]))
    infos = [{key: value for key, value in row[-1].items() if key != "judged_action"} for row in expected]
    np.testing.assert_equal([row[-1] for row in sb3_episodes(teams, 5, actions, row=1)], infos)
    for mode in AutoresetMode:
        native = guided(gym.make_vec(DOORS, 3, autoreset_mode=mode, max_episode_steps=20))
        stock = SyncVectorEnv([lambda: guided(gym.make(DOORS, max_episode_steps=20))] * 3, autoreset_mode=mode)
        np.testing.assert_equal(*(vector_steps(env, 5, actions.reshape(-1, 3)) for env in (native, stock)))


def test_lists_of_seeds_behave_as_in_gymnasium():
    native, stock = (gym.make_vec(DOORS, 3, mode, slip=0.5) for mode in (None, "sync"))
    actions = np.zeros((20, 3), int)
    for seeds in ([5, 5, 5], [1, None, 3]):
        np.testing.assert_equal(vector_steps(native, seeds, actions), vector_steps(stock, seeds, actions))
    for seeds in ([1, 2], -1, "x", [1, 2, 0.5]):
        with pytest.raises(InputError, match="seed"):
            native.reset(seed=seeds)


@pytest.mark.parametrize(("make", "action"), [(gym.make, 0), (gym.make_vec, [0])])
def test_assigning_np_random_takes_effect_at_once(make, action):
    def future(env, seed):
        twin = copy.deepcopy(env)
        twin.np_random = np.random.default_rng(seed)
        return str([twin.step(action)[0] for _ in range(30)])

    env = make(TAXI, slip=0.5, traveller1=[0, 0, 1])
    env.reset(seed=0)
    env.step(action)
    assert len({future(env, seed) for seed in range(5)}) == 5 and future(env, 1) == future(env, 1)


def test_a_generator_stands_for_its_seed_and_unseeded_copies_differ():
    env, actions = gym.make(TAXI, slip=0.5), np.zeros(40, int)
    first, second = (str(episodes(copy.deepcopy(env), None, actions)) for _ in range(2))
    env.np_random = np.random.default_rng(3)
    np.testing.assert_equal(episodes(env, None, actions), episodes(env, 3, actions))
    assert first != second


def test_a_team_takes_a_generator_too():
    team, actions = cgc_envs.parallel_env(TAXI, 1, slip=0.5), np.zeros(40, int)
    team.np_random = np.random.default_rng(3)
    np.testing.assert_equal(team_episodes(team, None, actions), episodes(gym.make(TAXI, slip=0.5), 3, actions))


def test_learners_can_read_the_stack():
    guide = cgc_envs.find_guidance(gym.make(OFFICE))
    single = GuidedShaping(gym.make(OFFICE), guide, 0.9)
    batch = BatchVecEnv(GuidedShaping(gym.make_vec(OFFICE, 2, autoreset_mode="Disabled"), guide, 0.9))
    for read in (single.get_wrapper_attr, lambda name: batch.get_attr(name)[1]):
        assert read("machine") == cgc_envs.task_machine(OFFICE) and read("machine_pays") is True
        assert read("shaping").gamma == 0.9 and "coffee" in read("propositions")


@pytest.mark.parametrize(
    "make", [gym.make, lambda id, **arguments: gym.make_vec(id, 2, **arguments), cgc_envs.parallel_env]
)
def test_a_guide_fits_its_own_map_and_no_other(make, write, doors_guide):
    lines = (files("cgc_envs") / "worlds/data/locked_doors.map").read_text().splitlines()
    mirrored = write("mirror.map", "\n".join(line[::-1] for line in lines))
    assert SubgoalObservation(make(DOORS, slip=0.2), doors_guide).guide is doors_guide
    with pytest.raises(InputError, match="map"):
        SubgoalObservation(make(DOORS, map=mirrored), doors_guide)
    office = cgc_envs.find_guidance(gym.make(OFFICE), cgc_envs.explore(gym.make(OFFICE), seed=0))
    assert GuidedShaping(make(OFFICE), office).shaping.mode == "progress"
