import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import InputError
from cgc_envs.worlds.locked_doors_files import DEFAULT_LAYOUTS, DEFAULT_MAP, read_layouts

ID = "cgc/LockedDoors-v0"
MAP, LAYOUTS = DEFAULT_MAP.read_text(), DEFAULT_LAYOUTS.read_text()
LAYOUT = {"apple": "red", "key1": "green", "key2": "blue"}


def walk(env, moves):
    for move in moves:
        obs, reward, terminated, _, info = env.step("URDL".index(move))
    return tuple(obs[:2]), env.get_wrapper_attr("propositions").names(info["labels"]), reward, terminated


def test_a_whole_episode():
    env = gym.make(ID, slip=0)
    env.reset(options={"layout": LAYOUT})
    assert walk(env, "UUUUU") == ((4, 9), {"red"}, 0, False)  # nothing is there before the button
    assert walk(env, "DDDDDDDD")[1] == {"yellow", "button"}
    assert walk(env, "U" * 9) == ((4, 9), {"red", "sees_apple", "sees_lock1", "sees_lock2"}, 0, False)
    assert walk(env, "DDDDLLLLLLUU")[1] == {"green", "sees_key1"}
    assert walk(env, "UULL")[1] == {"green", "got_key1", "has_key1"}
    assert walk(env, "RRU")[0] == (4, 3)  # a door outside the apple's room stays shut
    assert walk(env, "DDDD" + "R" * 12 + "UUUURR")[1] == {"blue", "got_key2", "has_key1", "has_key2"}
    assert walk(env, "LLDDDDLLLLLLUUUUU")[:2] == (
        (3, 9),
        {"red", "opened_door1", "has_key2", "sees_apple", "sees_lock2"},
    )
    assert walk(env, "U")[1] == {"red", "opened_door2", "sees_apple"}
    assert walk(env, "U") == ((1, 9), {"red", "ate_apple"}, 1, True)


def test_a_random_agent_rarely_succeeds_and_the_task_accepts_exactly_those_episodes():
    data, task = cgc_envs.collect(gym.make(ID), 6000, seed=1), cgc_envs.task_machine(ID)
    won = np.add.reduceat(data.rewards, data.starts[:-1]) > 0
    assert won.mean() == pytest.approx(0.0066, abs=0.003)
    states = [task.initial] * len(data)
    for row in np.flatnonzero(data.has_any(task.propositions)):
        episode = data.episode_of[row]
        states[episode] = task.step(states[episode], data.label_sets[data.labels[row]])[0]
    assert [state in task.accepting for state in states] == won.tolist()


def test_the_task_follows_a_map_whose_doors_come_in_another_order(data_folder):
    task = cgc_envs.task_machine(ID, map=data_folder / "chain.map")
    assert task.step("key2", {"opened_door2", "red"})[0] == "key2_door2"
    assert task.step("key2", {"opened_door2", "green"})[0] == "key2"


def test_a_layout_of_probability_zero_can_still_be_chosen(write):
    env = gym.make(ID, slip=0, layouts=write("l.csv", "apple,key1,key2,probability\nblue,red,red,1"))
    env.reset(options={"layout": LAYOUT})
    assert "sees_apple" in walk(env, "DDDDUUUUUU")[1]
    with pytest.raises(InputError, match="a key cannot be in the apple's room"):
        env.reset(options={"layout": LAYOUT | {"key1": "red"}})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("#........@........#", "#........@.......#", "line 9: ragged"),
        ("@", ".", "no start"),
        ("P", ".", "no button"),
        ("#1...2#1...2#1...2#\n#.", "#1#..2#1...2#1...2#\n##", "key 1 in the green room is unreachable"),
        ("..P..", "..P.?", "line 13: unknown tile '.'"),
        ("..P..", "..P.@", "a second start"),
        ("#ggggg#", "#ggg.g#", "line 20: column 5 needs a room"),
        ("\n\n", "\n", "a grid of tiles, an empty line, and a grid of rooms"),
    ],
)
def test_bad_maps(write, old, new, message):
    with pytest.raises(InputError, match=message):
        gym.make(ID, map=write("bad.map", MAP.replace(old, new, 1)))


def test_a_huge_map_is_refused(write):
    grids = ["\n".join([letter * 400] * 400) for letter in ".h"]
    with pytest.raises(InputError, match="limit of 30,000"):
        gym.make(ID, map=write("huge.map", "\n\n".join(grids)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.4491", "0.9", "sum to 1.451"),
        ("0.4491", "-0.4", "line 7: a probability must be"),
        ("0.4491", "nan", "line 7: a probability must be"),
        ("red,green,blue", "red,gren,blue", "line 7: unknown room 'gren'; did you mean 'green'"),
        ("red,green,blue", "red,green,green", "line 7: the layout red, green, green is listed twice"),
        ("probability", "probabilty", "missing column 'probability'"),
    ],
)
def test_bad_layouts(write, old, new, message):
    with pytest.raises(InputError, match=message):
        gym.make(ID, layouts=write("bad.csv", LAYOUTS.replace(old, new)))


def test_files_as_people_save_them(write):
    saved = "\ufeffMy layouts;;;\r\n;;;\r\n" + LAYOUTS.title().replace(",", "; ").replace(".", ",").replace(
        "\n", "\r\n;;;\r\n"
    )
    assert read_layouts(write("l.csv", saved)) == read_layouts(DEFAULT_LAYOUTS)
    spaced = gym.make(ID, map=write("m.map", "\ufeff\r\n" + MAP.replace("\n", " \r\n\r\n")))
    assert spaced.unwrapped.world.map.spots == gym.make(ID).unwrapped.world.map.spots
