import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import Episodes, InputError, Problem, find_guidance

LOG = "episode,step,labels\n17,0,dock\n17,1,dock shift_starts\n17,2,\n17,10,north sees_pallet\n18,0,dock\n18,1,east\n"
PROBLEM = """
places = ["north", "east"]
start = "shift_starts"
task = ["got_pallet"]
[things.pallet]
seen = "sees_pallet"
steps = ["got_pallet"]
"""


def contents(data):
    rows = [sorted(map(str.lower, data.label_sets[number])) for number in data.labels]
    return sorted(rows[begin:end] for begin, end in zip(data.starts, data.starts[1:]))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + LOG.replace("\n", "\r\n").rstrip(),
        LOG.replace(",", ";"),
        LOG.replace(",", "\t"),
        LOG.replace(",", " , "),
        LOG.upper(),
        "My episode log, with labels\n\n" + LOG.replace("\n17,2", "\n,,\n\n17,2"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in LOG.splitlines()),
        LOG.replace("dock shift_starts", "dock|shift_starts").replace("north sees_pallet", '"north, sees_pallet"'),
        LOG.replace("17,", "Monday,").replace("18,", "run 2,").replace(",2,\n", ",2.0\n"),
        "labels,note,Step,Episode\neast,,1,18\nnorth sees_pallet,x,10,17\n"
        "dock,,0,17\n,,2,17\ndock,,0,18\ndock shift_starts,,1,17",
        "episode,labels\n17,dock\n18,dock\n17,dock shift_starts\n17,\n18,east\n17,north sees_pallet",
        LOG.replace("18,0", "episode,step,labels\n18,0"),
    ],
)
def test_a_log_as_people_save_it(write, saved):
    assert contents(Episodes.load(write("saved.csv", saved))) == contents(Episodes.load(write("clean.csv", LOG)))


def test_labels_match_the_problem_in_any_letter_case(write):
    assert find_guidance(write("p.toml", PROBLEM), write("log.csv", LOG.upper())).sequence == ["north"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("episode,step,labels\n", "the log is empty"),
        (LOG.replace("labels", "label"), "line 1: .*missing column 'labels'; did you mean 'label'"),
        (LOG.replace("17,2", "17,two"), "line 4: a step must be"),
        (LOG.replace("17,2", "17,1"), "line 4: episode '17' already has this step, on line 3"),
        (LOG.replace("17,2", ",2"), "line 4: this row names no episode"),
        (LOG.replace("dock shift", "dock,shift"), "line 3: 4 cells"),
        (LOG.replace("dock shift", '"dock shift'), "quotation mark"),
        (LOG.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_logs(write, text, message):
    with pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        Episodes.load(write("log.csv", text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("places", "plaecs", "unknown key 'plaecs'; did you mean 'places'"),
        (
            'steps = ["got_pallet"]',
            'steps = ["got_palet"]',
            "unknown task label 'got_palet'; did you mean 'got_pallet'",
        ),
        ('"east"', '"north"', "used for both"),
        ('["got_pallet"]\n[', '"missing.rm"\n[', "missing.rm: no such file"),
        ("[things.pallet]", "[things.pallet", "line 5"),
        ('"shift_starts"', '"shift_start"', "never shows the start.*did you mean 'shift_starts'"),
    ],
)
def test_bad_problems(write, old, new, message):
    with pytest.raises(InputError, match=message):
        find_guidance(Problem.load(write("p.toml", PROBLEM.replace(old, new))), write("log.csv", LOG))


@pytest.mark.parametrize("name", ["data.npz", "data.csv"])
def test_data_survives_its_file(tmp_path, name):
    env = gym.make("cgc/TaxiAirports-v0")
    data = cgc_envs.collect(env, 200, seed=0)
    data.save(tmp_path / name)
    loaded = Episodes.load(tmp_path / name)
    assert contents(loaded) == contents(data)
    assert dict(find_guidance(env, loaded).posterior) == dict(find_guidance(env, data).posterior)
    if name.endswith("npz"):
        np.testing.assert_equal([loaded.observations, loaded.actions], [data.observations, data.actions])
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
        with pytest.raises(InputError, match="damaged"):
            Episodes.load(tmp_path / name)
