import os
import subprocess
import sys

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import cgc_envs
from cgc_envs.envs.registry import world_ids
from cgc_envs.render.canvas import pygame
from cgc_envs.render.guide_picture import draw_guide
from cgc_envs.render.palette import ROOMS
from cgc_envs.render.video import write_video
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation
from cgc_sb3.runs.watching import play_by_hand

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


def test_names_stay_text_in_a_picture(tmp_path, write):
    name = "<b>$\\bad{$&"
    problem = cgc_envs.Problem.from_dict({"task": ["got"], "places": ["a", "b"], "things": {name: {"steps": ["got"]}}})
    draw_guide(
        cgc_envs.find_guidance(problem, write("log.csv", "episode,labels\n1,a got")), tmp_path / "p.svg"
    )
    assert "&lt;b&gt;$\\bad{$&amp;" in (tmp_path / "p.svg").read_text()
