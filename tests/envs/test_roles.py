import itertools

import gymnasium as gym
import numpy as np
import pettingzoo
import pygame
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import cgc_envs
from cgc_envs import InputError, Role
from cgc_envs.arrays import distinct_rows
from cgc_envs.envs.solo import SoloEnv
from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.scoring import play, score
from cgc_envs.tabular.role_tables import compile_roles
from cgc_envs.teams import native_teams
from cgc_envs.wrappers import Labels, RewardMachineTask
from cgc_envs.wrappers.parallel import OwnMachineObservation
from cgc_envs.wrappers.vector.batches import infos_by_row
from cgc_sb3 import make_vec_env, team_vec_env
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.runs.evaluation import by_team
from cgc_sb3.runs.playing import play_by_hand

BUTTONS, RENDEZVOUS = "cgc/Buttons-v0", "cgc/Rendezvous-v0"
TEAMS = [(BUTTONS, 3), (RENDEZVOUS, 2), (RENDEZVOUS, 10)]
BEST_BUTTONS = ("RRDDDDDDDDRRRRRRR", "RDDDDDDRRR.......", "RDDDDDDDDDD......")


def follow(env, routes):
    env.reset(seed=0)
    return [env.step(dict(zip(env.agents, map("URDL.".index, moves)))) for moves in zip(*routes)]


def test_the_machines_and_their_shares_have_the_published_sizes():
    for (id, size), n_states, shares in zip(TEAMS, (8, 8, 2048), ([4, 5, 4], [4] * 2, [4] * 10)):
        env = cgc_envs.parallel_env(id, size)
        assert len(env.machine.states) == n_states
        assert [len(share.machine.states) for share in env.projections.values()] == shares


def test_buttons_event_by_event():
    env = cgc_envs.parallel_env(BUTTONS, slip=0)
    steps = follow(env, BEST_BUTTONS)
    heard = [
        {
            time: env.propositions.names(step[4][agent]["labels"])
            for time, step in enumerate(steps, 1)
            if step[4][agent]["labels"]
        }
        for agent in env.possible_agents
    ]
    assert heard == [
        {2: {"yellow"}, 12: {"red"}, 17: {"goal"}},
        {2: {"yellow"}, 6: {"green"}, 10: {"on_1"}, 12: {"red"}},
        {6: {"green"}, 11: {"on_2"}, 12: {"red"}},
    ]
    assert steps[5][0]["agent_2"].tolist() == [1, 9, 2]  # its gate has only just opened
    assert set(steps[-1][1].values()) == {1} and all(steps[-1][2].values()) and not env.agents


@pytest.mark.parametrize(("id", "best"), [(BUTTONS, 17), (RENDEZVOUS, 16)])
def test_the_fewest_joint_steps_by_search(id, best):
    size = len(cgc_envs.parallel_env(id).possible_agents)
    joint_actions, width = np.array(list(itertools.product(range(5), repeat=size))), 200
    teams = native_teams(id, width * len(joint_actions), slip=0)
    teams.reset()
    frontier, seen, steps = [(0, 0, *teams.cells[:size].tolist())], set(), 0
    while frontier:
        steps, reached = steps + 1, set()
        for first in range(0, len(frontier), width):
            states = np.resize(frontier[first : first + width], (width, size + 2)).repeat(len(joint_actions), axis=0)
            teams.states[:], teams.happened[:], teams.elapsed[:] = states[:, 0], states[:, 1], 0
            teams.cells[:] = states[:, 2:].ravel()
            if teams.step(np.tile(joint_actions.ravel(), width))[2].any():
                assert steps == best
                return
            after = np.column_stack([teams.states, teams.happened, teams.cells.reshape(-1, size)])
            reached |= set(map(tuple, distinct_rows(after)[0].tolist()))
        frontier, seen = list(reached - seen), seen | reached
    pytest.fail("the task cannot be finished")


def test_ten_agents_meet_only_when_all_are_there():
    env = cgc_envs.parallel_env(RENDEZVOUS, 10, slip=0)

    def way(start, end):
        down, right = np.subtract(end, start)
        return "D" * down + "U" * -down + "R" * right + "L" * -right

    starts, goals = zip(*((role.start, role.parts[f"goal_{n}"][0]) for n, role in enumerate(env.world.roles)))
    steps = follow(
        env,
        [way(start, (3, 4)).ljust(10, ".") + way((3, 4), goal).ljust(11, ".") for start, goal in zip(starts, goals)],
    )
    assert [step[0]["agent_1"][2] for step in steps[2:11]] == [3, 2, 2, 2, 2, 2, 2, 1, 1]
    assert [step[1]["agent_0"] for step in steps] == [0] * 20 + [1]


def test_a_move_slips_to_each_side_and_staying_never_does():
    teams = native_teams(RENDEZVOUS, 40_000, 3)
    teams.reset(seed=0)
    obs = teams.step(np.tile([4, 4, 1], 40_000))[0]
    assert (obs[::3, :2] == 0).all()
    assert np.bincount(obs[2::3, 0]) / 40_000 == pytest.approx([0, 0.01, 0.98, 0.01], abs=0.002)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("id", "size"), TEAMS)
def test_pettingzoos_own_tests(id, size):
    parallel_api_test(pettingzoo.make("parallel", id, n_agents=size, max_cycles=50), 120)
    api_test(pettingzoo.make("aec", id, n_agents=size, max_cycles=20), 60)
    parallel_seed_test(lambda: cgc_envs.parallel_env(id, size, slip=0.5), 50)
    seed_test(lambda: cgc_envs.aec_env(id, size, slip=0.5), 50)


def assert_batched_is_single(stack):
    native = stack.batch(3)
    plain = TeamBatch([stack.single() for _ in range(3)])
    assert not isinstance(native.unwrapped, TeamBatch)
    assert native.single_observation_space == plain.single_observation_space
    results, endings = [env.reset(seed=5) for env in (native, plain)], 0
    for actions in np.random.default_rng(0).integers(native.single_action_space.n, size=(400, native.num_envs)):
        np.testing.assert_equal(*((*result[:-1], infos_by_row(result[-1], native.num_envs)) for result in results))
        results = [env.step(actions) for env in (native, plain)]
        if (ended := results[0][2] | results[0][3]).any():
            np.testing.assert_equal(*((*result[:-1], infos_by_row(result[-1], native.num_envs)) for result in results))
            results = [(env.reset(options={"reset_mask": ended})[0], {}) for env in (native, plain)]
            endings += 1
    assert endings > 2


@pytest.mark.parametrize(
    "id",
    [
        BUTTONS,
        RENDEZVOUS,
        *(
            f"cgc/{name}-v0"
            for name in ("LockedDoors", "TaxiAirports", "Warehouse", "Office", "LetterWorld", "TwoKeys")
        ),
    ],
)
def test_batched_teams_are_single_teams(id):
    assert_batched_is_single(EnvStack(id, {"max_episode_steps": 90, "slip": 0.2}, n_agents=3))


@pytest.mark.parametrize("shaping", ["none", "progress", "potential"])
@pytest.mark.parametrize("guided_by", ["doors", "taxi", "machine", "map"])
def test_batched_guidance_is_single_guidance(guided_by, shaping, doors_guide, taxi_data):
    id = {"doors": "cgc/LockedDoors-v0", "map": "cgc/Office-v0"}.get(guided_by, "cgc/TaxiAirports-v0")
    world = gym.make(id)
    data = {"taxi": taxi_data, "map": guided_by == "map" and cgc_envs.explore(world, seed=0)}.get(guided_by)
    guide = doors_guide if guided_by == "doors" else cgc_envs.find_guidance(world, data)
    assert_batched_is_single(EnvStack(id, {"max_episode_steps": 120}, guide, shaping, 0.9, n_agents=2))


def test_own_progress_pays_each_agent_1_over_the_task_and_nothing_for_a_loop():
    env = make_vec_env(BUTTONS, 1, shaping="progress", slip=0)
    env.reset()
    routes = zip("RRDDDDDDDDRRRRRRRRR", "RDDDDDDRRRLR.......", "RDDDDDDDDDD........")
    steps = [env.step(np.array(list(map("URDL.".index, moves)))) for moves in routes]
    assert steps[10][1][1] == -steps[11][1][1] == -0.25
    assert sum(step[1] for step in steps[:18]) == pytest.approx([2, 2, 2]) and steps[17][3][0]["episode"]["r"] == 1


def test_the_wrapper_on_any_environment_shows_what_the_world_does():
    world = cgc_envs.parallel_env(BUTTONS, slip=0)
    events = {agent: list(share.machine.propositions) for agent, share in world.projections.items()}
    for obs, *_, infos in follow(OwnMachineObservation(world, world.machine, events), BEST_BUTTONS):
        assert all(seen[2] == seen[3] == infos[agent]["own_state"] for agent, seen in obs.items())
    with pytest.raises(InputError, match="not sound: on `green`"):
        OwnMachineObservation(world, world.machine, events | {"agent_1": events["agent_1"][1:]})
    with pytest.raises(InputError, match="agent_2 has no events"):
        OwnMachineObservation(world, world.machine, dict(list(events.items())[:2]))


def test_a_role_alone_waits_for_simulated_teammates():
    env, waits = cgc_envs.solo_env(BUTTONS, "agent_2", slip=0), []
    for seed in range(300):
        rows = [env.reset(seed=seed)[0], env.step(2)[0]]
        while rows[-1][0] == 1:
            rows.append(env.step(2)[0])
        assert rows[-2][2] == 2  # it passed only after hearing of green
        waits.append(sum(row[2] == 3 for row in rows))
    assert np.mean(waits) == pytest.approx(1 / 0.3, abs=0.4)


class Race(pettingzoo.ParallelEnv):
    """Agent n finishes after n + 1 steps, and is paid 1 for each."""

    metadata, possible_agents, render_mode = {}, (0, 1, 2), None

    def observation_space(self, agent):
        return gym.spaces.Discrete(4)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time, self.agents = self.time + 1, self.agents[1:]
        ended = {agent: agent not in self.agents for agent in actions}
        return *(dict.fromkeys(actions, value) for value in (self.time, 1.0)), ended, dict.fromkeys(actions, False), {}


def test_agents_that_finish_early_idle_until_their_team_has():
    env = team_vec_env(lambda: Labels(Race(), lambda *step: [], ["x"]), 2)
    env.reset()
    obs, rewards, dones, infos = zip(*(env.step(np.zeros(6, int)) for _ in range(4)))
    assert np.array(obs)[:, :3].tolist() == [[1, 1, 1], [1, 2, 2], [0, 0, 0], [1, 1, 1]]
    assert np.array(rewards)[:3, 3:].tolist() == [[1, 1, 1], [0, 1, 1], [0, 0, 1]]
    assert np.array(dones)[:3, :3].tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert [info["episode"]["r"] for step in infos for info in step[:3] if "episode" in info] == [1, 2, 3, 1]


def test_commands(cgc, tmp_path, monkeypatch, lever):
    monkeypatch.chdir(tmp_path)
    assert "cgc/Buttons-v0" in cgc("list")[1] and "Lever-v0" in cgc("list")[1]
    assert "agent_1: 5 states" in cgc("machine", "split", "Buttons-v0")[1]
    assert cgc("machine", "show", "Buttons-v0")[0] == cgc("train", "Lever-v0", "--steps", 3000)[0] == 0
    assert "success" in cgc("watch", "runs/Lever-v0-dqprm-0", "--video", "team.gif")[1]
    assert cgc("train", "Rendezvous-v0", "--agents", 3, "--steps", 20, "--out", "three")[0] == 0
    assert len(cgc_envs.RewardMachine.load("three/machine.rm").states) == 16
    for command, cause in [
        ("solve Buttons-v0", "lone agent"),
        ("collect Buttons-v0 --out data.npz", "lone agent"),
        ("train Buttons-v0 --agents 2", "3 agents"),
        ("train Lever-v0 --agents 3 --out other", "2 agents"),
        ("train Rendezvous-v0 --agents 11", "2 to 10"),
        ("train Buttons-v0 --task F(red)", "takes no other"),
        ("train Buttons-v0 --guide branching", "data cannot guide"),
        ("train Buttons-v0 --algo dqn --shaping potential", "only shaping is progress"),
        ("train Rendezvous-v0 --agents 5 --algo central-q --guide task", "3,125 joint actions"),
        ("train Rendezvous-v0 --env-arg n_agents=3", "with --agents"),
        ("train Water-v0 --agents 2", "lone agent"),
    ]:
        status, _, error = cgc(*command.split())
        assert status == 2 and cause in error, command


def test_playing_moves_one_agent_at_a_time(monkeypatch, lever):
    right = [pygame.K_RIGHT] * 3
    keys = [*right, pygame.K_SPACE, pygame.K_TAB, *right, pygame.K_ESCAPE]
    monkeypatch.setattr(pygame.event, "wait", lambda _: pygame.event.Event(pygame.KEYDOWN, key=keys.pop(0)))
    said = []
    play_by_hand("Lever-v0", {}, 0, said.append)
    assert said[0].startswith("7 steps, return 1")


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ([((0, 0), {"lever": [(0, 3)]}), ((1, 0), {"goal": [(1, 3)]})], "not sound: on `goal`"),
        ([((0, 0), {"lever": (0, 3), "goal": [(1, 3)]})], "list of .row, column. tuples"),
        ([((9, 9), {"lever": [(0, 3)], "goal": [(1, 3)]})], "not a cell of the grid"),
        ([((0, 0), {"lever": []})], "no cell that it may enter"),
        ([((0, 0), {"goal": [(1, 3)]}, "lever")], "list of events"),
        ([((0, 0), {"goal": [(1, 3)]}, ["lever"])], "no role takes part in lever"),
        ([((0, 0), {"leaver": [(0, 3)]})], "did you mean 'lever'"),
    ],
)
def test_mistakes_in_a_world(roles, cause, lever):
    with pytest.raises(InputError, match=cause):
        compile_roles(type("Wrong", (lever,), {"roles": [Role(*role) for role in roles]})())


def test_simulated_teammates_never_fail_the_task(lever):
    class Alarm(lever):
        roles = (Role((0, 0), {"alarm": [(0, 3)]}, ["goal"]), Role((1, 0), {"goal": [(1, 3)]}, ["alarm"]))

        def task(self):
            return cgc_envs.RewardMachine.from_text("initial a\naccepting z\nfailing f\na -> f : alarm\na -> z : goal")

    env = SoloEnv(Alarm(), 1, help_chance=1.0)
    env.reset(seed=0)
    assert [env.propositions.names(env.step(1)[4]["labels"]) for _ in range(3)] == [set(), set(), {"goal"}]


def test_a_team_succeeds_when_its_machine_accepts_though_an_agent_left_before():
    def make():
        return RewardMachineTask(Labels(Race(), lambda obs, action, time, info: {"end": time == 3}, ["end"]), "F end")

    env = TeamBatch([make(), make()])
    *_, totals = play(env, lambda *_: np.zeros(6, int), 0)
    assert score(by_team(totals, env))[:2] == (1, 3)
