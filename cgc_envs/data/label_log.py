"""The reader for label logs: CSV files with the columns episode, labels and, optionally, step."""

import re
import unicodedata
from array import array
from datetime import UTC, datetime
from typing import Any

import numpy as np

from cgc_envs.arrays import Memo, Numbering
from cgc_envs.errors import InputError, at_line
from cgc_envs.files import MEGABYTE, PathLike, open_table

MAX_BYTES = 4096 * MEGABYTE
MAX_LABEL_SETS = 1_000_000
_LABEL = re.compile(r"[^\s|,;]+")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_SKIP = -1


def read_label_log(path: PathLike) -> dict[str, Any]:
    """The fields of `Episodes`, with each episode's rows together and in order."""
    label_sets: Numbering[frozenset[str]] = Numbering()
    names: Numbering[str] = Numbering()

    def number_labels(text: str) -> int:
        if len(label_sets) > MAX_LABEL_SETS:
            raise InputError(f"more than the limit of {MAX_LABEL_SETS:,} different label sets")
        if "\n" in text and re.search(r"\n[^\n]*[,;\t][^\n]*\n", text):
            raise InputError("a quotation mark above this line is never closed")
        return label_sets[frozenset(_LABEL.findall(text))]

    def number_episode(text: str) -> int:
        name = unicodedata.normalize("NFKC", text).strip()
        return _SKIP if name.lower() in ("", "episode") else names[name]

    set_of, episode_of, time_of = Memo(number_labels), Memo(number_episode), Memo(_read_step)
    episodes, labels, lines, times = array("i"), array("i"), array("i"), array("d")
    with open_table(path, ("episode", "labels"), MAX_BYTES) as (columns, rows, above):
        width, at_episode, at_labels = len(columns), columns.index("episode"), columns.index("labels")
        at_step = columns.index("step") if "step" in columns else None
        try:
            for row in rows:
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise InputError(f"{len(row)} cells, but the header has {width}; put spaces between labels")
                    row += [""] * (width - len(row))
                episode = episode_of[row[at_episode]]
                if episode == _SKIP:  # an empty row, or the header again
                    if not row[at_episode].strip() and "".join(row).strip():
                        raise InputError("this row names no episode")
                    continue
                if at_step is not None:
                    times.append(time_of[row[at_step]])
                episodes.append(episode)
                labels.append(set_of[row[at_labels]])
                lines.append(rows.line_num)
        except InputError as error:
            raise InputError(at_line(str(path), above + rows.line_num) + str(error)) from None
    if not episodes:
        raise InputError(f"{path}: the log is empty: it has a header but no rows")

    owner, time = np.frombuffer(episodes, np.int32), np.frombuffer(times)
    order = np.lexsort((time, owner)) if times else np.argsort(owner, kind="stable")
    owner, line = owner[order], np.frombuffer(lines, np.int32)[order] + above
    if times:
        time = time[order]
        for first in np.flatnonzero((np.diff(time) == 0) & (np.diff(owner) == 0))[:1]:
            message = f"episode {list(names)[owner[first]]!r} already has this step, on line {line[first]}"
            raise InputError(at_line(str(path), line[first + 1]) + message)
    return {
        "label_sets": list(label_sets),
        "labels": np.frombuffer(labels, np.int32)[order],
        "starts": np.append(0, np.cumsum(np.bincount(owner))),
        "times": time if times else None,
        "lines": line,
    }


def _read_step(text: str) -> float:
    text = text.strip()
    if _NUMBER.fullmatch(number := re.sub(r",(?=0{1,2}$)", ".", text)):
        return float(number)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"a step must be a plain number or an ISO date and time, not {text[:80]!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
