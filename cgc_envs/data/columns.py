"""A log's file as columns of text, whether it is CSV or JSON Lines."""

import itertools
import json
from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError, at_line
from cgc_envs.files import MEGABYTE, PathLike, open_table, open_text

MAX_BYTES = 4096 * MEGABYTE
MAX_ROWS = 200_000_000
CHUNK_ROWS = 512
_AS_RECORDS = 'from pandas, save it with `reset_index().to_json(path, orient="records")`'

Wanted = Callable[[str, list[str]], bool]
"""Whether to keep a column, from its name and the names of all columns."""


class Column(NamedTuple):
    """Each distinct text is kept once, so that it is parsed once."""

    texts: list[str]
    codes: Array
    """Each row's index into `texts`."""


class Table(NamedTuple):
    """The columns by name, and each row's line in the file."""

    source: str
    columns: dict[str, Column]
    lines: Array

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case."""
        matches = [written for written in self.columns if written.lower() == name.lower()]
        return name if name in matches else next(iter(matches), None)

    def error(self, row: int, cause: object) -> InputError:
        """The error for a mistake on a row."""
        return InputError(at_line(self.source, int(self.lines[row])) + str(cause))

    def parse(self, name: str, parser: Callable[[str], Any]) -> list[Any]:
        """The parsed form of each of a column's texts. A mistake is reported at its first row."""
        texts, codes = self.columns[name]
        parsed = []
        for number, text in enumerate(texts):
            try:
                parsed.append(parser(text))
            except InputError as error:
                raise self.error(int(np.argmax(codes == number)), error) from None
        return parsed

    def only(self, rows: Array) -> "Table":
        """Without the other rows, or the texts that only they had."""
        columns = {}
        for name, (texts, codes) in self.columns.items():
            used, codes = np.unique(codes[rows], return_inverse=True)
            columns[name] = Column([texts[number] for number in used], codes)
        return Table(self.source, columns, self.lines[rows])


class _Chunk(NamedTuple):
    lines: list[int]
    cells: dict[str, Iterable[str]]


def read_columns(path: PathLike, wanted: Wanted) -> Table:
    """Read the wanted columns of a CSV or JSON Lines file, which may be gzipped."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".xlsx"):
        raise InputError(f"{path}: save the log as CSV or JSON Lines")
    chunks = _json_chunks(path) if suffix in (".jsonl", ".ndjson", ".json") else _csv_chunks(path)
    lines, numberings, codes = array("i"), dict[str, Numbering[str]](), dict[str, "array[int]"]()
    for chunk in chunks:
        for name in chunk.cells:
            if name not in codes and wanted(name, [*codes, *chunk.cells]):
                numberings[name] = Numbering()
                codes[name] = array("i", (numberings[name][""] for _ in lines))  # a JSON key may first appear late
        for name, numbering in numberings.items():
            codes[name].extend(map(numbering.__getitem__, chunk.cells.get(name, [""] * len(chunk.lines))))
        lines.extend(chunk.lines)
        if len(lines) > MAX_ROWS:
            raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    columns = {name: Column(list(numberings[name]), np.frombuffer(codes[name], np.int32)) for name in codes}
    return Table(str(path), columns, np.frombuffer(lines, np.int32))


def _csv_chunks(path: PathLike) -> Iterator[_Chunk]:
    with open_table(path, ["episode"], MAX_BYTES) as (names, reader, above):
        if [name.lower() for name in names].count("labels") > 1:
            raise InputError(f"{at_line(str(path), above)}two columns are named 'labels'")
        width, last = len(names), above
        while rows := list(itertools.islice(reader, CHUNK_ROWS)):
            first, last = last + 1, above + reader.line_num
            lines = list(range(first, last + 1))
            if len(lines) != len(rows):  # a quoted cell spans lines
                lines = list(itertools.accumulate((1 + "".join(row).count("\n") for row in rows[:-1]), initial=first))
            if set(map(len, rows)) != {width}:
                for line, row in zip(lines, rows):
                    if "".join(row[width:]).strip():
                        cause = f"{len(row)} cells, but the header has {width}; put spaces between labels"
                        raise InputError(at_line(str(path), line) + cause)
                    row += [""] * (width - len(row))
            yield _Chunk(lines, dict(zip(names, zip(*rows))))


def _json_chunks(path: PathLike) -> Iterator[_Chunk]:
    with open_text(path, MAX_BYTES) as file:
        first = file.readline()
        is_indented = first.strip() in ("[", "{")
        texts = [first + file.read()] if is_indented else itertools.chain([first], file)
        objects = ((line, record) for line, text in enumerate(texts, 1) for record in _records(text, path, line))
        head = list(itertools.islice(objects, 2))
        if len(head) == 1:
            line, only = head[0]
            head = [(line, row) for row in _rows_of(only, path)]
        numbered = itertools.chain(head, objects)
        while chunk := list(itertools.islice(numbered, CHUNK_ROWS)):
            names = dict.fromkeys(name for _, record in chunk for name in record)
            cells = {name.strip(): [_as_text(record.get(name)) for _, record in chunk] for name in names}
            yield _Chunk([line for line, _ in chunk], dict(cells))


def _records(text: str, path: PathLike, line: int) -> list[dict[str, Any]]:
    """The objects on one line: none, one, or the list that pandas writes without `lines=True`."""
    try:
        found = json.loads(text) if text.strip() else []
    except (ValueError, RecursionError) as error:
        raise InputError(f"{at_line(str(path), line)}expected one JSON object a line ({error})") from None
    records = found if isinstance(found, list) else [found]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(
            f"{at_line(str(path), line)}expected one JSON object a line, not {text.strip()[:40]!r}; {_AS_RECORDS}"
        )
    return records


def _rows_of(record: dict[str, Any], path: PathLike) -> list[dict[str, Any]]:
    """The rows of a file that holds one object: a single row, or the columns that pandas writes by default."""
    if not record or not all(isinstance(column, dict | list) for column in record.values()):
        return [record]
    if "episode" not in (name.strip().lower() for name in record):
        raise InputError(f"{path}: the file is one JSON object with no column 'episode'; {_AS_RECORDS}")
    columns = {name: cells if isinstance(cells, dict) else dict(enumerate(cells)) for name, cells in record.items()}
    index = next(iter(columns.values())).keys()
    if any(cells.keys() != index for cells in columns.values()):
        raise InputError(f"{path}: the file is one JSON object of columns, but they do not all have the same rows")
    return [{name: cells[row] for name, cells in columns.items()} for row in index]


def _as_text(value: object) -> str:
    return "" if value is None else str(value)
