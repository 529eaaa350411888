import collections
import enum
import json
import types

import numpy as np
import pandas as pd
import pytest

from cgc_envs import Episodes, InputError
from cgc_envs.data.cells import read_labels

NAMES = np.array(["key", "door"])
FLAGS = np.array([False, True])
PLAIN = {"key": False, "door": True}
Label = enum.StrEnum("Label", ["key", "door"])


@pytest.mark.parametrize(
    "cell",
    [
        dict(zip(NAMES, FLAGS)),
        dict(zip(NAMES, FLAGS.tolist())),
        dict(zip(NAMES, FLAGS.astype(np.float32))),
        dict(zip(NAMES, FLAGS.astype(np.int8))),
        dict(zip(NAMES, FLAGS.astype(np.float32)[:, None])),
        dict(zip(Label, FLAGS)),
        {b"key": False, b"door": True},
        {"key": None, "door": "True"},
        [{"key": False}, {"door": True}],
        list(PLAIN.items()),
        tuple(zip(NAMES, FLAGS)),
        list(zip(NAMES, FLAGS.astype(int)[:, None])),
        set(PLAIN.items()),
        PLAIN.items(),
        np.array(list(PLAIN.items())),
        json.dumps(list(PLAIN.items())),
        [("door", 1)],
        collections.OrderedDict(PLAIN),
        collections.defaultdict(bool, PLAIN),
        collections.defaultdict(lambda: False, PLAIN),
        collections.Counter(key=0, door=1),
        collections.namedtuple("Labels", NAMES.tolist())(False, True),
        types.SimpleNamespace(**PLAIN),
        "{key: false, door: true}",
        "key=False door=True",
        "key: FALSE; door: TRUE",
        {"door": 1}.keys(),
        collections.deque(["door"]),
        [Label.door],
        ["door", None],
        repr(NAMES[FLAGS]),
    ],
    ids=lambda cell: type(cell).__name__,
)
def test_only_the_label_whose_flag_is_true_holds(cell):
    assert read_labels(str(cell)) == {"door"}


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        (repr(NAMES[:0]), set()),
        (collections.OrderedDict(), set()),
        ([("key", False)], set()),
        ({1: False, 2: True}, {"2"}),
        ([("key", "door")], {"key", "door"}),
        ("frozenset({'yes', 'no'})", {"yes", "no"}),
        (repr(np.array(["room", "1"])), {"room", "1"}),
        ([0, 1], {"0", "1"}),
        ("[key, door]", {"key", "door"}),
        ("at(home) false_alarm", {"at(home)", "false_alarm"}),
        ("[at(home), key]", {"at(home)", "key"}),
    ],
)
def test_names_are_not_taken_for_flags(cell, labels):
    assert read_labels(str(cell)) == labels


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([("key", 0.2), ("door", 0.9)], "expected the names of labels"),
        ([("key", 0), ("door", 0.9)], "expected true or false, not '0.9'"),
        ({np.str_("key"): 0.2}, "expected true or false, not '0.2'"),
        ([("key", False, 3)], "expected the names of labels"),
        (["key", False, "door", True], "expected the names of labels"),
        ((["key", "door"], [0, 1]), "expected true or false, not 'door'"),
        ({"agent": PLAIN}, "expected the names of labels"),
        ([{"name": "key", "holds": False}], "expected true or false, not 'key'"),
        (FLAGS, "expected the names of labels"),
        (pd.Series(PLAIN), "expected the names of labels"),
        ("{'key': 0, 'door'", "a bracket is never closed"),
        ("['key']]", "a bracket is never opened"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_cell_that_is_neither_names_nor_flags_is_refused(cell, message):
    with pytest.raises(InputError, match=message):
        read_labels(str(cell))


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_a_log_of_pairs_has_the_labels_that_held(tmp_path, name):
    frame = pd.DataFrame({"episode": 1, "labels": [list(zip(NAMES, FLAGS)), list(zip(NAMES, ~FLAGS))]})
    if name == "log.csv":
        frame.to_csv(tmp_path / name)
    else:
        frame.to_json(tmp_path / name, orient="records", lines=True)
    data = Episodes.load(tmp_path / name)
    assert [data.label_sets[number] for number in data.labels] == [{"door"}, {"key"}]


def test_the_column_of_endings_is_no_label(tmp_path):
    (tmp_path / "log.csv").write_text("episode,key,cgc_end\n1,0,0\n1,1,1\n")
    assert set(Episodes.load(tmp_path / "log.csv").names) == {"key"}
