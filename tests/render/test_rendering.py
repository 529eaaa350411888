import os
import subprocess
import sys
from functools import partial

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.utils.play import play
from PIL import Image

import cgc_envs
from cgc_envs.envs.registry import world_ids
from cgc_envs.render.canvas import pygame
from cgc_envs.render.palette import ROOMS
from cgc_envs.render.video import write_video
from cgc_envs.render.window import Window
from cgc_envs.wrappers import GuidedShaping, Labels, NoisyLabels, RewardMachineObservation, SubgoalObservation
from cgc_sb3.runs.playing import play_by_hand

DOORS, LAYOUT = "cgc/LockedDoors-v0", {"layout": {"apple": "red", "key1": "green", "key2": "blue"}}


@pytest.mark.parametrize("id", world_ids())
def test_frames_show_a_move_and_keep_their_size(id):
    env = gym.make(id, render_mode="rgb_array", slip=0)
    env.reset(seed=0)
    before = env.render()
    env.step(1)
    after = env.render()
    assert before.shape == after.shape and before.dtype == np.uint8 and (before != after)[:, :-256].any()


def test_only_the_room_in_view_is_bright():
    def bright(frame):
        return {
            room for room in ("green", "red", "yellow", "hall") if (frame[:, :-256] == ROOMS[room]).all(axis=2).any()
        }

    env = gym.make(DOORS, render_mode="rgb_array", slip=0)
    env.reset()
    assert bright(env.render()) == {"hall"}
    env.step(0)
    env.step(0)
    assert bright(env.render()) == {"red"}


def test_the_panel_follows_the_guide_without_lag(doors_guide):
    env = GuidedShaping(
        RewardMachineObservation(gym.make(DOORS, render_mode="ansi", slip=0), doors_guide.machine), doors_guide, 0.9
    )
    env.reset(options=LAYOUT)
    assert "subgoal: button" in env.render() and env.render().splitlines()[8] == "#........@........#"
    for action in [2] * 4 + [0] * 4 + [3] * 6 + [0] * 2:
        env.step(action)
    assert env.render().endswith("step 16: green sees_key1\nsubgoal: got key1 in green\n")
    assert dict(dict(env.unwrapped.displays[0].scene.caption.belief)["key1"])["green"] == 1


def test_rendering_needs_no_screen_and_starts_no_audio():
    code = (
        "import gymnasium as gym; env = gym.make('cgc_envs:cgc/Office-v0', render_mode='rgb_array'); env.reset();"
        "env.render(); import pygame; assert not pygame.mixer.get_init() and not pygame.display.get_init()"
    )
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("SDL", "DISPLAY"))}
    assert subprocess.run([sys.executable, "-c", code], env=bare, check=True, capture_output=True).stdout == b""


def test_videos(tmp_path):
    env = gym.make(DOORS, render_mode="rgb_array")
    env.reset(seed=0)
    frames = [(env.step(1), env.render())[1] for _ in range(6)]
    for name in ("a.gif", "-a b.mp4"):
        write_video(tmp_path / name, frames)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 6 and np.abs(np.array(gif.convert("RGB"), int) - frames[0]).mean() < 3
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "-a b.mp4")[0] == 6


def test_playing_with_the_arrow_keys(monkeypatch):
    keys = [
        pygame.K_UP,
        pygame.K_UP,
        pygame.K_RIGHT,
        pygame.K_RIGHT,
        pygame.K_SPACE,
        pygame.K_DOWN,
        pygame.K_DOWN,
        pygame.K_ESCAPE,
    ]
    monkeypatch.setattr(pygame.event, "wait", lambda _: pygame.event.Event(pygame.KEYDOWN, key=keys.pop(0)))
    said = []
    play_by_hand("TaxiAirports-v0", {"traveller1": [1, 0, 0], "traveller2": [0, 0, 1]}, 0, said.append)
    assert said[0].startswith("6 steps, return 1")


def press(env):
    """Walk onto the button of Locked-Doors."""
    for _ in range(4):
        env.step(2)


@pytest.mark.parametrize("form", ["single", "vector", "parallel"])
def test_a_window_shows_each_step_once_and_as_the_wrappers_read_it(form, doors_guide, monkeypatch, no_waiting):
    make = {"single": gym.make, "vector": gym.make_vec, "parallel": partial(cgc_envs.parallel_env, n_agents=1)}[form]
    env = GuidedShaping(SubgoalObservation(make(DOORS, render_mode="human", slip=0), doors_guide), doors_guide)
    display, shown = env.unwrapped.displays[0], []
    env.reset(options=LAYOUT)
    at_reset = display.scene.caption
    monkeypatch.setattr(Window, "show", lambda window, frame, wait: shown.append(display.scene))
    for _ in range(4):
        env.step({"single": 2, "vector": [2], "parallel": {"agent_0": 2}}[form])
    assert [scene.step for scene in shown] == [1, 2, 3, 4] and "button" in shown[-1].labels
    assert [scene.caption.lines == at_reset.lines for scene in shown] == [True, True, True, False]


def test_the_panel_shows_a_users_own_labels_and_machine():
    env = Labels(gym.make(DOORS, render_mode="ansi", slip=0), lambda o, a, obs, i: {"south": obs[0] > 8}, ["south"])
    env = RewardMachineObservation(
        env, cgc_envs.RewardMachine.from_text("initial up\nup -> down : south\ndown -> up : not south")
    )
    env.reset()
    assert env.render().endswith("step 0:\nmachine state: up\n")
    env.step(2)
    assert env.render().endswith("step 1: south\nmachine state: down\n")


def test_the_panel_misses_what_the_sensors_miss(doors_guide):
    world = gym.make(DOORS, render_mode="ansi", slip=0)
    env = SubgoalObservation(NoisyLabels(world, {"button": 1}), doors_guide)
    env.reset()
    press(env)
    assert env.render().endswith("step 4: yellow\nsubgoal: button\n")
    world.reset()
    press(world)
    assert world.render().endswith("step 4: yellow button\n")


def test_the_last_frame_keeps_the_belief(taxi_data):
    world = gym.make("cgc/TaxiAirports-v0", render_mode="ansi", traveller1=[1, 0, 0], traveller2=[0, 1, 0])
    env = SubgoalObservation(world, cgc_envs.find_guidance(world, taxi_data))
    env.reset()
    assert [env.step(action)[2] for action in (0, 0, 1, 1)][-1]
    assert dict(dict(world.unwrapped.displays[0].scene.caption.belief)["traveller1"])["airport1"] > 0.99


def test_a_native_vector_task_shows_its_machine():
    native, stock = (gym.make_vec("cgc/LetterWorld-v0", 2, mode, render_mode="ansi") for mode in (None, "sync"))
    for env in (native, stock):
        env.reset(seed=0)
        for _ in range(2):
            env.step(np.array([3, 1]))
    assert native.render() == stock.render() and "machine state" in native.render()[0]


def test_gymnasiums_play_finds_the_arrow_keys(monkeypatch):
    events = [[pygame.event.Event(pygame.KEYDOWN, key=pygame.K_DOWN)], [pygame.event.Event(pygame.QUIT)]]
    monkeypatch.setattr(pygame.event, "get", lambda: events.pop(0) if events else [])
    monkeypatch.setattr(pygame, "quit", lambda: None)  # other tests keep their fonts
    actions = []
    play(gym.make(DOORS, render_mode="rgb_array"), callback=lambda *step: actions.append(step[2]), wait_on_player=True)
    assert actions == [2]
