"""Label logs: tables with a row a step, and the columns episode, labels and, optionally, step and position."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cgc_envs.arrays import Array, Numbering, distinct_rows
from cgc_envs.data.cells import FALSE, TRUE, read_coordinate, read_flag, read_labels, read_numbers, read_step
from cgc_envs.data.columns import Table, read_columns
from cgc_envs.errors import InputError, unknown
from cgc_envs.files import PathLike, replacing

MAX_LABEL_SETS = 1_000_000
OURS = "cgc_"
"""Starts the names of the columns that only we write, so that no other program's column is taken for one."""
OBSERVATION = OURS + "observation"


def read_label_log(path: PathLike, position: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of `Episodes`, with each episode's rows together and in order.

    :param path: a CSV or JSON Lines file, which may be gzipped.
    :param position: the columns that give positions, if not one named `position`.
    """
    known = {"episode", "step", "labels", "position", *map(str.lower, position)}

    def is_wanted(name: str, names: list[str]) -> bool:
        return name.lower() in known or name.startswith(OURS) or "labels" not in map(str.lower, names)

    table, episodes = _number_episodes(read_columns(path, is_wanted))
    order, times = _order_rows(table, episodes)
    if name := table.find("labels"):
        sets, set_of_row = table.parse(name, read_labels), table.columns[name].codes
    else:
        sets, set_of_row = _flag_sets(table, [name for name in table.columns if name.lower() not in known])
    if len(sets) > MAX_LABEL_SETS:
        raise InputError(f"{path}: more than the limit of {MAX_LABEL_SETS:,} different label sets")
    label_sets: Numbering[frozenset[str]] = Numbering()
    labels = np.array([label_sets[labels] for labels in sets], np.int32)[set_of_row[order]]
    ours = {name: _numbers(table, name)[order] for name in table.columns if name.startswith(OURS)}
    positions = _positions(table, position)
    return {
        "label_sets": list(label_sets),
        "labels": labels,
        "starts": np.append(0, np.cumsum(np.bincount(episodes))),
        "observations": {name[len(OBSERVATION) + 1 :]: ours[name] for name in ours if name.startswith(OBSERVATION)},
        "actions": _without_last_axis(ours.get(OURS + "action")),
        "rewards": _without_last_axis(ours.get(OURS + "reward")),
        "ends": _without_last_axis(ours.get(OURS + "end")),
        "times": times,
        "lines": table.lines[order],
        "positions": None if positions is None else positions[order],
    }


def _missing(table: Table, name: str, advice: str = "") -> InputError:
    cause = unknown("column", name, table.columns).replace("unknown", "missing", 1)
    return InputError(f"{table.source}: {advice}{cause}")


def _number_episodes(table: Table) -> tuple[Table, Array]:
    """The table without empty rows and repeated headers, and the number of each row's episode."""
    empty = InputError(f"{table.source}: the log is empty: it has no rows")
    if not len(table.lines):
        raise empty
    if (column := table.find("episode")) is None:
        raise _missing(table, "episode")
    names = table.parse(column, lambda text: unicodedata.normalize("NFKC", text).strip())
    codes = table.columns[column].codes
    for row in np.flatnonzero(np.array([not name for name in names])[codes]).tolist():
        if any(texts[cells[row]].strip() for texts, cells in table.columns.values()):
            raise table.error(row, "this row names no episode")
    numbers: Numbering[str] = Numbering()
    episodes = np.array([-1 if name.lower() in ("", "episode") else numbers[name] for name in names])[codes]
    if not numbers:
        raise empty
    kept = episodes >= 0
    return (table, episodes) if kept.all() else (table.only(kept), episodes[kept])


def _order_rows(table: Table, episodes: Array) -> tuple[Array, Array | None]:
    """The rows by episode and step, and their steps in that order."""
    if (column := table.find("step")) is None:
        return np.argsort(episodes, kind="stable"), None
    times = np.array(table.parse(column, read_step))[table.columns[column].codes]
    order = np.lexsort((times, episodes))
    twins = np.flatnonzero((np.diff(times[order]) == 0) & (np.diff(episodes[order]) == 0))
    if len(twins):
        first, second = order[twins[0] : twins[0] + 2]
        texts, codes = table.columns[str(table.find("episode"))]
        name = texts[codes[first]].strip()
        raise table.error(second, f"episode {name!r} already has this step, on line {table.lines[first]}")
    return order, times[order]


def _flag_sets(table: Table, names: list[str]) -> tuple[list[frozenset[str]], Array]:
    """The label sets of a log with a true/false column for each label, and each row's index among them."""
    flags = {}
    for name in names:
        texts, codes = table.columns[name]
        words = {text.strip().lower() for text in texts}
        is_index = not name or name.lower().startswith("unnamed:")
        is_ours = name.lower().startswith(OURS)
        if not is_index and not is_ours and (words <= TRUE | FALSE or words & {"true", "false"}):
            flags["_".join(name.split())] = np.array(table.parse(name, read_flag))[codes]
    if not any(column.any() for column in flags.values()):
        raise _missing(table, "labels", "a log needs labels, or a true/false column for each label: ")
    rows, index = distinct_rows(np.column_stack(list(flags.values())).view(np.uint8))
    return [frozenset(name for name, holds in zip(flags, row) if holds) for row in rows.tolist()], index


def _positions(table: Table, names: Sequence[str]) -> Array | None:
    if len(names) == 1 and f"{OBSERVATION}_{names[0]}" in table.columns:
        names = ()  # the key of a Dict observation
    columns = [column for name in names if (column := table.find(name))]
    if columns and len(columns) < len(names):
        raise _missing(table, next(name for name in names if not table.find(name)), "for the problem's `position`: ")
    if len(columns) > 1:
        return np.hstack([_numbers(table, name, read_coordinate) for name in columns])
    if columns:
        return _numbers(table, columns[0])
    column = table.find("position")
    if column and any(re.match(r"\W*([0-9]|np\.|array)", text) for text in table.columns[column].texts):
        return _numbers(table, column)
    if len(names) > 1:
        raise InputError(f"{table.source}: the problem's `position` names the columns {', '.join(names)}; it has none")
    return None


def _numbers(table: Table, name: str, parser: Callable[[str], list[float]] = read_numbers) -> Array:
    """(rows, entries): a column that holds as many numbers on every row."""
    parsed, codes = table.parse(name, parser), table.columns[name].codes
    sizes = np.array([len(numbers) for numbers in parsed])[codes]
    if (sizes != sizes[0]).any():
        row = int(np.argmax(sizes != sizes[0]))
        raise table.error(row, f"{name} has {sizes[row]} numbers here, but {sizes[0]} on the first row")
    values = np.array(parsed)
    if values.dtype.kind == "f" and (values.astype(np.float32) == values).all():
        values = values.astype(np.float32)  # as it was before it was saved
    return np.asarray(values[codes])


def _without_last_axis(values: Array | None) -> Array | None:
    return values[:, 0] if values is not None and values.shape[1] == 1 else values


def write_label_log(path: PathLike, labels: list[str], numbers: dict[str, Array]) -> None:
    """Write a CSV.

    :param path: the file.
    :param labels: each row's labels, separated by spaces.
    :param numbers: the other columns, with a number or a vector on each row. The first two come before the labels.
    """
    first, second, *others = map(_texts, numbers.values())
    names = list(numbers)
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*names[:2], "labels", *names[2:]])
        writer.writerows(zip(first, second, map(_as_plain_text, labels), *others))


def _texts(values: Array) -> list[Any]:
    rows = (values.astype(np.uint8) if values.dtype == bool else values).reshape(len(values), -1)
    if rows.shape[1] == 1:
        return list(rows[:, 0].tolist())
    return [_as_plain_text(" ".join(map(str, row))) for row in rows.tolist()]


def _as_plain_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; a leading space keeps it text."""
    return f" {text}" if text.startswith(("=", "+", "-", "@")) else text
