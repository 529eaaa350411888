import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env

import cgc_envs
from cgc_envs import InputError
from cgc_envs.envs.compiled_task import CompiledTask
from cgc_envs.worlds.water import COLOURS
from cgc_sb3.agents.radar import FAILS, HELPS, IGNORED, groups_by_effect
from cgc_sb3.runs.playing import play_by_hand

WATER = "cgc/Water-v0"


def bodies_of(obs):
    """Positions and velocities in the world's units, the agent's first."""
    agent, balls = obs[:4] * [400, 400, 90, 90], obs[4:52].reshape(12, 4) * [400, 400, 120, 120]
    return np.vstack([agent, balls + agent]).reshape(13, 2, 2).transpose(1, 0, 2)


@pytest.mark.parametrize("continuous", [False, True])
def test_it_moves_and_labels_by_its_rules(continuous):
    env = gym.make(WATER, task=None, continuous=continuous, max_episode_steps=3000)
    env.action_space.seed(0)
    obs, info = env.reset(seed=0)
    (places, speeds), touches, bounces = bodies_of(obs), 0, 0
    assert info["labels"] == 0 and np.hypot(*speeds.T) == pytest.approx([0] + [30] * 12, abs=1e-3)
    for _ in range(3000):
        action, was_touching = env.action_space.sample(), np.hypot(*(places[1:] - places[0]).T) < 30
        thrust = action if continuous else [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)][action]
        speeds[0] = np.clip(speeds[0] + 30 * np.array(thrust), -90, 90)
        moved = places + 0.1 * speeds
        inside = np.clip(moved, 15, 385)
        obs, _, _, _, info = env.step(action)
        expected = 2 * inside - moved, np.where(inside == moved, speeds, -speeds)
        places, speeds = bodies_of(obs)
        np.testing.assert_allclose([places, speeds], expected, atol=1e-3)
        began = (np.hypot(*(places[1:] - places[0]).T) < 30) & ~was_touching
        assert env.unwrapped.propositions.names(info["labels"]) == {
            COLOURS[ball // 2] for ball in np.flatnonzero(began)
        }
        assert obs in env.observation_space
        touches, bounces = touches + began.sum(), bounces + (inside != moved)[0].sum()
    assert touches > 20 and bounces > 20


def test_starts_are_drawn_clear_of_the_balls_unless_fixed():
    drawn, fixed = (gym.make_vec(WATER, 200, start_seed=seed).reset(seed=0)[0] for seed in (None, 3))
    assert len(np.unique(drawn, axis=0)) == 200 and len(np.unique(fixed, axis=0)) == 1
    assert np.hypot(drawn[:, 4:52:4], drawn[:, 5:52:4]).min() >= 30 / 400
    assert (gym.make(WATER, start_seed=3).reset()[0] == fixed[0]).all()


@pytest.mark.parametrize(
    ("task", "touches", "outcome"),
    [
        ("t1", "green red blue green", "done"),
        ("t1", "red+green", None),
        ("t4", "blue red green+yellow", "done"),
        ("t7", "red green blue yellow cyan", None),
        ("t8", "red yellow cyan green blue magenta", "done"),
        ("t9", "red green blue", "done"),
        ("t9", "red red", "failed"),
        ("t9", "red green cyan", "failed"),
        ("t9", "red green blue+cyan", "failed"),
        ("t10", "yellow cyan magenta", "done"),
    ],
)
def test_tasks(task, touches, outcome):
    machine = cgc_envs.task_machine(WATER, task=task)
    state = machine.initial
    for touch in touches.split():
        state = machine.step(machine.step(state, [])[0], touch.split("+"))[0]
    assert (state if state in machine.terminal else None) == outcome


def test_thrusts_agree_between_the_single_and_the_compiled_vector_form():
    native, plain = (gym.make_vec(WATER, 3, mode, continuous=True, task="t9") for mode in (None, "sync"))
    assert isinstance(native, CompiledTask)
    np.testing.assert_equal(native.reset(seed=1)[0], plain.reset(seed=1)[0])
    for thrusts in np.random.default_rng(0).uniform(-2, 2, (300, 3, 2)):
        np.testing.assert_equal(native.step(thrusts)[:4], plain.step(thrusts)[:4])


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("continuous", [False, True])
def test_gymnasiums_checker(continuous, no_waiting):
    check_env(gym.make(WATER, continuous=continuous))


@pytest.mark.parametrize(("continuous", "action"), [(False, 5), (False, 0.5), (True, [0, np.nan]), (True, 1)])
def test_a_bad_action_is_refused(continuous, action):
    single, vector = gym.make(WATER, continuous=continuous), gym.make_vec(WATER, 1, continuous=continuous)
    for env, given in ((single, action), (vector, [action])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(env.action_space.sample())
        env.reset()
        with pytest.raises(InputError, match=r"action|thrust"):
            env.step(given)


def test_the_frame_shows_the_agent_where_it_is():
    env = gym.make(WATER, render_mode="rgb_array")
    x, y = env.reset(seed=0)[0][:2]
    violet = np.argwhere((abs(env.render()[:, :496] - np.array([124, 77, 255])) < 9).all(axis=2)).mean(axis=0)
    assert violet == pytest.approx([8 + 480 * (1 - y), 8 + 480 * x], abs=3)


def test_playing_goes_on_without_a_key(monkeypatch, no_waiting):
    keys = [[pygame.K_UP], [], [], [pygame.K_ESCAPE]]
    events = lambda: [pygame.event.Event(pygame.KEYDOWN, key=key) for key in keys.pop(0)]  # noqa: E731
    monkeypatch.setattr(pygame.event, "get", events)
    monkeypatch.setattr(pygame.event, "wait", lambda _: events()[0])
    said = []
    play_by_hand("Water-v0", {"max_episode_steps": 3}, 0, said.append)
    assert said[0].startswith("3 steps")


def test_the_radar_groups_colours_by_what_the_machine_does():
    assert groups_by_effect(cgc_envs.task_machine(WATER, task="t9"))[1] == [FAILS, HELPS] + [FAILS] * 4
    assert groups_by_effect(cgc_envs.task_machine(WATER))[0] == [HELPS] + [IGNORED] * 5
    pays_on_the_way = "initial a\naccepting d\na -> a : red; reward -1\na -> d : green; reward 1"
    assert groups_by_effect(cgc_envs.RewardMachine.from_text(pays_on_the_way)) is None
