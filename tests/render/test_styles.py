import pickle

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import cgc_envs
from cgc_envs import InputError, Sprite, set_style
from cgc_envs.envs.single import WorldEnv
from cgc_envs.render.canvas import pygame
from cgc_envs.render.window import Window
from cgc_envs.worlds.taxi_airports import TaxiAirports
from cgc_envs.wrappers import SubgoalObservation

DOORS, MAGENTA = "cgc/LockedDoors-v0", (255, 0, 255)


def first_frame(env, **style):
    set_style(env, **style)
    env.reset(seed=0)
    return env.render()


def test_themes_and_the_panel():
    env = gym.make(DOORS, render_mode="rgb_array")
    dark, light, bare = first_frame(env), first_frame(env, theme="light"), first_frame(env, panel=False)
    assert dark.shape == light.shape and dark[:, -256:].mean() < 50 and light[:, -256:].mean() > 230
    assert np.array_equal(bare, dark[:, :-256])
    assert np.array_equal(pickle.loads(pickle.dumps(env)).render(), bare)


@pytest.mark.parametrize("scale", [0.1, 0.37, 1.5, 3])
def test_the_map_and_the_panel_scale_together(scale, doors_guide):
    env = SubgoalObservation(gym.make(DOORS, render_mode="rgb_array"), doors_guide)
    usual, scaled = Image.fromarray(first_frame(env)), Image.fromarray(first_frame(env, scale=scale))
    assert np.abs(np.array(scaled.size) - scale * np.array(usual.size)).max() < 32
    assert scaled.width % 16 == scaled.height % 16 == 0
    if scale > 1:
        assert np.abs(np.array(scaled.resize(usual.size), int) - np.array(usual)).mean() < 6


def test_every_form_and_row_takes_the_style():
    style = {"theme": "light", "scale": 0.5, "panel": False}
    single = first_frame(gym.make(DOORS, render_mode="rgb_array"), **style)
    frames = [first_frame(cgc_envs.parallel_env(DOORS, 2, "rgb_array"), **style)]
    for mode in (None, "sync"):
        frames += first_frame(gym.make_vec(DOORS, 2, mode, render_mode="rgb_array"), **style)
    assert [frame.shape for frame in frames] == [single.shape] * 5


@pytest.mark.parametrize("style", [{"theme": "pale"}, {"scale": 0}, {"scale": np.nan}, {"scale": "2"}, {"panel": "no"}])
def test_a_bad_style_is_named(style):
    with pytest.raises(InputError, match=next(iter(style))):
        set_style(gym.make(DOORS, render_mode="rgb_array"), **style)


@pytest.mark.parametrize(("id", "mode"), [(DOORS, None), ("CartPole-v1", "rgb_array")])
def test_a_style_that_would_do_nothing_is_refused(id, mode):
    with pytest.raises(InputError, match="render_mode"):
        set_style(gym.make(id, render_mode=mode), theme="light")


def test_play_and_watch_take_a_style(cgc, monkeypatch, tmp_path):
    shown = []
    monkeypatch.setattr(Window, "show", lambda window, frame, wait=True: shown.append(frame))
    monkeypatch.setattr(pygame.event, "wait", lambda _: pygame.event.Event(pygame.QUIT))
    style = ["--theme", "light", "--scale", 0.5, "--no-panel"]
    assert cgc("play", "LetterWorld-v0", *style)[0] == 0
    assert cgc("train", "LetterWorld-v0", "--algo", "q", "--steps", 200, "--out", tmp_path / "run")[0] == 0
    assert cgc("watch", tmp_path / "run", "--max-steps", 1, *style)[0] == 0
    expected = first_frame(gym.make("cgc/LetterWorld-v0", render_mode="rgb_array"), scale=0.5, panel=False)
    assert len(shown) > 1 and all(frame.shape == expected.shape and frame[0, 0].min() == 255 for frame in shown)


def frame_with(image):
    class Decorated(TaxiAirports):
        def sprites(self, shared):
            return [Sprite(next(cell for cell in self.grid.rooms if self.is_beside_start(cell)), "coin", image=image)]

        def is_beside_start(self, cell):
            return cell != self.start and self.grid.rooms[cell] == self.grid.rooms[self.start]

    return first_frame(WorldEnv(Decorated(), "rgb_array"), panel=False)


def extent(frame, colour):
    rows, columns = np.nonzero(np.abs(frame.astype(int) - colour).max(axis=2) < 8)
    return np.ptp(columns) + 1, np.ptp(rows) + 1


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGBA"), ("a.gif", "P"), ("a b.JPG", "CMYK"), ("é.webp", "RGB")])
def test_an_image_fills_its_cell_in_proportion(name, mode, tmp_path):
    Image.new("RGB", (600, 300), MAGENTA).convert(mode).save(tmp_path / name)
    assert extent(frame_with(tmp_path / name), MAGENTA) == (128, 64)


def test_transparency_rotation_and_deep_grey(tmp_path):
    half = Image.new("RGBA", (16, 16))
    half.paste(MAGENTA, (0, 0, 8, 16))
    half.save(tmp_path / "half.png")
    frame = frame_with(str(tmp_path / "half.png"))
    assert extent(frame, MAGENTA) == (64, 128) and frame.max(axis=2).min() > 0
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    Image.new("RGB", (600, 300), MAGENTA).save(tmp_path / "photo.jpg", exif=on_its_side)
    assert extent(frame_with(tmp_path / "photo.jpg"), MAGENTA) == (64, 128)
    Image.new("I;16", (64, 64), 256 * 100).save(tmp_path / "grey.png")
    assert (np.abs(frame_with(tmp_path / "grey.png").astype(int) - 100) < 4).all(axis=2).sum() >= 128 * 128


def test_an_unreadable_image_is_named(tmp_path, write):
    for path in (tmp_path / "missing.png", write("text.png", "no picture"), tmp_path):
        with pytest.raises(InputError, match=f"{path.name} cannot be read"):
            frame_with(path)
