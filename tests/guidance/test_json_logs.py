import json

import pandas as pd
import pytest

from cgc_envs import Episodes, InputError

LABELS = [[f"label{row}"] for row in range(12)]
FRAME = pd.DataFrame({"episode": [7] * 11 + [8], "step": [*range(11), 0], "labels": LABELS, "position": [(1, 2)] * 12})


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_json(),
        FRAME.to_json(indent=2),
        FRAME.drop(columns="step").to_json(),
        FRAME.rename(columns=str.title).set_axis(range(12, 0, -1)).to_json(),
        json.dumps(FRAME.to_dict("list")),
    ],
    ids=["default", "indented", "no steps", "another index", "lists"],
)
def test_a_log_that_is_saved_by_columns_is_read(write, text):
    data = Episodes.load(write("log.json", text))
    assert [sorted(data.label_sets[number]) for number in data.labels] == LABELS
    assert data.starts.tolist() == [0, 11, 12]
    assert data.positions.tolist() == [[1, 2]] * 12


def test_a_log_of_one_row_is_not_taken_for_columns(write):
    data = Episodes.load(write("log.json", '{"episode": 1, "labels": ["a", "b"], "position": [1, 2]}'))
    assert data.label_sets == [{"a", "b"}]
    assert data.positions.tolist() == [[1, 2]]


@pytest.mark.parametrize("orient", ["split", "index", "table", "values"])
@pytest.mark.parametrize("indent", [0, 2])
def test_the_other_layouts_of_pandas_are_told_which_to_use(write, orient, indent):
    with pytest.raises(InputError, match='orient="records"'):
        Episodes.load(write("log.json", FRAME.to_json(orient=orient, indent=indent)))


def test_columns_of_different_lengths_are_refused(write):
    with pytest.raises(InputError, match="do not all have the same rows"):
        Episodes.load(write("log.json", '{"episode": [1, 1], "labels": ["a"]}'))
