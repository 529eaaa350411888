import gzip
import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cgc_envs
from cgc_envs import Episodes, InputError, Problem, find_guidance
from cgc_envs.guidance.report import summarise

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


def frame():
    """The log as a data frame, with a list of labels and a position on each row."""
    rows = [line.split(",") for line in LOG.splitlines()[1:]]
    steps = [(int(episode), int(step), labels.split(), (x, -2)) for x, (episode, step, labels) in enumerate(rows)]
    return pd.DataFrame(steps, columns=["episode", "step", "labels", "position"])


def flags(kind):
    table = frame()
    columns = table.pop("labels").str.join("|").str.get_dummies().astype(kind)
    return table.join(columns).assign(battery=range(6), note="fine")


def sparse_lines(path):
    records = [
        {**row, **dict.fromkeys(labels, True)} for row in frame().to_dict("records") for labels in [row["labels"]]
    ]
    path.write_text("\n".join(json.dumps({k: v for k, v in row.items() if k != "labels"}) for row in records))


def cells_as(function):
    return lambda path: frame().assign(labels=frame().labels.map(function)).to_csv(path)


WRITERS = {
    "lists.csv": cells_as(list),
    "sets.csv": cells_as(set),
    "frozensets.csv": cells_as(frozenset),
    "tuples.csv": cells_as(tuple),
    "arrays.csv": cells_as(np.array),
    "numpy-strings.csv": cells_as(lambda labels: list(np.array(labels))),
    "json.csv": cells_as(json.dumps),
    "dicts.csv": cells_as(lambda labels: {"east": np.False_, "south": 0, **dict.fromkeys(labels, True)}),
    "array-positions.csv": lambda path: frame().assign(position=frame().position.map(np.array)).to_csv(path),
    "numpy-positions.csv": lambda path: (
        frame().assign(position=[tuple(np.array(p)) for p in frame().position]).to_csv(path)
    ),
    "booleans.csv": lambda path: flags(bool).to_csv(path),
    "integers.csv": lambda path: flags(int).to_csv(path, index=False),
    "floats.csv": lambda path: flags(float).to_csv(path, sep=";", decimal=","),
    "indexed.csv": lambda path: frame().set_index(["episode", "step"]).to_csv(path),
    "lists.csv.gz": cells_as(list),
    "lines.jsonl": lambda path: frame().to_json(path, orient="records", lines=True),
    "records.json": lambda path: frame().to_json(path, orient="records"),
    "indented.json": lambda path: frame().to_json(path, orient="records", indent=2),
    "worded.csv": lambda path: flags(bool).rename(columns=lambda name: name.replace("_", " ").title()).to_csv(path),
    "booleans.jsonl.gz": lambda path: flags(bool).to_json(path, orient="records", lines=True),
    "sparse.jsonl": sparse_lines,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_log_as_pandas_and_json_save_it(write, tmp_path, monkeypatch, name):
    monkeypatch.setattr("cgc_envs.data.columns.CHUNK_ROWS", 2)
    WRITERS[name](tmp_path / name)
    data = Episodes.load(tmp_path / name)
    assert contents(data) == contents(Episodes.load(write("clean.csv", LOG)))
    assert data.positions.tolist() == [[x, -2] for x in range(6)] and data.positions.dtype.kind == "i"


def test_the_problem_may_name_the_columns_of_the_position(write):
    log = write("log.csv", "episode;X;labels;y;position\n1;0,5;a;2;left\n1;1,25;;3;right\n")
    assert Episodes.load(log, ["x", "y"]).positions.tolist() == [[0.5, 2], [1.25, 3]]
    assert Episodes.load(log).positions is None
    with pytest.raises(InputError, match="missing column 'z'"):
        Episodes.load(log, ["x", "z"])
    with pytest.raises(InputError, match="line 2: expected a plain number"):  # a spreadsheet's way to write -2
        Episodes.load(write("log.csv", "episode,labels,x,y\n1,a,1,(2)"), ["x", "y"])


@pytest.mark.parametrize("name", ["data.npz", "data.csv"])
def test_positions_and_dict_observations_survive_their_file(write, tmp_path, name):
    rng = np.random.default_rng(0)
    observations = {"Pose": rng.normal(size=(6, 2)).astype(np.float32), "held": rng.integers(2, size=(6, 1))}
    data = replace(Episodes.load(write("log.csv", LOG)), positions=rng.normal(size=(6, 3)), observations=observations)
    data.save(tmp_path / name)
    loaded = Episodes.load(tmp_path / name, ["Pose"])
    np.testing.assert_equal([loaded.positions, loaded.observations], [data.positions, observations])
    assert loaded.observations["Pose"].dtype == np.float32


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("log.jsonl", '{"episode": 1, "labels": []}\n{"episode": 1,', "line 2: expected one JSON object a line"),
        ("log.jsonl", '{"epsiode": 1, "labels": []}', "missing column 'episode'"),
        ("log.csv.gz", gzip.compress(LOG.encode(), mtime=0)[:40], "damaged"),
        ("log.csv.gz", LOG, "not a gzip file"),
        ("log.csv", "episode,north\n1,true\n1,maybe", "line 3: expected true or false"),
        ("log.csv", "episode,labels,position\n1,a,1 2\n1,b,", "line 3: expected one or more numbers"),
        ("log.csv", "episode,labels,position\n1,a,1 2\n1,b,3", "line 3: position has 1 numbers here, but 2"),
    ],
)
def test_bad_logs_of_other_forms(write, name, text, message):
    with pytest.raises(InputError, match=message):
        Episodes.load(write(name, text))


def test_a_log_about_something_else_is_refused(write):
    with pytest.raises(InputError, match=r"none of the problem's labels.*it has kitchen"):
        find_guidance(write("p.toml", PROBLEM), write("log.csv", "episode,labels\n1,kitchen"))


def test_a_misspelt_step_is_refused_and_one_that_is_only_rare_is_not(write):
    log = write("log.csv", LOG + "17,11,north got_pallet got_form1\n")
    with pytest.raises(InputError, match="'got_palet'; did you mean 'got_pallet'"):
        find_guidance(write("p.toml", PROBLEM.replace("got_pallet", "got_palet")), log)
    with pytest.warns(UserWarning, match="too thin to show .*got_form2"):
        find_guidance(write("p.toml", PROBLEM.replace("got_pallet", "got_form2")), log)


def test_labels_match_the_problem_in_any_letter_case(write):
    assert find_guidance(write("p.toml", PROBLEM), write("log.csv", LOG.upper())).sequence == ["north"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("episode,step,labels\n", "the log is empty"),
        (LOG.replace("labels", "label"), "missing column 'labels'; did you mean 'label'"),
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
    np.testing.assert_equal(
        [loaded.observations, loaded.actions, loaded.rewards], [data.observations, data.actions, data.rewards]
    )
    assert summarise(find_guidance(env, loaded)) == summarise(find_guidance(env, data))
    if name.endswith("npz"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
        with pytest.raises(InputError, match="damaged"):
            Episodes.load(tmp_path / name)


def test_columns_that_the_problem_names_are_read_even_from_a_log_that_was_loaded_first(write):
    rows = "".join(f"{e},shift_starts,0,0\n{e},east,0,1\n{e},north sees_pallet got_pallet,1,1\n" for e in range(5))
    problem, log = write("p.toml", 'position = ["x", "y"]' + PROBLEM), write("log.csv", "episode,labels,x,y\n" + rows)
    for data in (log, Episodes.load(log)):
        assert find_guidance(problem, data).positions.cells.tolist() == [[0, 0], [0, 1], [1, 1]]
