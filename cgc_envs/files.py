"""Reading the files that users bring, and writing ours without ever leaving half of one."""

import csv
import gzip
import itertools
import json
import os
import sys
import traceback
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, at_line, unknown

PathLike = str | os.PathLike[str]
MEGABYTE = 2**20
MAX_ARCHIVE_BYTES = 8192 * MEGABYTE
MAX_LINES_ABOVE_HEADER = 50
PARTIAL = ".partial-"
"""How the name of anything half written starts."""
_OUR_PACKAGES = ("cgc_envs", "cgc_sb3")
_FILE_LIBRARIES = ("numpy", "torch", "PIL", "matplotlib", "pygraphviz", "imageio_ffmpeg", "filelock", "tensorboard")
_OTHER_LIBRARIES = (
    "click",
    "tqdm",
    "gymnasium",
    "stable_baselines3",
    "sb3_contrib",
    "joblib",
    "distributed",
    "tornado",
)


def comes_from_user_code(error: BaseException) -> bool:
    """Whether the error passed through code other than ours, Python's and that of the libraries that we call.

    An `OSError` from there, such as from an environment's `step`, is not about our files, and needs its traceback.
    """
    known = {*_OUR_PACKAGES, *_FILE_LIBRARIES, *_OTHER_LIBRARIES, *sys.stdlib_module_names}
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.partition(".")[0] not in known for module in modules)


@contextmanager
def open_text(path: PathLike, max_bytes: int) -> Iterator[TextIO]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not {path!r}")
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    if Path(path).stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes // MEGABYTE} MB")
    try:
        with (gzip.open if Path(path).suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a gzip file, or a damaged one ({error})") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_text(path: PathLike, max_bytes: int) -> str:
    with open_text(path, max_bytes) as file:
        return file.read()


@contextmanager
def open_table(path: PathLike, required: Sequence[str], max_bytes: int) -> Iterator[tuple[list[str], Any, int]]:
    """Open a CSV below its header, which is the first line that has the `required` columns.

    Yields the column names as written, a `csv.reader`, and the number to add to its `line_num`.
    """
    with open_text(path, max_bytes) as file:
        line = 0
        nearest: tuple[int, int, list[str]] = (-1, 0, [])
        try:
            for line, text in enumerate(itertools.islice(file, MAX_LINES_ABOVE_HEADER), 1):
                for delimiter in ",;\t|":
                    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                    columns = [cell.strip().lower() for cell in cells]
                    found = sum(name in columns for name in required)
                    if found == len(required):
                        if twice := [name for name in required if columns.count(name) > 1]:
                            raise InputError(f"{at_line(str(path), line)}two columns are named {twice[0]!r}")
                        rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                        yield [cell.strip() for cell in cells], rows, line
                        return
                    if any(columns) and found > nearest[0]:
                        nearest = (found, line, columns)
        except csv.Error as error:
            raise InputError(f"{path}: not readable as CSV below line {line} ({error})") from error
    _, line, columns = nearest
    if not columns:
        raise InputError(f"{path}: the file is empty")
    missing = next(name for name in required if name not in columns)
    raise InputError(
        f"{at_line(str(path), line)}the header needs the columns {', '.join(required)}; "
        + unknown("column", missing, columns).replace("unknown", "missing", 1)
    )


@contextmanager
def replacing(path: PathLike, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only once it is whole.

    Without `overwrite`, a file that has appeared there meanwhile is kept, and `FileExistsError` is raised.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        partial.touch()  # a folder that cannot be written to shows before the work is done
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)
        partial.replace(path)
    except OSError as error:
        is_about_partial = error.filename is None or PARTIAL in str(error.filename)
        if error.errno and is_about_partial and not comes_from_user_code(error):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def check_version(source: PathLike, kind: str, version: object, supported: int) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{source}: not a {kind} file, or a damaged one (it has no format version)")
    if version > supported:
        raise InputError(
            f"{source}: {kind} format {version} is newer than this cgc-rl reads ({supported}); upgrade cgc-rl"
        )


def write_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write an `.npz` of plain arrays with a JSON header."""
    text = json.dumps({"kind": kind, "version": version, **header})
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def open_archive(path: PathLike, kind: str, version: int) -> Iterator[tuple[Any, dict[str, Array]]]:
    """Yield an archive's header and arrays. Missing or ill-shaped parts are reported as damage."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise InputError(f"{path}: unpacks past the limit of {MAX_ARCHIVE_BYTES // MEGABYTE} MB")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").tobytes())
        if header["kind"] != kind:
            raise InputError(f"{path}: not a {kind} file, but one of the kind {header['kind']!r:.50}")
        check_version(path, kind, header["version"], version)
        yield header, arrays
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: not a {kind} file, or a damaged one ({error!r:.200})") from error
