"""What all matplotlib figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from cgc_envs.errors import InputError
from cgc_envs.files import PathLike, replacing

FORMATS = (".png", ".svg", ".pdf")
ORDINARY, ACCEPTING, FAILING = "#dbe6f8", "#b7e4c0", "#f3b8b4"


@contextmanager
def drawing(width: float, height: float, *paths: PathLike) -> Iterator[Figure]:
    """A figure that is saved on leaving. Users' names are drawn as they are, never read as mathematics."""
    for path in paths:
        if Path(path).suffix.lower() not in FORMATS:
            raise InputError(f"{path}: a picture must end in {', '.join(FORMATS)}")
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "cgc"}):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        for path in paths:
            with replacing(path) as partial:
                figure.savefig(partial, dpi=110)
