"""Reading one cell of a log, as people, spreadsheets, pandas and `json` write it."""

import json
import re
from datetime import UTC, datetime

from cgc_envs.errors import InputError

TRUE = frozenset(["true", "1", "1.0", "1,0", "1.00", "1,00", "yes"])
FALSE = frozenset(["false", "0", "0.0", "0,0", "0.00", "0,00", "no", "", "nan", "na", "<na>", "none", "null"])
_LABEL = re.compile(r"[^\s|,;]+")
_COLLECTION = re.compile(r"(?:set|frozenset|array)?[\[({](.*)[\])}]", re.DOTALL)
_ITEM = re.compile(r"""('[^']*'|"[^"]*")(?:\s*:\s*(?:np\.)?([^\s,}_]+))?""")  # a name; in a dict, its value too
_STEP = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_AROUND_NUMBERS = re.compile(r"np\.\w+|array|dtype=\w+|[\[\](),;|']")


def read_labels(text: str) -> frozenset[str]:
    """Names separated by spaces or `|`, or a printed list, set or dict of flags."""
    if "\n" in text and re.search(r"\n[^\n]*[,;\t][^\n]*\n", text):
        raise InputError("a quotation mark on this line is never closed")
    if collection := _COLLECTION.fullmatch(text.strip()):
        text = collection[1].partition("dtype=")[0]
        if items := _ITEM.findall(text):
            text = " ".join(_unquoted(name) for name, value in items if not value or read_flag(value))
        else:
            text = text.strip("[]{}, ")
    return frozenset(_LABEL.findall(text))


def _unquoted(name: str) -> str:
    return re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda escapes: json.loads(f'"{escapes[0]}"'), name[1:-1])


def read_flag(text: str) -> bool:
    """True or false, 1 or 0, yes or no. An empty cell is false."""
    word = text.strip().lower()
    if word not in TRUE and word not in FALSE:
        raise InputError(f"expected true or false, not {text[:80]!r}")
    return word in TRUE


def read_step(text: str) -> float:
    """A number, or the seconds of an ISO date and time."""
    text = text.strip()
    if _STEP.fullmatch(number := re.sub(r",(?=0{1,2}$)", ".", text)):
        return float(number)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"a step must be a plain number or an ISO date and time, not {text[:80]!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def read_numbers(text: str) -> list[float]:
    """One number or several, perhaps as a printed tuple, list or array. Whole numbers stay integers."""
    words = _AROUND_NUMBERS.sub(" ", text).replace("−", "-").split()
    try:
        numbers = [int(word) if re.fullmatch(r"[-+]?[0-9]{1,18}", word) else float(word) for word in words]
    except ValueError:
        numbers = []
    if not numbers:
        raise InputError(f"expected one or more numbers, not {text[:80]!r}")
    return numbers


def read_coordinate(text: str) -> list[float]:
    """Exactly one number, so a comma is its decimal point."""
    if not re.fullmatch(r"\s*[-+−]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?\s*", text):
        raise InputError(f"expected a plain number, not {text[:80]!r}")
    return read_numbers(text.replace(",", "."))
